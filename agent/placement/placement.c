// SPDX-License-Identifier: MIT
#include "agent/placement/placement.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/affinity/mask.h"
#include "common/cgroup.h"
#include "common/process.h"
#include "common/units.h"
#include "common/clock.h"

/*
 * A strange mask that lasts this long is someone's choice; but not this soon after its cpuset is
 * seen to change, which an overloaded machine can take many seconds to pass on.
 */
#define SHORTEST_CHOICE (500 * MILLISECOND)
#define LONGEST_CHANGE (60 * SECOND)

/* How often in a row the threads are gone over, if their cpuset keeps changing meanwhile. */
#define MOST_PASSES 3

int placement_own_mask(struct journal *journal, pid_t pid, struct corelend_cpus *own)
{
	struct journal_record *record = journal ? journal_find(journal, pid) : NULL;
	struct journal_entry entry;

	if (!record || record->retired_ns ||
	    journal_identify(journal, record, pid, &record->cpuset, own, &entry) <= 0)
		return cpus_get_affinity(pid, own);
	*own = mask_within(&entry.own, &record->cpuset);
	return 0;
}

static void note_workers(struct journal_record *record, const struct corelend_task_sample *tasks,
			 size_t task_count)
{
	record->worker_count = 0;
	for (size_t slot = 0; slot < task_count; slot++)
		if (tasks[slot].flags & CORELEND_TASK_WORKER)
			record->workers[record->worker_count++] = tasks[slot].tid;
}

static void adopt(struct journal_entry *entry, const struct corelend_cpus *mask,
		  const struct corelend_cpus *cpuset)
{
	bool follows = mask_stems_from(mask, &mask_of_everything, cpuset);

	*entry = (struct journal_entry){ .own = follows ? mask_of_everything : *mask };
	entry->applied = entry->own;
}

/* Returns 1 if the cpuset has changed since it was last read, 0 if not, or -ENOENT. */
static int read_cpuset(struct journal_record *record)
{
	struct corelend_cpus before = record->cpuset;

	if (!cgroup_cpus(record->pid, &record->cpuset))
		return -ENOENT;
	if (cpus_equal(&before, &record->cpuset))
		return 0;
	if (record->count)
		record->changed_ns = monotonic_ns();
	return 1;
}

/* Enters new threads before any mask moves, while an inherited one can be recognised. */
static bool scan(struct journal *journal, struct journal_record *record,
		 const struct pid_list *threads)
{
	bool alive[JOURNAL_THREADS] = { 0 }, first = !record->count;

	for (size_t index = 0; index < threads->count; index++) {
		pid_t tid = threads->pids[index];
		struct journal_entry entry;
		struct corelend_cpus mask;

		if (!journal_entry(record, tid)) {
			int known = journal_identify(journal, record, tid, &record->cpuset, &mask,
						     &entry);

			if (known < 0)
				continue;
			/* There is nothing to compare the first masks with. */
			if (!known && first)
				adopt(&entry, &mask, &record->cpuset);
			if (!journal_write(journal, record, tid, &entry))
				return false;
		}
		alive[journal_entry(record, tid) - record->entries] = true;
	}
	for (unsigned int index = 0; index < record->count; index++)
		if (!alive[index])
			record->tids[index] = 0;
	record->scans++;
	if (first && read_cpuset(record) > 0)
		record->count = 0;
	return true;
}

void placement_admit(struct journal *journal, pid_t pid)
{
	if (journal)
		journal_restore(journal, pid);
}

void placement_expect(struct journal *journal, const struct platform_client *client)
{
	struct journal_record *record = journal ?
						journal_enter(journal, client->pid, client->owner) :
						NULL;
	struct pid_list threads;

	if (!record)
		return;
	/* It may be the record of an earlier program with that number. */
	record->uid = client->owner;
	record->kept = true;
	if (read_cpuset(record) < 0)
		return;
	threads = process_threads(client->pid);
	if (threads.count <= JOURNAL_THREADS)
		scan(journal, record, &threads);
	free(threads.pids);
}

/*
 * Whether @mask may be from the former cpuset. Linux 6.1 replaces any choice with the whole new
 * one.
 */
static bool may_be_left_over(const struct journal_record *record, const struct corelend_cpus *mask)
{
	return record->changed_ns && monotonic_ns() - record->changed_ns < LONGEST_CHANGE &&
	       !cpus_equal(mask, &record->cpuset);
}

/* Reads the thread's @mask, and brings its entry up to date. NULL if it is not to be moved now. */
static struct journal_entry *examine(struct journal *journal, struct journal_record *record,
				     pid_t tid, struct corelend_cpus *mask)
{
	struct journal_entry *entry = journal_entry(record, tid), copy;
	int known = entry ? journal_identify(journal, record, tid, &record->cpuset, mask, &copy) :
			    -1;

	if (known < 0)
		return NULL;
	if (known) {
		if (entry->newcomer_scan)
			journal_write(journal, record, tid, &copy);
		entry->strange_ns = 0;
		return entry;
	}
	if (!entry->strange_ns || !cpus_equal(mask, &entry->strange)) {
		entry->strange = *mask;
		entry->strange_ns = monotonic_ns();
	}
	if (monotonic_ns() - entry->strange_ns < SHORTEST_CHOICE || may_be_left_over(record, mask))
		return NULL;
	adopt(&copy, mask, &record->cpuset);
	journal_write(journal, record, tid, &copy);
	return entry;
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

/* Only the module's narrowing can have left it outside, and Linux refuses its own mask for now. */
static int keep_inside(struct journal *journal, struct journal_record *record, pid_t tid,
		       const struct corelend_cpus *mask, struct journal_entry entry)
{
	if (journal->local || !mask_is_inside(&entry.applied, &entry.own) ||
	    mask_is_inside(mask, &record->cpuset))
		return 0;
	entry.applied = cpus_union(&entry.own, &record->cpuset);
	if (!cpus_set_affinity(tid, &entry.applied))
		journal_write(journal, record, tid, &entry);
	return 1;
}

/* Returns 1 if it had to be moved, 0 if not, or a negative errno. */
static int move_thread(struct journal *journal, struct journal_record *record,
		       struct platform *platform, const struct platform_client *client, pid_t tid,
		       const struct corelend_cpus *planned)
{
	struct corelend_cpus usable, target, mask;
	struct journal_entry entry, *known = examine(journal, record, tid, &mask);
	bool untouched;
	int error = 0;

	if (!known)
		return 0;
	entry = *known;
	untouched = cpus_equal(&entry.applied, &entry.own);
	/*
	 * One that has lost all of its own CPUs could not be given them back, so it is not
	 * narrowed.
	 */
	if (!cpus_overlap(&entry.own, &record->cpuset))
		return untouched ? 0 : keep_inside(journal, record, tid, &mask, entry);
	usable = cpus_intersection(&entry.own, &record->cpuset);
	target = mask_within(planned, &usable);
	if (untouched && cpus_equal(&target, &usable))
		return 0;
	if (!entry.newcomer_scan && cpus_equal(&target, &entry.applied) &&
	    cpus_equal(&target, &mask))
		return 0;
	/* By way of its own mask, so that the journal is right at every step. */
	if (!untouched)
		error = cpus_set_affinity(tid, &entry.own);
	if (error)
		return platform_fail(platform, error,
				     "cannot restore the affinity of thread %d: %s", tid,
				     strerror(-error));
	entry.previous = entry.applied;
	entry.previous_scan = entry.applied_scan;
	entry.moved_ns = monotonic_ns();
	entry.applied = target;
	entry.applied_scan = record->scans;
	entry.newcomer_scan = 0;
	journal_write(journal, record, tid, &entry);
	if (cpus_equal(&target, &usable))
		return 1;
	return platform->operations->narrow(platform, client, tid, &target) ?: 1;
}

/* Returns as move_thread(). */
static int move_threads(struct journal *journal, struct journal_record *record,
			struct platform *platform, const struct platform_client *client,
			const struct plan *plan, const struct corelend_task_sample *tasks,
			size_t task_count)
{
	struct pid_list threads;
	int outcome = 0;

	journal_restore_newborn(journal);
	threads = process_threads(client->pid);
	if (threads.count > JOURNAL_THREADS || !scan(journal, record, &threads))
		outcome = platform_fail(platform, -E2BIG,
					"its threads are not pinned, since it has too many");
	for (size_t index = 0; index < threads.count && outcome >= 0; index++) {
		pid_t tid = threads.pids[index];
		struct corelend_cpus planned = planned_mask(plan, tid, tasks, task_count);
		int moved = move_thread(journal, record, platform, client, tid, &planned);

		/*
		 * Threads end all the time, and a CPU that has just gone is planned around next
		 * time.
		 */
		if (moved && moved != -ESRCH)
			outcome = moved == -EINVAL ? 1 : moved;
	}
	free(threads.pids);
	return outcome;
}

static int fail_to_record(struct platform *platform, int error)
{
	if (error == EDQUOT)
		return platform_fail(
			platform, -error,
			"its threads are not pinned, since at most %d processes of one user, and %d in all, can be",
			JOURNAL_RECORDS_PER_USER, JOURNAL_RECORDS);
	return platform_fail(
		platform, -error,
		"its threads are not pinned, since its RLIMIT_LOCKS, which marks the children that inherit the mask, cannot be set: %s",
		strerror(error));
}

int placement_apply(struct journal *journal, struct platform *platform,
		    const struct platform_client *client, const struct plan *plan,
		    const struct corelend_task_sample *tasks, size_t task_count)
{
	struct journal_record *record;
	int outcome, passes = 0;

	record = journal_open(journal, client->pid, client->owner);
	if (!record)
		return errno == ESRCH ? 0 : fail_to_record(platform, errno);
	if (read_cpuset(record) < 0)
		return platform_fail(platform, -ENOENT, "cannot read which CPUs it may use");
	note_workers(record, tasks, task_count);
	/* The module cannot see a cpuset shrink under it, and may leave a thread outside. */
	do
		outcome = move_threads(journal, record, platform, client, plan, tasks, task_count);
	while (outcome > 0 && ++passes < MOST_PASSES && read_cpuset(record) > 0);
	return outcome < 0 ? outcome : 0;
}

void placement_withdraw(struct journal *journal, pid_t pid)
{
	struct journal_record *record = journal ? journal_find(journal, pid) : NULL;

	if (!record || record->retired_ns)
		return;
	journal_restore(journal, pid);
	journal_restore_newborn(journal);
	record->retired_ns = monotonic_ns();
	for (struct journal_entry *entry = record->entries; entry < record->entries + record->count;
	     entry++) {
		entry->previous = entry->applied;
		entry->previous_scan = entry->applied_scan;
		entry->applied = entry->own;
		entry->newcomer_scan = 0;
		entry->moved_ns = record->retired_ns;
	}
}

void placement_dismiss(struct journal *journal, pid_t pid)
{
	struct journal_record *record = journal ? journal_find(journal, pid) : NULL;

	placement_withdraw(journal, pid);
	if (record)
		record->kept = false;
}
