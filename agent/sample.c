// SPDX-License-Identifier: MIT
/* Turns a client's samples into what the tuner, the dispatch learner and the arbiter take. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "agent/channel_lock.h"
#include "agent/controllers/pools/pools.h"
#include "agent/controllers/search/rtm_check.h"
#include "agent/decide.h"
#include "agent/placement/placement.h"
#include "common/cgroup.h"
#include "common/cpus.h"
#include "common/knobs.h"
#include "common/units.h"

/* How often to do what reads several files: look for a new quota, and for an exec. */
#define INSPECTION_PERIOD SECOND

/* The same under a quota, for a program with a share or a loan: the group's load is read with it. */
#define QUOTA_PERIOD (250 * MILLISECOND)

/*
 * What must be free under a shared limit for each worker. A worker needs one task and seldom 64 MB;
 * the rest is what the program can take in the time that the agent needs to notice.
 */
#define TASKS_PER_WORKER 64
#define BYTES_PER_WORKER (384ULL << 20)

/* How often to look while a program has workers, and is within so many times that of a limit. */
#define NEAR_LIMIT_PERIOD (20 * MILLISECOND)
#define NEAR_LIMIT_FACTOR 16

/* A program keeps its loan for this long after a call, or for this many of its last gap between calls. */
#define LOAN_LINGER SECOND
#define LOAN_LINGER_GAPS 4

static uint64_t hardware_aborts(const struct corelend_task_sample *task)
{
	return task->hardware.conflict_aborts + task->hardware.capacity_aborts;
}

static void note_schedule(struct client *client, const struct corelend_task_sample *before,
			  const struct corelend_task_sample *task, uint64_t elapsed_ns)
{
	bool worker = task->flags & CORELEND_TASK_WORKER;
	bool known = before->tid == task->tid;
	/* A task seen for the first time brings its whole past, of which only this round counts. */
	uint64_t run_ns = known ? saturating_delta(before->run_ns, task->run_ns) :
				  MIN(task->run_ns, elapsed_ns);

	if (!worker && !(task->counts.calls && client->consumer.wanted))
		return;
	arbiter_note_task(&client->agent->arbiter, task->cpu, run_ns, worker);
	client->consumer.ran_ns += run_ns;
	if (!worker)
		client->consumer.home = task->cpu;
	if (!worker && known)
		client->consumer.waited_ns += saturating_delta(before->wait_ns, task->wait_ns);
}

static void compare_samples(struct client *client, const struct corelend_task_sample *tasks,
			    size_t count, struct interval *interval)
{
	static const struct corelend_task_sample blank;
	struct corelend_counts totals = { 0 };

	client->shape.threads = 0;
	for (size_t slot = 0; slot < count; slot++) {
		const struct corelend_task_sample *task = &tasks[slot];
		const struct corelend_task_sample *before = slot < client->task_count ?
								    &client->tasks[slot] :
								    &blank;

		counts_accumulate(&totals, NULL, &task->counts);
		counts_accumulate(&interval->counts, &before->counts, &task->counts);
		/* The runtime has counted those of its own hardware transactions already. */
		interval->counts.aborts += saturating_delta(
			saturating_delta(before->counts.hardware_aborts,
					 task->counts.hardware_aborts),
			saturating_delta(hardware_aborts(before), hardware_aborts(task)));
		if (!task->tid || task->flags & CORELEND_TASK_WORKER)
			continue;
		client->shape.threads++;
		slot_set_add(&interval->alive, slot);
		if (task->counts.commits != before->counts.commits ||
		    task->counts.progress != before->counts.progress)
			slot_set_add(&interval->active, slot);
	}
	client->totals = totals;
}

static bool remember_samples(struct client *client, const struct corelend_task_sample *tasks,
			     size_t count)
{
	if (count > client->task_count) {
		void *grown = reallocarray(client->tasks, count, sizeof(*tasks));

		if (!grown)
			return false;
		client->tasks = grown;
	}
	if (count)
		memcpy(client->tasks, tasks, count * sizeof(*tasks));
	client->task_count = count;
	return true;
}

static void inspect(struct client *client, uint64_t now_ns)
{
	const struct consumer *consumer = &client->consumer;
	bool draws = consumer->cgroup_quotas[0] && (consumer->share || cpus_count(&consumer->lent));
	struct quotas quotas;

	if (client->inspected_ns &&
	    now_ns - client->inspected_ns < (draws ? QUOTA_PERIOD : INSPECTION_PERIOD))
		return;
	quotas = cgroup_quotas(client->handle.pid);
	arbiter_set_quotas(&client->agent->arbiter, &client->consumer, &quotas);
	client->quota = tightest_quota(&quotas);
	client->inspected_ns = now_ns;
}

/* The runtime narrows its thread's mask for a moment, to move it off a lent core. */
static bool is_lasting(struct client *client, const struct corelend_cpus *mask)
{
	bool repeated = cpus_equal(mask, &client->last_mask);

	client->last_mask = *mask;
	return repeated || !cpus_count(&client->consumer.lent);
}

void steer_measure_shape(struct client *client, uint64_t now_ns)
{
	struct consumer *consumer = &client->consumer;
	struct corelend_cpus mask;

	inspect(client, now_ns);
	/* A process that has just ended keeps the shape that it had. */
	if (!placement_own_mask(&client->agent->watchdog, client->handle.pid, &mask) &&
	    is_lasting(client, &mask)) {
		consumer->allowed = cpus_without(&mask, &client->agent->isolated);
		/* One that was put on isolated CPUs alone has arranged its threads there itself. */
		client->limit = MIN(cpus_count(&consumer->allowed) ?: cpus_count(&mask),
				    client->quota);
	}
	client->limit = MAX(client->limit, 1);
	client->shape.cpus = MIN(client->tuner.terms.share ?: client->limit, client->limit);
	client->shape.backends = rtm_trusted_backends(
		__atomic_load_n(&client->handle.channel->header.backends, __ATOMIC_RELAXED),
		now_ns);
}

static unsigned int room_for_workers(struct client *client, uint64_t now_ns)
{
	const struct shared_limits *limits = &client->shared_limits;
	unsigned int lent = cpus_count(&client->consumer.lent);

	if (!client->limits_read_ns ||
	    now_ns - client->limits_read_ns >= (client->worker_room < NEAR_LIMIT_FACTOR * lent ?
							NEAR_LIMIT_PERIOD :
							INSPECTION_PERIOD)) {
		client->shared_limits =
			shared_limits_read(client->handle.pid, client->handle.uid,
					   (uint64_t)TASKS_PER_WORKER * client->limit);
		client->worker_room = MIN(limits->tasks.left / TASKS_PER_WORKER,
					  limits->memory.left / BYTES_PER_WORKER);
		client->limits_read_ns = now_ns;
	}
	return MIN(client->worker_room, CORELEND_MAX_CPUS);
}

void steer_explain_no_room(const struct client *client, char *text, size_t size)
{
	const struct shared_limit *tasks = &client->shared_limits.tasks;
	const struct shared_limit *memory = &client->shared_limits.memory;

	if (tasks->left < TASKS_PER_WORKER)
		snprintf(text, size,
			 "no core lent: %s is %" PRIu64
			 ", and a worker starts only with %d tasks free",
			 tasks->name, tasks->value, TASKS_PER_WORKER);
	else
		snprintf(text, size,
			 "no core lent: %s is %" PRIu64
			 " MB, and a worker runs only with %llu MB free",
			 memory->name, memory->value >> 20, BYTES_PER_WORKER >> 20);
}

static unsigned int cores_wanted(struct client *client, bool called, uint64_t now_ns)
{
	const struct corelend_settings *settings = &client->settings;
	unsigned int most;

	if (called) {
		client->call_gap_ns = now_ns - (client->called_ns ?: now_ns);
		client->called_ns = now_ns;
	}
	if (!client->called_ns || settings->knobs.dispatch == CORELEND_DISPATCH_NEVER ||
	    now_ns - client->called_ns > MAX(LOAN_LINGER, LOAN_LINGER_GAPS * client->call_gap_ns))
		return 0;
	most = room_for_workers(client, now_ns);
	if (knob_is_fixed(settings, CORELEND_KNOB_WORKERS))
		most = MIN(most, settings->knobs.workers);
	return MIN(most, client->limit - 1);
}

static unsigned int cores_usable(const struct client *client)
{
	bool counts_work = client->totals.commits || client->totals.progress;
	unsigned int threads = client->team_threads ?: client->shape.threads * counts_work;

	/* What cannot be limited is load like any other. */
	if (threads < 2 || client->consumer.dry || !cpus_count(&client->consumer.allowed) ||
	    knob_is_fixed(&client->settings, CORELEND_KNOB_THREADS))
		return 0;
	return MIN(threads, client->limit);
}

static void claim_cores(struct client *client, struct interval *interval, uint64_t now_ns)
{
	struct consumer *consumer = &client->consumer;
	bool clocked = consumer->parallel;
	uint64_t cpu_ns;

	client->team_threads = client->teams ? client->teams->widest : 0;
	consumer->parallel = cores_usable(client);
	consumer->lockstep = client->team_threads;
	if (!consumer->parallel)
		return;
	cpu_ns = process_cpu_ns(client->handle.pid);
	interval->cpu_ns = clocked ? saturating_delta(consumer->cpu_ns, cpu_ns) : 0;
	consumer->cpu_ns = cpu_ns;
	consumer->clocked_ns = now_ns;
}

/* The tuner's trials are what tells the arbiter how much each core is worth. */
static void weigh_trials(struct client *client)
{
	const struct tuner *tuner = &client->tuner;
	struct gain_curve *gain = &client->consumer.gain;

	for (; client->weighed_trials < tuner->trial_count; client->weighed_trials++) {
		const struct trial_record *trial =
			&tuner->history[client->weighed_trials % TUNER_HISTORY];
		unsigned int admitted = space_admitted(&tuner->shape, &trial->knobs);

		if (client->weighed_workloads != tuner->workloads)
			client->measured = (struct gain_curve){ 0 };
		client->weighed_workloads = tuner->workloads;
		gain_record(&client->measured, MIN(admitted, tuner->shape.cpus), trial->rate);
	}
	/* Only now, or a search would move the very share that it is measuring. */
	if (tuner->stage == TUNER_SETTLED && !client->team_threads)
		*gain = client->measured;
}

static void tune(struct client *client, const struct interval *interval, uint64_t now_ns)
{
	struct tuner *tuner = &client->tuner;
	const struct fetched *fetched = &client->fetched;

	turns_restrain(client);
	/* Its last best may be on its way, and spare it the search. */
	tuner->held |= fetched->pending && !fetched->shape.threads &&
		       now_ns - client->joined_ns < MEMORY_PATIENCE;
	tuner->unprepared = tuner->stage == TUNER_BASELINE &&
			    !memory_prepare(client, &client->shape, now_ns);
	tuner_step(tuner, &client->shape, interval);
	turns_note(client, now_ns);
	weigh_trials(client);
}

static bool is_quiet(const struct client *client, const struct interval *interval, uint64_t now_ns)
{
	return !interval->counts.commits && !interval->counts.progress && !interval->counts.calls &&
	       (client->placed_ns || client->consumer.wanted ||
		now_ns - client->inspected_ns >= INSPECTION_PERIOD);
}

void steer_observe(struct client *client, uint64_t now_ns)
{
	static const struct corelend_task_sample blank;
	struct platform *platform = &client->agent->platform;
	struct corelend_task_sample *tasks = client->agent->tasks;
	int count = platform->operations->read_tasks(platform, &client->handle, tasks);
	uint64_t sampled_ns = count > 0 && tasks->time_ns ? tasks->time_ns : now_ns;
	struct interval interval = { .duration_ns = saturating_delta(client->sampled_ns,
								     sampled_ns) };

	if (count < 0) {
		client_trouble(client, platform->error);
		/* Nothing would end a trial or a loan that goes unmeasured. */
		tuner_interrupt(&client->tuner);
		client->consumer.wanted = 0;
		return;
	}
	compare_samples(client, tasks, count, &interval);
	/* One that has called exec counts no more. It must not keep a mask or a loan. */
	if (is_quiet(client, &interval, now_ns) && !channel_is_in_use(client->channel_file))
		client->ended = true;
	history_sample(&client->history, &client->totals,
		       saturating_delta(client->joined_ns, sampled_ns));
	if (client->ended || client->has_other_clock)
		return;
	if (interval.counts.commits || interval.counts.progress || interval.counts.calls)
		client->counted_ns = now_ns;
	steer_measure_shape(client, now_ns);
	client->consumer.dry = client->settings.flags & CORELEND_RUN_DRY;
	client->consumer.wanted = cores_wanted(client, interval.counts.calls, now_ns);
	for (size_t slot = 0; slot < (size_t)count; slot++)
		if (tasks[slot].tid)
			note_schedule(client,
				      slot < client->task_count ? &client->tasks[slot] : &blank,
				      &tasks[slot], interval.duration_ns);
	if (!remember_samples(client, tasks, count)) {
		client_trouble(client, "the agent is out of memory");
		return;
	}
	client->sampled_ns = sampled_ns;
	claim_cores(client, &interval, now_ns);
	tune(client, &interval, now_ns);
	if (client->learner)
		learner_drain(client->learner, &client->handle.channel->speculation);
}
