// SPDX-License-Identifier: MIT
/*
 * A scan reads each known process's CPU clock, and lists the children of those that have run. It
 * reads nothing that could make the system agent wait for another user, as /proc/PID/stat can.
 */
#include "agent/sources/discovery.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "agent/join.h"
#include "agent/sources/process.h"
#include "common/clock.h"
#include "common/cpus.h"
#include "common/knobs.h"

/* Scans are at first this frequent, and then a part of the time for which they found nothing. */
#define SHORTEST_PERIOD (10 * MILLISECOND)
#define LONGEST_PERIOD (250 * MILLISECOND)
#define QUIET_PER_PERIOD 32
#define TIMER_ACCURACY_US 250

/* By then the program has been executed, and the store can be asked about it. */
#define FIRST_SCAN (3 * MILLISECOND)

/* The thread that has read the store counts as load until it is asleep again. */
#define AFTER_ANSWER (200 * MICROSECOND)

/* Any wake-up adds a runnable task for a moment, so a first reading of full load is repeated. */
#define SECOND_READING (2 * MILLISECOND)

/* Scans take at most one part in so many of a CPU, which is an idle one. */
#define COST_RATIO 25

/* How long a process must have computed. Most processes of a build or a script end sooner. */
#define COMPUTING_TIME (21 * MILLISECOND)

/* An interpreter computes while it starts, but in no loop that gains. It loads libraries too. */
#define LOADING_TIME (80 * MILLISECOND)

/* With dispatch=always, this is both that time and the period. */
#define EAGER_TIME (2 * MILLISECOND)

/* The clock of a process that is running is up to a scheduler tick behind; 4 ms in most kernels. */
#define CLOCK_LAG (4 * MILLISECOND)

/* A process that computes misses at most one part in so many, and other threads take no more. */
#define SLACK_FRACTION 4

/* User and system time are sampled at ticks, so their ratio is taken over up to this much. */
#define USER_TIME_WINDOW (100 * MILLISECOND)

/* After a longer gap between scans, a PID may be another process's. */
#define LONGEST_GAP SECOND

#define MOST_PROCESSES 1024

/* A scan of no more than these is cheap enough to come before its time. */
#define FEW_PROCESSES 8

/**
 * struct candidate - a process of the run
 * @link: in the run's list
 * @pid: it
 * @cpu_ns: its CPU time at the last scan
 * @since_ns: since when it has had nearly all of a CPU, as far as is known
 * @since_cpu_ns: its CPU time then
 * @main_ns: the CPU time of its main thread, when it was last examined
 * @others_ns: and that of its other threads
 * @library_kb: the size of its libraries' code
 * @loaded_ns: when that was last seen to change, or 0
 * @times: its user and system time at the start of the USER_TIME_WINDOW
 * @was_looked_up: in the store, which happens once
 */
struct candidate {
	TAILQ_ENTRY(candidate) link;
	pid_t pid;
	uint64_t cpu_ns, since_ns, since_cpu_ns, main_ns, others_ns;
	unsigned long library_kb;
	uint64_t loaded_ns;
	struct process_times times;
	bool was_looked_up;
};

static LIST_HEAD(, discovery) open_runs;

/* A run inside this one may have put its program in its own place. */
static bool is_other_root(const struct discovery *discovery, pid_t pid)
{
	const struct discovery *other;

	LIST_FOREACH(other, &open_runs, link)
		if (other->run.owner.pid == pid)
			break;
	return other && other != discovery;
}

static void add_candidate(struct discovery *discovery, pid_t pid)
{
	struct candidate *candidate;

	TAILQ_FOREACH(candidate, &discovery->processes, link)
		if (candidate->pid == pid)
			return;
	if (discovery->process_count == MOST_PROCESSES)
		return;
	candidate = calloc(1, sizeof(*candidate));
	if (!candidate)
		return;
	candidate->pid = pid;
	TAILQ_INSERT_TAIL(&discovery->processes, candidate, link);
	discovery->process_count++;
}

static void remove_candidate(struct discovery *discovery, struct candidate *candidate)
{
	TAILQ_REMOVE(&discovery->processes, candidate, link);
	discovery->process_count--;
	free(candidate);
}

static void forget_candidates(struct discovery *discovery)
{
	for (struct candidate *candidate = TAILQ_FIRST(&discovery->processes), *next; candidate;
	     candidate = next) {
		next = TAILQ_NEXT(candidate, link);
		remove_candidate(discovery, candidate);
	}
}

static void add_children(struct discovery *discovery, pid_t pid)
{
	struct pid_list children = process_children(pid);
	bool is_ours = children.count &&
		       (pid == discovery->run.owner.pid || !process_is_command(pid));

	/* A run that is the first process of a container inherits the agent. */
	for (size_t index = 0; is_ours && index < children.count; index++)
		if (children.pids[index] != getpid())
			add_candidate(discovery, children.pids[index]);
	free(children.pids);
}

/* A process that is seen for the first time may have been computing for all of its life. */
static void follow_clock(struct candidate *candidate, uint64_t cpu_ns, uint64_t now_ns)
{
	uint64_t elapsed_ns = now_ns - candidate->since_ns;

	if (!candidate->since_ns) {
		candidate->since_ns = now_ns - MIN(cpu_ns, COMPUTING_TIME);
		candidate->since_cpu_ns = saturating_delta(COMPUTING_TIME, cpu_ns);
	} else if (cpu_ns - candidate->since_cpu_ns + CLOCK_LAG <
		   elapsed_ns - elapsed_ns / SLACK_FRACTION) {
		candidate->since_ns = now_ns;
		candidate->since_cpu_ns = cpu_ns;
	}
	candidate->cpu_ns = cpu_ns;
}

static bool is_loading(struct candidate *candidate, uint64_t now_ns)
{
	unsigned long before_kb = candidate->library_kb;

	process_status_numbers(candidate->pid, "VmLib", &candidate->library_kb, 1);
	if (before_kb && before_kb != candidate->library_kb)
		candidate->loaded_ns = now_ns;
	return candidate->loaded_ns && now_ns - candidate->loaded_ns < LOADING_TIME;
}

static bool is_runnable(pid_t pid)
{
	char *state = process_status_value(pid, "State");
	bool runnable = state && *state == 'R';

	free(state);
	return runnable;
}

static bool are_other_threads_idle(struct candidate *candidate)
{
	uint64_t main_ns = candidate->main_ns, others_ns = candidate->others_ns;

	candidate->main_ns = process_schedule(candidate->pid).run_ns;
	candidate->others_ns = saturating_delta(candidate->main_ns, process_cpu_ns(candidate->pid));
	return SLACK_FRACTION * saturating_delta(others_ns, candidate->others_ns) <
	       saturating_delta(main_ns, candidate->main_ns);
}

static bool is_mostly_in_user_mode(struct candidate *candidate)
{
	struct process_times times = process_times(candidate->pid);
	uint64_t user_ns = saturating_delta(candidate->times.user_ns, times.user_ns);
	uint64_t system_ns = saturating_delta(candidate->times.system_ns, times.system_ns);

	if (user_ns + system_ns >= USER_TIME_WINDOW)
		candidate->times = times;
	return user_ns > system_ns;
}

static struct client *join(const struct discovery *discovery, const struct candidate *candidate,
			   uint64_t now_ns)
{
	const struct discovery_args *run = &discovery->run;
	const struct join_args args = {
		.user = run->user,
		.uid = run->owner.uid,
		.pid = candidate->pid,
		.settings = *run->settings,
		.group = run->group,
		.source = &process_source,
		.discovered = true,
	};
	struct client *client;

	if (process_is_command(candidate->pid) || client_join(discovery->agent, &args))
		return NULL;
	client = client_find(discovery->agent, candidate->pid);
	client->head_start_ns = now_ns - candidate->since_ns;
	return client;
}

/* For a process that has had a CPU for long enough. */
static void examine(struct discovery *discovery, struct candidate *candidate, bool eager,
		    uint64_t now_ns)
{
	struct client *client = client_find(discovery->agent, candidate->pid);
	const struct discovery_args *run = &discovery->run;

	if (client && (client->view.computes || client->group != run->group))
		return;
	if (!is_runnable(candidate->pid) || !are_other_threads_idle(candidate) ||
	    !(eager || is_mostly_in_user_mode(candidate)) ||
	    !process_has_only_uid(candidate->pid, run->owner.uid))
		return;
	client = client ?: join(discovery, candidate, now_ns);
	if (!client)
		return;
	/* If it has called exec since it joined, a later scan finds the new program. */
	client->view.ended |= !client_is_alive(client);
	client->view.computes = !client->view.ended;
	client->view.gid = run->owner.gid;
	client_probe(client);
	client_wake(client);
	discovery->active_ns = now_ns;
}

static bool has_gained_before(struct discovery *discovery, struct candidate *candidate,
			      uint64_t now_ns)
{
	if (candidate->cpu_ns >= LOOP_EARLY_TIME)
		return false;
	if (!candidate->was_looked_up && !process_is_command(candidate->pid)) {
		/* The machine's shape is part of the store's key. */
		agent_inspect(discovery->agent, now_ns);
		candidate->was_looked_up = early_start_ask(&discovery->early, candidate->pid);
	}
	return early_start_pays(&discovery->early, candidate->pid);
}

/* Returns when the first of those that are computing will have done so for long enough. */
static uint64_t scan(struct discovery *discovery, bool eager, uint64_t now_ns)
{
	uint64_t needed_ns = eager ? EAGER_TIME : COMPUTING_TIME, due_ns = UINT64_MAX;

	if (now_ns - discovery->scanned_ns > LONGEST_GAP)
		forget_candidates(discovery);
	discovery->scanned_ns = now_ns;
	add_candidate(discovery, discovery->run.owner.pid);
	for (struct candidate *candidate = TAILQ_FIRST(&discovery->processes), *next; candidate;
	     candidate = next) {
		uint64_t cpu_ns = process_cpu_ns(candidate->pid);
		bool has_run = cpu_ns > candidate->cpu_ns;
		bool is_gone = cpu_ns < candidate->cpu_ns ||
			       (!cpu_ns && kill(candidate->pid, 0) && errno == ESRCH) ||
			       (has_run && is_other_root(discovery, candidate->pid));

		if (has_run && !is_gone)
			add_children(discovery, candidate->pid);
		next = TAILQ_NEXT(candidate, link);
		if (is_gone) {
			remove_candidate(discovery, candidate);
			continue;
		}
		follow_clock(candidate, cpu_ns, now_ns);
		if (cpu_ns == candidate->since_cpu_ns || (!eager && is_loading(candidate, now_ns)))
			continue;
		if (!eager && has_gained_before(discovery, candidate, now_ns))
			examine(discovery, candidate, true, now_ns);
		else if (now_ns - candidate->since_ns >= needed_ns)
			examine(discovery, candidate, eager, now_ns);
		else
			due_ns = MIN(due_ns, candidate->since_ns + needed_ns);
	}
	return due_ns;
}

/* Loops may have to take the place of calls that run ahead in vain, on the same CPUs. */
static unsigned int count_lent_for_calls(const struct discovery *discovery)
{
	const struct client *client;
	unsigned int count = 0;

	TAILQ_FOREACH(client, &discovery->agent->clients, link)
		if (client->group == discovery->run.group && !client->view.computes &&
		    !client->view.totals.calls_committed)
			count += cpus_count(&client->view.cpus->grant.lent);
	return count;
}

/* The agent is one of the runnable tasks, and so is every worker that has a job. */
static uint64_t scan_if_idle(struct discovery *discovery, bool eager, uint64_t now_ns)
{
	bool was_busy = discovery->was_busy;

	discovery->was_busy = process_runnable() >
			      discovery->cpu_count + count_lent_for_calls(discovery);
	if (!discovery->was_busy)
		return scan(discovery, eager, now_ns);
	return was_busy ? UINT64_MAX : now_ns + SECOND_READING;
}

static void set_timer(struct discovery *discovery, uint64_t due_ns)
{
	sd_event_source_set_time(discovery->timer, due_ns / MICROSECOND + 1);
	sd_event_source_set_enabled(discovery->timer, SD_EVENT_ONESHOT);
}

static int on_timer(sd_event_source *timer, uint64_t due_us, void *context)
{
	struct discovery *discovery = context;
	struct agent *agent = discovery->agent;
	struct corelend_settings settings = configuration_settings(&agent->configuration,
								   discovery->run.settings);
	bool eager = settings.knobs.dispatch == CORELEND_DISPATCH_ALWAYS;
	uint64_t now_ns = monotonic_ns(), used_ns = thread_cpu_ns(), due_ns = UINT64_MAX;
	uint64_t period_ns = MAX((now_ns - discovery->active_ns) / QUIET_PER_PERIOD,
				 eager ? EAGER_TIME : SHORTEST_PERIOD);

	agent_charge(agent, NULL);
	if (settings_allow_loops(&settings) &&
	    !user_is_throttled(&agent->users, discovery->run.user, now_ns))
		due_ns = scan_if_idle(discovery, eager, now_ns);
	agent_charge(agent, discovery->run.user);
	due_ns = MIN(due_ns, now_ns + MIN(period_ns, LONGEST_PERIOD));
	used_ns = thread_cpu_ns() - used_ns;
	set_timer(discovery, MAX(due_ns, now_ns + COST_RATIO * used_ns));
	return 0;
}

void discovery_hasten(struct discovery *discovery)
{
	bool eager = discovery->run.settings->knobs.dispatch == CORELEND_DISPATCH_ALWAYS;

	discovery->active_ns = monotonic_ns();
	if (discovery->timer)
		set_timer(discovery, discovery->active_ns + (eager ? EAGER_TIME : FIRST_SCAN));
}

static void on_early_gain(struct early_start *early)
{
	struct discovery *discovery = container_of(early, struct discovery, early);

	if (discovery->process_count <= FEW_PROCESSES)
		set_timer(discovery, monotonic_ns() + AFTER_ANSWER);
}

void discovery_open(struct discovery *discovery, struct agent *agent,
		    const struct discovery_args *run)
{
	*discovery = (struct discovery){ .agent = agent, .run = *run };
	TAILQ_INIT(&discovery->processes);
	early_start_open(&discovery->early,
			 (struct store_client){ .async = &agent->store,
						.user = run->user,
						.key.uid = run->owner.uid },
			 on_early_gain);
	LIST_INSERT_HEAD(&open_runs, discovery, link);
	/* A reload may enable any run whose own user has not said no. */
	if (!settings_allow_loops(run->settings) || run->owner.pid <= 0)
		return;
	discovery->cpu_count = get_nprocs();
	sd_event_add_time(agent->event, &discovery->timer, CLOCK_MONOTONIC, UINT64_MAX,
			  TIMER_ACCURACY_US, on_timer, discovery);
	discovery_hasten(discovery);
}

void discovery_close(struct discovery *discovery)
{
	struct client *client;

	TAILQ_FOREACH(client, &discovery->agent->clients, link) {
		if (client->group != discovery->run.group || !client->view.computes)
			continue;
		client->view.computes = false;
		client->view.ended |= client->view.discovered;
		client_wake(client);
	}
	forget_candidates(discovery);
	early_start_close(&discovery->early);
	sd_event_source_unref(discovery->timer);
	LIST_REMOVE(discovery, link);
}
