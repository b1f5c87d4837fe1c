// SPDX-License-Identifier: MIT
#include "agent/placement/ledger.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "agent/cgroup.h"
#include "agent/cpus.h"
#include "agent/units.h"

/* Bounds the walk over a process tree that is changing under it. */
#define DEEPEST_DESCENDANT 32

/* From a task's inheriting a mask to the next survey's seeing it, on a loaded machine. */
#define LONGEST_BIRTH SECOND

struct ledger *ledger_create(void)
{
	void *ledger = mmap(NULL, sizeof(struct ledger), PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	return ledger == MAP_FAILED ? NULL : ledger;
}

void ledger_destroy(struct ledger *ledger)
{
	munmap(ledger, sizeof(*ledger));
}

/* With a @tid of 0, finds any of the process's entries. */
struct ledger_entry *ledger_find(struct ledger *ledger, pid_t pid, pid_t tid)
{
	for (size_t index = 0; index < ledger->used; index++) {
		struct ledger_entry *entry = &ledger->entries[index];

		if (entry->pid == pid && (!tid || entry->tid == tid))
			return entry;
	}
	return NULL;
}

struct ledger_entry *ledger_write(struct ledger *ledger, const struct ledger_entry *entry)
{
	struct ledger_entry *place = ledger_find(ledger, entry->pid, entry->tid) ?:
					     ledger_find(ledger, 0, 0);

	if (!place && ledger->used == LEDGER_CAPACITY)
		return NULL;
	if (!place)
		place = &ledger->entries[ledger->used++];
	/* The guardian reads once the agent has stopped, so only the compiler could reorder these. */
	place->pid = 0;
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	place->tid = entry->tid;
	place->start_ticks = entry->start_ticks;
	place->own = entry->own;
	place->previous = entry->previous;
	place->moved_ns = entry->moved_ns;
	place->applied = entry->applied;
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	place->pid = entry->pid;
	return place;
}

void ledger_erase(struct ledger *ledger, struct ledger_entry *entry)
{
	entry->pid = 0;
	while (ledger->used && !ledger->entries[ledger->used - 1].pid)
		ledger->used--;
}

static bool may_bequeath(const struct ledger *ledger, const struct ledger_entry *entry,
			 const struct corelend_cpus *mask)
{
	/* By the agent's last round, since the guardian may come long after it. */
	return cpus_equal(mask, &entry->applied) ||
	       (cpus_equal(mask, &entry->previous) &&
		advance(entry->moved_ns, ledger->heartbeat_ns) < LONGEST_BIRTH);
}

struct corelend_cpus ledger_own_mask(struct ledger *ledger, pid_t pid, pid_t tid,
				     const struct corelend_cpus *current)
{
	const struct ledger_entry *entry = ledger_find(ledger, pid, tid);

	if (entry)
		return cpus_equal(current, &entry->applied) ? entry->own : *current;
	/* A task that was born since has the mask of the thread that made it. */
	for (entry = ledger->entries; entry < ledger->entries + ledger->used; entry++)
		if (entry->pid == pid && may_bequeath(ledger, entry, current) &&
		    !cpus_equal(current, &entry->own))
			return entry->own;
	return *current;
}

int widen_thread(pid_t tid, const struct corelend_cpus *own)
{
	struct corelend_cpus mask;

	/*
	 * Since Linux 6.2 a mask set this way sticks when the cpuset later grows. A thread that had
	 * its whole cpuset gets all ones, so that it goes on following the cpuset.
	 */
	if (!cgroup_cpus(tid, &mask) || !cpus_equal(&mask, own))
		return cpus_set_affinity(tid, own);
	memset(&mask, 0xff, sizeof(mask));
	return cpus_set_affinity(tid, &mask);
}

/* Restores the threads of @process from the entries of @pid, which is it or its ancestor. */
static void restore_threads(struct ledger *ledger, pid_t pid, pid_t process)
{
	struct pid_list threads = process_threads(process);

	for (size_t index = 0; index < threads.count; index++) {
		pid_t tid = threads.pids[index];
		struct corelend_cpus current, own;

		if (cpus_get_affinity(tid, &current))
			continue;
		own = ledger_own_mask(ledger, pid, tid, &current);
		if (!cpus_equal(&own, &current))
			widen_thread(tid, &own);
	}
	free(threads.pids);
}

static void restore_children(struct ledger *ledger, pid_t pid, pid_t parent,
			     const struct pid_list *spared, unsigned int depth)
{
	struct pid_list children = process_children(parent);

	for (size_t index = 0; index < children.count && depth < DEEPEST_DESCENDANT; index++) {
		pid_t child = children.pids[index];

		/* A child that is placed itself has a record of its own. */
		if (ledger_find(ledger, child, 0) || (spared && pid_list_has(spared, child)))
			continue;
		restore_threads(ledger, pid, child);
		restore_children(ledger, pid, child, NULL, depth + 1);
	}
	free(children.pids);
}

void ledger_restore_descendants(struct ledger *ledger, pid_t pid, const struct pid_list *spared)
{
	restore_children(ledger, pid, pid, spared, 0);
}

/* Undoes what the process has from its nearest ancestor that is placed. */
void ledger_restore_inherited(struct ledger *ledger, pid_t pid)
{
	struct task_status status = { .parent = pid };

	for (unsigned int depth = 0; depth < DEEPEST_DESCENDANT; depth++) {
		if (!process_task_status(status.parent, status.parent, &status) || !status.parent)
			return;
		if (ledger_find(ledger, status.parent, 0)) {
			restore_threads(ledger, status.parent, pid);
			restore_children(ledger, status.parent, pid, NULL, 0);
			return;
		}
	}
}

void ledger_restore(struct ledger *ledger, pid_t pid)
{
	const struct ledger_entry *entry = ledger_find(ledger, pid, 0);
	struct task_status status;

	if (!entry || !process_task_status(pid, pid, &status) ||
	    status.start_ticks != entry->start_ticks)
		return;
	/* A thread that is not yet restored may make another behind the first pass. */
	restore_threads(ledger, pid, pid);
	restore_threads(ledger, pid, pid);
	ledger_restore_descendants(ledger, pid, NULL);
}

void ledger_restore_all(struct ledger *ledger)
{
	for (size_t index = 0; index < ledger->used; index++) {
		struct ledger_entry *entry = &ledger->entries[index];

		if (entry->pid && ledger_find(ledger, entry->pid, 0) == entry)
			ledger_restore(ledger, entry->pid);
	}
}
