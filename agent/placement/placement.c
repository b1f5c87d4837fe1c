// SPDX-License-Identifier: MIT
#include "agent/placement/placement.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "agent/cpus.h"
#include "agent/process.h"
#include "agent/units.h"

int placement_own_mask(const struct guardian *guardian, pid_t pid, struct corelend_cpus *own)
{
	int error = cpus_get_affinity(pid, own);

	if (!error && guardian->ledger)
		*own = ledger_own_mask(guardian->ledger, pid, pid, own);
	return error;
}

void placement_admit(struct guardian *guardian, pid_t pid)
{
	if (guardian->ledger)
		ledger_restore_inherited(guardian->ledger, pid);
}

/* Erases the process's entries, but for those of the threads in @kept. */
static void forget_threads(struct ledger *ledger, pid_t pid, const struct pid_list *kept)
{
	for (size_t index = 0; index < ledger->used; index++)
		if (ledger->entries[index].pid == pid &&
		    !pid_list_has(kept, ledger->entries[index].tid))
			ledger_erase(ledger, &ledger->entries[index]);
}

/* A worker is pinned on purpose, and perhaps to a CPU that a thread has too. */
static void restore_descendants(struct ledger *ledger, pid_t pid,
				const struct corelend_task_sample *tasks, size_t task_count)
{
	pid_t pids[CORELEND_SLOTS];
	struct pid_list workers = { .pids = pids };

	for (size_t slot = 0; slot < task_count; slot++)
		if (tasks[slot].flags & CORELEND_TASK_WORKER)
			pids[workers.count++] = tasks[slot].tid;
	ledger_restore_descendants(ledger, pid, &workers);
}

/* Brings the ledger up to date before any mask moves, while an inherited one can be recognised. */
static void survey(struct ledger *ledger, pid_t pid, const struct pid_list *threads)
{
	struct task_status status;

	if (!process_task_status(pid, pid, &status))
		return;
	for (size_t index = 0; index < threads->count; index++) {
		struct ledger_entry entry = {
			.pid = pid,
			.tid = threads->pids[index],
			.start_ticks = status.start_ticks,
		};
		const struct ledger_entry *known = ledger_find(ledger, pid, entry.tid);

		if (cpus_get_affinity(entry.tid, &entry.applied) ||
		    (known && cpus_equal(&known->applied, &entry.applied)))
			continue;
		entry.own = ledger_own_mask(ledger, pid, entry.tid, &entry.applied);
		ledger_write(ledger, &entry);
	}
	forget_threads(ledger, pid, threads);
}

static struct corelend_cpus planned_mask(const struct plan *plan, pid_t tid,
					 const struct corelend_task_sample *tasks,
					 size_t task_count)
{
	unsigned int rank = 0;

	for (size_t slot = 0; slot < task_count; slot++) {
		if (tasks[slot].tid == (uint32_t)tid)
			return plan_mask(plan, rank);
		rank += tasks[slot].tid && !(tasks[slot].flags & CORELEND_TASK_WORKER);
	}
	return plan->cpus;
}

static int move_thread(struct ledger *ledger, struct platform *platform,
		       const struct platform_client *client, struct ledger_entry entry,
		       const struct corelend_cpus *planned)
{
	struct corelend_cpus target = cpus_intersection(planned, &entry.own);
	int error = 0;

	if (!cpus_count(&target))
		target = entry.own;
	if (cpus_equal(&target, &entry.applied))
		return 0;
	/* By way of its own mask, so that the ledger is right at every step. */
	if (!cpus_equal(&entry.applied, &entry.own))
		error = widen_thread(entry.tid, &entry.own);
	if (error)
		return platform_fail(platform, error,
				     "cannot restore the affinity of thread %d: %s", entry.tid,
				     strerror(-error));
	entry.previous = entry.applied;
	entry.moved_ns = monotonic_ns();
	entry.applied = target;
	ledger_write(ledger, &entry);
	if (cpus_equal(&target, &entry.own))
		return 0;
	return platform->operations->narrow(platform, client, entry.tid, &target);
}

int placement_apply(struct guardian *guardian, struct platform *platform,
		    const struct platform_client *client, const struct plan *plan,
		    const struct corelend_task_sample *tasks, size_t task_count)
{
	int error = guardian_ensure(guardian);
	struct pid_list threads;

	if (error)
		return platform_fail(platform, error, "cannot start the guardian: %s",
				     strerror(-error));
	restore_descendants(guardian->ledger, client->pid, tasks, task_count);
	threads = process_threads(client->pid);
	survey(guardian->ledger, client->pid, &threads);
	for (size_t index = 0; index < threads.count && !error; index++) {
		pid_t tid = threads.pids[index];
		const struct ledger_entry *entry = ledger_find(guardian->ledger, client->pid, tid);
		struct corelend_cpus planned = planned_mask(plan, tid, tasks, task_count);

		if (entry)
			error = move_thread(guardian->ledger, platform, client, *entry, &planned);
		/* Threads end all the time. */
		if (error == -ESRCH)
			error = 0;
	}
	free(threads.pids);
	return error;
}

void placement_withdraw(struct guardian *guardian, pid_t pid)
{
	if (!guardian->ledger)
		return;
	ledger_restore(guardian->ledger, pid);
	forget_threads(guardian->ledger, pid, &(struct pid_list){ 0 });
}
