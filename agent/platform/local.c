// SPDX-License-Identifier: MIT
/* The platform that needs no privileges: it reads channels and /proc, and writes channels. */
#include <corelend/publish.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "agent/platform/local_schedule.h"
#include "agent/platform/platform.h"
#include "common/cpu_numbering.h"
#include "common/cpus.h"
#include "common/process.h"
#include "common/units.h"
#include "common/proc_stat.h"
#include "common/clock.h"

/* The lines for the CPUs, which come first in /proc/stat, and which hold ten numbers each. */
#define STATISTICS_SIZE ((CORELEND_MAX_CPUS + 1) * 160)

/* How often to look for a change in a container's cpuset. */
#define NUMBERING_PERIOD SECOND

#define DEEPEST_NAMESPACE 33

/* Far more than passes between two readings of the clocks, and less than any suspend. */
#define SHORTEST_SUSPEND (100 * MILLISECOND)

/* A task as the program's PID namespace numbers it, and as the agent's does. */
struct alias {
	pid_t inner, outer;
};

/* @nested: it is in a PID namespace below the agent's. Then it has @aliases, by slot. */
struct member {
	struct platform_client *client;
	bool nested;
	struct alias *aliases;
};

struct local {
	int statistics;
	char text[STATISTICS_SIZE];
	unsigned int end;
	struct cpu_numbering numbering;
	uint64_t numbered_ns;
	struct schedules schedules;
	uint64_t sampled_ns, suspended_ns;
	struct member *members;
	size_t client_count;
};

/*
 * Returns how many namespaces the task is in, from the agent's down. Sets its number in the last.
 */
static size_t innermost_number(pid_t tid, pid_t *number)
{
	unsigned long numbers[DEEPEST_NAMESPACE];
	size_t count = process_status_numbers(tid, "NSpid", numbers, ARRAY_SIZE(numbers));

	*number = count ? numbers[count - 1] : 0;
	return count;
}

static int local_attach(struct platform *platform, struct platform_client *client)
{
	struct local *local = platform->state;
	struct member *grown = reallocarray(local->members, local->client_count + 1,
					    sizeof(*grown));

	if (!grown)
		return platform_fail(platform, -ENOMEM, "out of memory");
	/* With nobody to decide for, a long silence was no stall. */
	if (!local->client_count)
		local->sampled_ns = 0;
	client->sequence = corelend_last_sequence(&client->channel->decision_page);
	client->index = local->client_count;
	grown[local->client_count++] = (struct member){
		.client = client, .nested = innermost_number(client->pid, &(pid_t){ 0 }) > 1
	};
	local->members = grown;
	return 0;
}

static int sample_cpus(struct local *local, struct corelend_cpu_sample *cpus)
{
	uint64_t tick_ns = SECOND / sysconf(_SC_CLK_TCK);
	ssize_t length = pread(local->statistics, local->text, sizeof(local->text) - 1, 0);
	unsigned long end = 0;
	struct cpu_ticks ticks;

	if (!local->numbered_ns || local->sampled_ns - local->numbered_ns >= NUMBERING_PERIOD) {
		cpu_numbering_read(&local->numbering, "");
		local->numbered_ns = local->sampled_ns;
	}
	memset(cpus, 0, local->end * sizeof(*cpus));
	local->text[MAX(length, 0)] = '\0';
	for (char *lines = local->text; proc_stat_parse_cpu(&lines, &ticks);) {
		unsigned long cpu = cpu_numbering_translate(&local->numbering, ticks.number);

		if (cpu >= CORELEND_MAX_CPUS)
			continue;
		cpus[cpu].time_ns = local->sampled_ns;
		cpus[cpu].idle_ns = ticks.idle * tick_ns;
		end = MAX(end, cpu + 1);
	}
	local->end = end;
	return end;
}

/* The clock runs on while a suspend freezes and thaws the processes, which may take seconds. */
static bool was_suspended(struct local *local)
{
	uint64_t before_ns = local->suspended_ns;
	uint64_t up_ns = read_clock_ns(CLOCK_BOOTTIME);

	local->suspended_ns = saturating_delta(monotonic_ns(), up_ns);
	return saturating_delta(before_ns, local->suspended_ns) >= SHORTEST_SUSPEND;
}

static int local_sample(struct platform *platform, struct corelend_cpu_sample *cpus)
{
	struct local *local = platform->state;
	uint64_t previous_ns = local->sampled_ns;

	local->sampled_ns = monotonic_ns();
	if (!was_suspended(local) && previous_ns &&
	    local->sampled_ns - previous_ns > CORELEND_LEASE_MS * MILLISECOND)
		return platform_fail(platform, -ETIME,
				     "the agent stalled, so its decisions expired");
	for (size_t index = 0; index < local->client_count; index++)
		corelend_renew(&local->members[index].client->channel->decision_page,
			       local->sampled_ns);
	return sample_cpus(local, cpus);
}

static void learn_aliases(struct member *member, struct pid_list candidates,
			  const struct corelend_task_sample *tasks, size_t count)
{
	for (size_t index = 0; index < candidates.count; index++) {
		pid_t inner;

		innermost_number(candidates.pids[index], &inner);
		for (size_t slot = 0; inner && slot < count; slot++)
			if (tasks[slot].tid == (uint32_t)inner)
				member->aliases[slot].outer = candidates.pids[index];
	}
	free(candidates.pids);
}

/* Gives the tasks the numbers that they have for the agent. Only a new one costs a search. */
static void translate(struct member *member, struct corelend_task_sample *tasks, size_t count)
{
	bool news = false;

	member->aliases = member->aliases ?: calloc(CORELEND_SLOTS, sizeof(*member->aliases));
	for (size_t slot = 0; member->aliases && slot < count; slot++) {
		if (member->aliases[slot].inner == (pid_t)tasks[slot].tid)
			continue;
		member->aliases[slot] = (struct alias){ .inner = tasks[slot].tid };
		news |= tasks[slot].tid;
	}
	if (news) {
		learn_aliases(member, process_threads(member->client->pid), tasks, count);
		learn_aliases(member, process_children(member->client->pid), tasks, count);
	}
	for (size_t slot = 0; slot < count; slot++)
		tasks[slot].tid = member->aliases ? member->aliases[slot].outer : 0;
}

static int local_read_tasks(struct platform *platform, const struct platform_client *client,
			    struct corelend_task_sample *tasks)
{
	const volatile struct corelend_channel *channel = client->channel;
	struct local *local = platform->state;
	struct member *member = &local->members[client->index];
	uint32_t claimed = channel->header.slots_used;
	uint32_t count = MIN(claimed, CORELEND_SLOTS);
	uint64_t now_ns = monotonic_ns();

	for (uint32_t index = 0; index < count; index++)
		tasks[index] = (struct corelend_task_sample){
			.time_ns = now_ns,
			.tid = channel->slots[index].tid,
			.flags = channel->slots[index].flags & CORELEND_TASK_WORKER,
			.counts = channel->slots[index].counts,
		};
	if (member->nested)
		translate(member, tasks, count);
	/*
	 * Two files for each task are costly, and only lending reads the result. The other threads
	 * are taken at their word: the client is the user's own, and they are only counted.
	 */
	for (struct corelend_task_sample *task = tasks; task < tasks + count; task++)
		if (task->tid && (task->flags || task->counts.calls) &&
		    !schedules_read(&local->schedules, client->pid, task))
			task->tid = 0;
	return count;
}

static int local_apply(struct platform *platform, struct platform_client *client,
		       const struct corelend_decision *decision, const char *reason)
{
	corelend_renew(&client->channel->decision_page, monotonic_ns());
	corelend_publish(&client->channel->decision_page, &client->sequence, decision);
	return 0;
}

static int local_narrow(struct platform *platform, const struct platform_client *client, pid_t tid,
			const struct corelend_cpus *cpus)
{
	/*
	 * Not cut down to the present mask: Linux would remember what a passing cpuset left of it.
	 */
	int error = cpus_set_affinity(tid, cpus);

	if (error)
		return platform_fail(platform, error, "cannot set the affinity of thread %d: %s",
				     tid, strerror(-error));
	return 0;
}

static void local_release(struct platform *platform, struct platform_client *client)
{
	struct local *local = platform->state;
	struct member *member = &local->members[client->index];

	corelend_withdraw(&client->channel->decision_page, &client->sequence);
	schedules_forget(&local->schedules, client->pid);
	free(member->aliases);
	*member = local->members[--local->client_count];
	member->client->index = client->index;
}

static void local_close(struct platform *platform)
{
	struct local *local = platform->state;

	close(local->statistics);
	free(local->members);
	free(local);
}

static const struct platform_operations local_operations = {
	.attach = local_attach,
	.sample = local_sample,
	.read_tasks = local_read_tasks,
	.apply = local_apply,
	.narrow = local_narrow,
	.release = local_release,
	.close = local_close,
};

int platform_open_local(struct platform *platform)
{
	struct local *local = calloc(1, sizeof(*local));

	*platform = (struct platform){ "local", &local_operations, .state = local };
	if (!local)
		return platform_fail(platform, -ENOMEM, "out of memory");
	local->statistics = open("/proc/stat", O_RDONLY | O_CLOEXEC);
	local->end = CORELEND_MAX_CPUS;
	if (local->statistics < 0) {
		int error = -errno;

		free(local);
		return platform_fail(platform, error, "cannot read /proc/stat (%s): mount /proc",
				     strerror(-error));
	}
	return 0;
}
