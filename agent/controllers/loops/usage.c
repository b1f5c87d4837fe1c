// SPDX-License-Identifier: MIT
#include "agent/controllers/loops/usage.h"

#include <unistd.h>

#include "common/cpus.h"

/* Ten scheduler ticks or so, by which the clocks of a running process advance. */
#define WINDOW (38 * MILLISECOND)

/* The main thread computes if it wants half of a CPU, and others are idle below a quarter. */
#define COMPUTING_FRACTION 2
#define IDLE_FRACTION 4

/* A program keeps its loan over a pause this long, as for reading its next input. */
#define LINGER (120 * MILLISECOND)

static void begin_window(struct usage *usage, pid_t pid, uint64_t now_ns)
{
	usage->window_ns = now_ns;
	usage->window_main_ns = usage->main.run_ns + usage->main.wait_ns;
	usage->window_others_ns = saturating_delta(usage->main.run_ns, process_cpu_ns(pid));
}

void usage_init(struct usage *usage, pid_t pid, uint64_t now_ns)
{
	usage->main = process_schedule(pid);
	usage->computed_ns = now_ns;
	begin_window(usage, pid, now_ns);
}

void usage_sample(struct usage *usage, pid_t pid, uint64_t now_ns)
{
	uint64_t elapsed_ns = saturating_delta(usage->window_ns, now_ns);
	uint64_t main_ns = usage->window_main_ns, others_ns = usage->window_others_ns;
	struct task_schedule now = process_schedule(pid);

	usage->recent.run_ns = saturating_delta(usage->main.run_ns, now.run_ns);
	usage->recent.wait_ns = saturating_delta(usage->main.wait_ns, now.wait_ns);
	usage->total_ns += usage->recent.run_ns;
	usage->main = now;
	if (elapsed_ns < WINDOW)
		return;
	begin_window(usage, pid, now_ns);
	if (saturating_delta(others_ns, usage->window_others_ns) > elapsed_ns / IDLE_FRACTION)
		usage->computed_ns = 0;
	else if (saturating_delta(main_ns, usage->window_main_ns) > elapsed_ns / COMPUTING_FRACTION)
		usage->computed_ns = now_ns;
}

bool usage_is_computing(const struct usage *usage, uint64_t now_ns)
{
	return usage->computed_ns && saturating_delta(usage->computed_ns, now_ns) < LINGER;
}

/* Returns how long it has run since the last call. A runner may name any process as its worker. */
static uint64_t read_helper(struct helper_usage *helper, pid_t pid, pid_t runner)
{
	unsigned long parent = 0;
	uint64_t before_ns;

	if (helper->pid != pid) {
		if (pid > 0)
			process_status_numbers(pid, "PPid", &parent, 1);
		*helper = (struct helper_usage){
			.pid = pid, .is_ours = pid == runner || (pid_t)parent == runner
		};
	}
	if (!helper->is_ours)
		return 0;
	before_ns = helper->cpu_ns;
	helper->cpu_ns = process_cpu_ns(pid);
	return saturating_delta(before_ns, helper->cpu_ns);
}

/* A helper is confined to CPUs that are lent, or just were; once it has started, to one. */
static void note_helper(pid_t pid, uint64_t run_ns, struct arbiter *arbiter,
			struct arbiter_client *cpus)
{
	struct corelend_cpus mask;

	if (!run_ns || cpus_get_affinity(pid, &mask))
		return;
	if (cpus_overlap(&mask, &cpus->grant.lent))
		mask = cpus_intersection(&mask, &cpus->grant.lent);
	for_each_cpu_in(cpu, &mask)
		arbiter_note_task(arbiter, cpu, run_ns / cpus_count(&mask), true);
	cpus->ran_ns += run_ns;
}

void usage_note_helpers(struct usage *usage, const struct runner *runner, struct arbiter *arbiter,
			struct arbiter_client *cpus)
{
	for (size_t index = 0; index < ARRAY_SIZE(usage->helpers); index++) {
		pid_t pid = index < ARRAY_SIZE(runner->page->workers) ?
				    __atomic_load_n(&runner->page->workers[index],
						    __ATOMIC_RELAXED) :
				    runner->pid;

		note_helper(pid, read_helper(&usage->helpers[index], pid, runner->pid), arbiter,
			    cpus);
	}
}

/* The time since the last round that is neither idle nor noted yet. */
static uint64_t unexplained_ns(const struct client_view *client, unsigned int cpu)
{
	const struct arbiter_cpu *state = &client->arbiter->cpus[cpu];
	const struct corelend_cpu_sample *sample = &client->cpu_samples[cpu];

	return saturating_delta(saturating_delta(state->previous.idle_ns, sample->idle_ns) +
					state->borrowed_ns,
				saturating_delta(state->previous.time_ns, sample->time_ns));
}

/*
 * Another user could keep the agent waiting for /proc/PID/stat, so that user's program is taken to
 * be on the busiest of its CPUs. A wrong guess lends neither that CPU nor the true one.
 */
static unsigned int find_home(const struct usage *usage, const struct client_view *client)
{
	unsigned int home = client->cpus->home;
	struct task_status status;

	if (client->uid == geteuid())
		return process_task_status(client->pid, client->pid, &status) ? status.cpu : home;
	if (cpus_has(&client->cpus->allowed, home) &&
	    unexplained_ns(client, home) > usage->recent.run_ns / 2)
		return home;
	for_each_cpu_in(cpu, &client->cpus->allowed)
		if (unexplained_ns(client, cpu) > unexplained_ns(client, home))
			home = cpu;
	return home;
}

void usage_note_program(const struct usage *usage, const struct client_view *client,
			struct arbiter *arbiter, struct arbiter_client *cpus)
{
	cpus->home = find_home(usage, client);
	cpus->ran_ns += usage->recent.run_ns;
	cpus->waited_ns += usage->recent.wait_ns;
	arbiter_note_task(arbiter, cpus->home, usage->recent.run_ns, false);
}
