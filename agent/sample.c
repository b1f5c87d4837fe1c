// SPDX-License-Identifier: MIT
#include "agent/sample.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "agent/placement/placement.h"
#include "common/cgroup.h"
#include "common/cpus.h"
#include "common/knobs.h"

/* How often to do what reads several files: look for a new quota, and for an exec. */
#define INSPECTION_PERIOD SECOND

/* The same for a program with a share or a loan under a quota, whose group's load is read too. */
#define QUOTA_PERIOD (250 * MILLISECOND)

static const struct corelend_task_sample *previous_sample(const struct client_view *view,
							  size_t slot)
{
	static const struct corelend_task_sample blank;

	return slot < view->task_count ? &view->tasks[slot] : &blank;
}

static uint64_t hardware_aborts(const struct corelend_task_sample *task)
{
	return task->hardware.conflict_aborts + task->hardware.capacity_aborts;
}

static void compare_samples(struct client_view *view, const struct corelend_task_sample *tasks,
			    size_t count, struct interval *interval)
{
	struct corelend_counts totals = { 0 };

	view->threads = 0;
	for (size_t slot = 0; slot < count; slot++) {
		const struct corelend_task_sample *before = previous_sample(view, slot);
		const struct corelend_task_sample *task = &tasks[slot];

		counts_accumulate(&totals, NULL, &task->counts);
		counts_accumulate(&interval->counts, &before->counts, &task->counts);
		/* The runtime has counted those of its own hardware transactions already. */
		interval->counts.aborts += saturating_delta(
			saturating_delta(before->counts.hardware_aborts,
					 task->counts.hardware_aborts),
			saturating_delta(hardware_aborts(before), hardware_aborts(task)));
		if (!task->tid || task->flags & CORELEND_TASK_WORKER)
			continue;
		view->threads++;
		slot_set_add(&interval->alive, slot);
		if (task->counts.commits != before->counts.commits ||
		    task->counts.progress != before->counts.progress)
			slot_set_add(&interval->active, slot);
	}
	view->totals = totals;
}

static bool keep_samples(struct client_view *view, const struct corelend_task_sample *tasks,
			 size_t count)
{
	if (count > view->task_count) {
		void *grown = reallocarray(view->tasks, count, sizeof(*tasks));

		if (!grown)
			return false;
		view->tasks = grown;
	}
	if (count)
		memcpy(view->tasks, tasks, count * sizeof(*tasks));
	view->task_count = count;
	return true;
}

static void read_quotas(struct client *client, uint64_t now_ns)
{
	const struct cpu_grant *grant = &client->cpus.grant;
	bool uses_quota = client->cpus.cgroup_quotas[0] &&
			  (grant->share || cpus_count(&grant->lent));
	struct quotas quotas;

	if (client->inspected_ns &&
	    now_ns - client->inspected_ns < (uses_quota ? QUOTA_PERIOD : INSPECTION_PERIOD))
		return;
	quotas = cgroup_quotas(client->view.pid);
	arbiter_set_quotas(&client->agent->arbiter, &client->cpus, &quotas);
	client->view.quota = tightest_quota(&quotas);
	client->inspected_ns = now_ns;
}

/* The runtime narrows its thread's mask for a moment, to migrate it off a lent core. */
static bool is_lasting(struct client *client, const struct corelend_cpus *mask)
{
	bool repeated = cpus_equal(mask, &client->view.mask);

	client->view.mask = *mask;
	return repeated || !cpus_count(&client->cpus.grant.lent);
}

void sample_limits(struct client *client, uint64_t now_ns)
{
	struct client_view *view = &client->view;
	struct corelend_cpus mask;

	read_quotas(client, now_ns);
	/* A process that has just exited keeps the limits that it had. */
	if (!placement_own_mask(client->agent->watchdog.journal, view->pid, &mask) &&
	    is_lasting(client, &mask)) {
		client->cpus.allowed = cpus_without(&mask, &client->agent->isolated);
		/* One that was put on isolated CPUs alone has arranged its threads there itself. */
		view->cpu_limit = MIN(cpus_count(&client->cpus.allowed) ?: cpus_count(&mask),
				      view->quota);
	}
	view->cpu_limit = MAX(view->cpu_limit, 1);
	view->backends = client->source->backends ? client->source->backends(client) : 0;
}

/* Returns how long the process has run since the last call. */
static uint64_t read_cpu_time(struct client *client, uint64_t now_ns)
{
	uint64_t before_ns = client->cpus.cpu_ns;

	client->cpus.cpu_ns = process_cpu_ns(client->view.pid);
	client->cpus.clocked_ns = now_ns;
	return saturating_delta(before_ns, client->cpus.cpu_ns);
}

static void collect_demand(struct client *client, uint64_t now_ns)
{
	struct cpu_demand *demand = &client->cpus.demand;
	const struct client_view *view = &client->view;

	demand->workers = demand->threads = 0;
	demand->lockstep = false;
	for_each_controller(controller, client, demand)
		controller->ops->demand(controller->state, demand, now_ns);
	client->cpus.dry = is_dry_run(view);
	demand->workers = MIN(demand->workers, view->cpu_limit - 1);
	/* Threads that cannot be limited count as other work. */
	if (demand->threads < 2 || client->cpus.dry || !cpus_count(&client->cpus.allowed) ||
	    knob_is_fixed(&view->settings, CORELEND_KNOB_THREADS))
		demand->threads = 0;
	demand->threads = MIN(demand->threads, view->cpu_limit);
	if (demand->threads && client->cpus.clocked_ns != now_ns)
		read_cpu_time(client, now_ns);
}

/* Tells the arbiter where a worker, or a thread that wants workers, has been running. */
static void note_task(struct client *client, const struct corelend_task_sample *before,
		      const struct corelend_task_sample *task, uint64_t elapsed_ns)
{
	bool worker = task->flags & CORELEND_TASK_WORKER;
	bool known = before->tid == task->tid;
	/* A task seen for the first time brings its whole past, of which only this round counts. */
	uint64_t run_ns = known ? saturating_delta(before->run_ns, task->run_ns) :
				  MIN(task->run_ns, elapsed_ns);

	if (!worker && !(task->counts.calls && client->cpus.demand.workers))
		return;
	arbiter_note_task(&client->agent->arbiter, task->cpu, run_ns, worker);
	client->cpus.ran_ns += run_ns;
	if (!worker)
		client->cpus.home = task->cpu;
	if (!worker && known)
		client->cpus.waited_ns += saturating_delta(before->wait_ns, task->wait_ns);
}

static bool has_counted(const struct interval *interval)
{
	return interval->counts.commits || interval->counts.progress || interval->counts.calls;
}

/* A program that has called exec counts nothing more. It must not keep a mask or a loan. */
static bool has_called_exec(const struct client *client, const struct interval *interval,
			    uint64_t now_ns)
{
	return !has_counted(interval) &&
	       (client->view.placed_ns || client->cpus.demand.workers ||
		now_ns - client->inspected_ns >= INSPECTION_PERIOD) &&
	       !client_is_alive(client);
}

void sample_client(struct client *client, uint64_t now_ns)
{
	struct corelend_task_sample *tasks = client->agent->tasks;
	struct client_view *view = &client->view;
	const char *error = "";
	int count = client->source->sample(client, tasks, &error);
	uint64_t sampled_ns = count > 0 && tasks->time_ns ? tasks->time_ns : now_ns;
	struct interval interval = { .duration_ns = saturating_delta(view->sampled_ns,
								     sampled_ns) };

	if (count < 0) {
		client_warn(client, error);
		/* Nothing would end a trial or a loan that is not measured. */
		client_interrupt(client);
		client->cpus.demand.workers = 0;
		return;
	}
	compare_samples(view, tasks, count, &interval);
	if (has_called_exec(client, &interval, now_ns))
		view->ended = true;
	history_sample(&client->history, &view->totals,
		       saturating_delta(view->joined_ns, sampled_ns));
	if (view->ended || client->has_other_clock)
		return;
	if (has_counted(&interval))
		view->counted_ns = now_ns;
	sample_limits(client, now_ns);
	if (client->cpus.demand.threads)
		interval.cpu_ns = read_cpu_time(client, now_ns);
	view->sampled_ns = sampled_ns;
	for_each_controller(controller, client, observe)
		controller->ops->observe(controller->state, &interval, now_ns);
	collect_demand(client, now_ns);
	for (size_t slot = 0; slot < (size_t)count; slot++)
		if (tasks[slot].tid)
			note_task(client, previous_sample(view, slot), &tasks[slot],
				  interval.duration_ns);
	for_each_controller(controller, client, note_tasks)
		controller->ops->note_tasks(controller->state, &client->agent->arbiter,
					    &client->cpus);
	if (!keep_samples(view, tasks, count)) {
		client_warn(client, OUT_OF_MEMORY);
		/* The next interval would include this one. */
		client_interrupt(client);
	}
}
