// SPDX-License-Identifier: MIT
/* The platform that needs no privileges: it reads channels and /proc, and writes channels. */
#include <corelend/publish.h>
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "agent/cpus.h"
#include "agent/platform/platform.h"
#include "agent/process.h"
#include "agent/units.h"

/* Columns of a CPU's line in /proc/stat. */
enum {
	COLUMN_IDLE = 3,
	COLUMN_IOWAIT = 4
};

struct local {
	FILE *statistics;
	uint64_t sampled_ns;
	struct platform_client **clients;
	size_t client_count;
};

static int local_attach(struct platform *platform, struct platform_client *client)
{
	struct local *local = platform->state;
	struct platform_client **grown = reallocarray(local->clients, local->client_count + 1,
						      sizeof(void *));

	if (!grown)
		return platform_fail(platform, -ENOMEM, "out of memory");
	grown[local->client_count++] = client;
	local->clients = grown;
	return 0;
}

static int sample_cpus(struct local *local, struct corelend_cpu_sample *cpus)
{
	uint64_t tick_ns = SECOND / sysconf(_SC_CLK_TCK);
	unsigned long end = 0;
	char line[256];

	memset(cpus, 0, CORELEND_MAX_CPUS * sizeof(*cpus));
	/* Without the flush, a rewind within the buffer would not read the file again. */
	fflush(local->statistics);
	rewind(local->statistics);
	while (fgets(line, sizeof(line), local->statistics) && !strncmp(line, "cpu", 3)) {
		char *rest = line + 3;
		unsigned long cpu = isdigit(*rest) ? strtoul(rest, &rest, 10) : CORELEND_MAX_CPUS;

		if (cpu >= CORELEND_MAX_CPUS)
			continue;
		cpus[cpu].time_ns = local->sampled_ns;
		for (int column = 0; column <= COLUMN_IOWAIT; column++) {
			uint64_t ticks = strtoull(rest, &rest, 10);

			if (column >= COLUMN_IDLE)
				cpus[cpu].idle_ns += ticks * tick_ns;
		}
		end = MAX(end, cpu + 1);
	}
	return end;
}

static int local_sample(struct platform *platform, struct corelend_cpu_sample *cpus)
{
	struct local *local = platform->state;
	uint64_t previous_ns = local->sampled_ns;

	local->sampled_ns = monotonic_ns();
	if (previous_ns && local->sampled_ns - previous_ns > CORELEND_LEASE_MS * MILLISECOND)
		return platform_fail(platform, -ETIME,
				     "the agent stalled, so its decisions expired");
	for (size_t index = 0; index < local->client_count; index++)
		corelend_renew(&local->clients[index]->channel->decision_page, local->sampled_ns);
	return sample_cpus(local, cpus);
}

/* False if the task is not the client's. */
static bool read_schedule(pid_t client, struct corelend_task_sample *task)
{
	bool worker = task->flags & CORELEND_TASK_WORKER;
	pid_t tid = task->tid, pid = worker ? tid : client;
	struct task_status status;
	char text[96], *rest;

	if (!process_task_status(pid, tid, &status) || (worker && status.parent != client))
		return false;
	task->cpu = status.cpu;
	if (read_text(text, sizeof(text), "/proc/%d/task/%d/schedstat", pid, tid)) {
		task->run_ns = strtoull(text, &rest, 10);
		task->wait_ns = strtoull(rest, NULL, 10);
	}
	return true;
}

static int local_read_tasks(struct platform *platform, const struct platform_client *client,
			    struct corelend_task_sample *tasks)
{
	const volatile struct corelend_channel *channel = client->channel;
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
	/*
	 * Two files for each task are dear, and only lending reads the result. The other threads
	 * are taken at their word: the client is the user's own, and they are only counted.
	 */
	for (struct corelend_task_sample *task = tasks; task < tasks + count; task++)
		if (task->tid && (task->flags || task->counts.calls) &&
		    !read_schedule(client->pid, task))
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
	struct corelend_cpus mask;
	int error = cpus_get_affinity(tid, &mask);

	if (!error) {
		mask = cpus_intersection(&mask, cpus);
		error = cpus_set_affinity(tid, &mask);
	}
	if (error)
		return platform_fail(platform, error, "cannot set the affinity of thread %d: %s",
				     tid, strerror(-error));
	return 0;
}

static void local_release(struct platform *platform, struct platform_client *client)
{
	struct corelend_decision_page *page = &client->channel->decision_page;
	struct local *local = platform->state;

	corelend_publish(page, &client->sequence, &(struct corelend_decision){ 0 });
	__atomic_store_n(&page->expiry_ns, 0, __ATOMIC_RELAXED);
	for (size_t index = 0; index < local->client_count; index++)
		if (local->clients[index] == client)
			local->clients[index] = local->clients[--local->client_count];
	/* With nobody to decide for, a long silence is no stall. */
	if (!local->client_count)
		local->sampled_ns = 0;
}

static void local_close(struct platform *platform)
{
	struct local *local = platform->state;

	fclose(local->statistics);
	free(local->clients);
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

	*platform = (struct platform){ "local", &local_operations, local, "" };
	if (!local)
		return platform_fail(platform, -ENOMEM, "out of memory");
	local->statistics = fopen("/proc/stat", "re");
	if (!local->statistics) {
		int error = -errno;

		free(local);
		return platform_fail(platform, error, "cannot read /proc/stat (%s): mount /proc",
				     strerror(-error));
	}
	return 0;
}
