/* SPDX-License-Identifier: MIT */
/*
 * The record of every affinity mask that the agent has narrowed. It is in memory shared with the
 * guardian, and each entry is written before its mask is, so it is whole wherever the agent stops.
 */
#ifndef CORELEND_AGENT_LEDGER_H
#define CORELEND_AGENT_LEDGER_H

#include <corelend/decision.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "agent/process.h"

/* Threads placed at once, over all clients. Further ones stay where they are. */
#define LEDGER_CAPACITY 65536

/**
 * struct ledger_entry - one thread
 * @pid: its process, or 0 in a free entry
 * @tid: the thread
 * @start_ticks: when the process started, in case its number is reused
 * @own: the mask that is not corelend's doing
 * @applied: the mask that corelend left it with. A thread found with another was moved by someone
 *           else, and that is its own mask from then on
 * @previous: what @applied was before, which a task that was being born just then inherited
 * @moved_ns: when that changed
 */
struct ledger_entry {
	pid_t pid;
	pid_t tid;
	uint64_t start_ticks;
	struct corelend_cpus own;
	struct corelend_cpus applied;
	struct corelend_cpus previous;
	uint64_t moved_ns;
};

struct ledger {
	uint64_t heartbeat_ns; /* when the agent last ran */
	size_t used; /* no entry from this one on is taken */
	struct ledger_entry entries[LEDGER_CAPACITY];
};

struct ledger *ledger_create(void);
void ledger_destroy(struct ledger *ledger);

struct ledger_entry *ledger_find(struct ledger *ledger, pid_t pid, pid_t tid);

/* Returns the entry, a copy of @entry that replaces the thread's earlier one; NULL when full. */
struct ledger_entry *ledger_write(struct ledger *ledger, const struct ledger_entry *entry);
void ledger_erase(struct ledger *ledger, struct ledger_entry *entry);

/* What @current, the mask of thread @tid of @pid or of a descendant, would be without corelend. */
struct corelend_cpus ledger_own_mask(struct ledger *ledger, pid_t pid, pid_t tid,
				     const struct corelend_cpus *current);

/* Gives a thread the mask @own. Returns 0 or a negative errno. */
int widen_thread(pid_t tid, const struct corelend_cpus *own);

/* These leave the entries as they are, and go on past a thread that fails. */
void ledger_restore_descendants(struct ledger *ledger, pid_t pid, const struct pid_list *spared);
void ledger_restore_inherited(struct ledger *ledger, pid_t pid);
void ledger_restore(struct ledger *ledger, pid_t pid);
void ledger_restore_all(struct ledger *ledger);

#endif
