// SPDX-License-Identifier: MIT
#include "agent/placement/placement.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "agent/cgroup.h"
#include "agent/cpus.h"
#include "agent/process.h"
#include "agent/units.h"

int placement_own_mask(const struct guardian *guardian, pid_t pid, struct corelend_cpus *own)
{
	struct ledger_record *record = guardian->ledger ? ledger_find(guardian->ledger, pid) : NULL;
	int error = cpus_get_affinity(pid, own);

	if (!error && record && !record->retired_ns) {
		*own = ledger_own_mask(guardian->ledger, record, pid, own);
		*own = cpus_intersection(own, &record->cpuset);
	}
	return error;
}

void placement_admit(struct guardian *guardian, pid_t pid)
{
	if (guardian->ledger)
		ledger_restore(guardian->ledger, pid);
}

static void note_workers(struct ledger_record *record, const struct corelend_task_sample *tasks,
			 size_t task_count)
{
	record->worker_count = 0;
	for (size_t slot = 0; slot < task_count; slot++)
		if (tasks[slot].flags & CORELEND_TASK_WORKER)
			record->workers[record->worker_count++] = tasks[slot].tid;
}

/* Brings the ledger up to date before any mask moves, while an inherited one can be recognised. */
static bool survey(struct ledger *ledger, struct ledger_record *record,
		   const struct pid_list *threads)
{
	bool alive[LEDGER_THREADS] = { 0 };

	for (size_t index = 0; index < threads->count; index++) {
		pid_t tid = threads->pids[index];
		struct ledger_entry entry = { 0 }, *known = ledger_entry(record, tid);

		if (cpus_get_affinity(tid, &entry.applied))
			continue;
		entry.own = ledger_own_mask(ledger, record, tid, &entry.applied);
		if (!(known && cpus_equal(&known->own, &entry.own)) &&
		    !ledger_write(ledger, record, tid, &entry))
			return false;
		alive[ledger_entry(record, tid) - record->entries] = true;
	}
	for (unsigned int index = 0; index < record->count; index++)
		if (!alive[index])
			record->tids[index] = 0;
	return true;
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

static int move_thread(struct ledger *ledger, struct ledger_record *record,
		       struct platform *platform, const struct platform_client *client, pid_t tid,
		       const struct corelend_cpus *planned)
{
	struct ledger_entry *known = ledger_entry(record, tid), entry;
	struct corelend_cpus usable, target, current;
	int error = known ? cpus_get_affinity(tid, &current) : -ESRCH;

	if (error)
		return error;
	entry = *known;
	usable = cpus_intersection(&entry.own, &record->cpuset);
	target = cpus_overlap(planned, &usable) ? cpus_intersection(planned, &usable) : usable;
	if (cpus_equal(&target, &current))
		return 0;
	/* By way of its own mask, so that the ledger is right at every step. */
	if (!cpus_equal(&current, &usable))
		error = cpus_set_affinity(tid, &entry.own);
	if (error)
		return platform_fail(platform, error,
				     "cannot restore the affinity of thread %d: %s", tid,
				     strerror(-error));
	entry.previous = current;
	entry.moved_ns = monotonic_ns();
	entry.applied = cpus_equal(&target, &usable) ? entry.own : target;
	ledger_write(ledger, record, tid, &entry);
	if (cpus_equal(&target, &usable))
		return 0;
	return platform->operations->narrow(platform, client, tid, &target);
}

static int fail_to_record(struct platform *platform, int error)
{
	if (error == EDQUOT)
		return platform_fail(
			platform, -error,
			"it is not placed, since %d of a user's processes and %d in all are the most that are",
			LEDGER_RECORDS_PER_USER, LEDGER_RECORDS);
	return platform_fail(
		platform, -error,
		"it is not placed, since its children could not be told by their RLIMIT_LOCKS: %s",
		strerror(error));
}

int placement_apply(struct guardian *guardian, struct platform *platform,
		    const struct platform_client *client, const struct plan *plan,
		    const struct corelend_task_sample *tasks, size_t task_count)
{
	int error = guardian_ensure(guardian);
	struct ledger_record *record;
	struct pid_list threads;

	if (error)
		return platform_fail(platform, error, "cannot start the guardian: %s",
				     strerror(-error));
	record = ledger_open(guardian->ledger, client->pid, client->uid);
	if (!record)
		return errno == ESRCH ? 0 : fail_to_record(platform, errno);
	if (!cgroup_cpus(client->pid, &record->cpuset))
		return platform_fail(platform, -ENOENT, "cannot read which CPUs it may use");
	note_workers(record, tasks, task_count);
	ledger_restore_newborn(guardian->ledger);
	threads = process_threads(client->pid);
	if (threads.count > LEDGER_THREADS || !survey(guardian->ledger, record, &threads))
		error = platform_fail(platform, -E2BIG,
				      "it is not placed, since it has too many threads");
	for (size_t index = 0; index < threads.count && !error; index++) {
		pid_t tid = threads.pids[index];
		struct corelend_cpus planned = planned_mask(plan, tid, tasks, task_count);

		error = move_thread(guardian->ledger, record, platform, client, tid, &planned);
		/* Threads end all the time, and a CPU that has just gone is planned around next time. */
		if (error == -ESRCH || error == -EINVAL)
			error = 0;
	}
	free(threads.pids);
	return error;
}

void placement_withdraw(struct guardian *guardian, pid_t pid)
{
	struct ledger_record *record = guardian->ledger ? ledger_find(guardian->ledger, pid) : NULL;

	if (!record || record->retired_ns)
		return;
	ledger_restore(guardian->ledger, pid);
	ledger_restore_newborn(guardian->ledger);
	record->retired_ns = monotonic_ns();
	for (struct ledger_entry *entry = record->entries; entry < record->entries + record->count;
	     entry++) {
		entry->previous = entry->applied;
		entry->applied = entry->own;
		entry->moved_ns = record->retired_ns;
	}
}
