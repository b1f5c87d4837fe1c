/* SPDX-License-Identifier: MIT */
/*
 * The record of every affinity mask that the agent has narrowed. It is in memory shared with the
 * guardian, and each entry is written before its mask is, so it is whole wherever the agent stops.
 *
 * A placed process is branded: its soft RLIMIT_LOCKS, which Linux has ignored since 2.4.25, is set
 * to a huge number that names its record. Whatever inherits the mask inherits that too, so a
 * descendant is known even after its parents have ended, and a reused process number is not taken
 * for one. The brand comes off when the mask is restored.
 */
#ifndef CORELEND_AGENT_LEDGER_H
#define CORELEND_AGENT_LEDGER_H

#include <corelend/channel.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/types.h>

/* Processes placed at once, in all and for one user, and the threads of each. */
#define LEDGER_RECORDS 256
#define LEDGER_RECORDS_PER_USER 64
#define LEDGER_THREADS 2048

/**
 * struct ledger_entry - one thread
 * @own: the mask that is not corelend's doing; all ones for one that follows its cpuset
 * @applied: the mask that corelend left it with, or @own while there is nothing to restore
 * @previous: what @applied was before, which a task that was being born just then inherited
 * @moved_ns: when that changed
 * @strange: a mask that it was found with, and that stems from neither @own nor @applied. Either
 *           someone else has set it, or its cpuset is changing. The thread is left alone meanwhile
 * @strange_ns: since when it has had that, or 0
 * @applied_survey: the survey after which @applied was given
 * @previous_survey: the same of @previous
 * @newcomer_survey: the survey that found it, while it is only a guess which narrowed mask it was
 *                   born with, if any; otherwise 0
 */
struct ledger_entry {
	struct corelend_cpus own, applied, previous, strange;
	uint64_t moved_ns, strange_ns;
	uint64_t applied_survey, previous_survey, newcomer_survey;
};

/**
 * struct ledger_record - one process
 * @pid: it, or 0 in a free record
 * @uid: whose ration it draws on
 * @brand: see above
 * @limit: what its soft limit was before
 * @retired_ns: when it ceased to be placed, or 0; children may be under way for a while yet
 * @kept: it is a client, so what is known of its masks is kept while there is room
 * @surveys: how often its threads have been listed
 * @cpuset: the CPUs that it could have, when last read
 * @changed_ns: when they were last found to have changed, or 0
 * @worker_count: how many @workers
 * @workers: children that are pinned on purpose, and perhaps to a CPU that a thread has too
 * @count: no entry from this one on is taken
 * @tids: by entry, the thread or 0
 * @entries: see above
 */
struct ledger_record {
	pid_t pid;
	uid_t uid;
	rlim_t brand, limit;
	uint64_t retired_ns;
	bool kept;
	uint64_t surveys;
	struct corelend_cpus cpuset;
	uint64_t changed_ns;
	unsigned int worker_count;
	pid_t workers[CORELEND_SLOTS];
	unsigned int count;
	pid_t tids[LEDGER_THREADS];
	struct ledger_entry entries[LEDGER_THREADS];
};

/**
 * struct ledger - all of it
 * @heartbeat_ns: when the agent last ran
 * @file: the agent's descriptor for it, or -1 if it is anonymous memory
 * @local: masks are narrowed by the system call, so Linux remembers them
 * @newest_pids: the last process number given out, as of the last two sweeps, the older first
 * @used: no record from this one on is taken
 * @records: see above
 */
struct ledger {
	uint64_t heartbeat_ns;
	int file;
	bool local;
	pid_t newest_pids[2];
	unsigned int used;
	struct ledger_record records[LEDGER_RECORDS];
};

/* In a new file, or with NULL in memory alone. Returns NULL with errno set. */
struct ledger *ledger_create(const char *path);
void ledger_destroy(struct ledger *ledger);

/* Removes its file, unless the next agent's has taken its place. */
void ledger_unlink(const struct ledger *ledger, const char *path);

/* Restores from the file, unless a process still has it in use, and removes it. */
void ledger_recover(const char *path);

/* Notes that the agent is alive, and frees the records that have been retired for long enough. */
void ledger_tend(struct ledger *ledger, uint64_t now_ns);

struct ledger_record *ledger_find(struct ledger *ledger, pid_t pid);

/* Finds the record, or makes one that is retired. Returns NULL with errno set; EDQUOT if full. */
struct ledger_record *ledger_enter(struct ledger *ledger, pid_t pid, uid_t uid);

/* As ledger_enter(), and brands the process. */
struct ledger_record *ledger_open(struct ledger *ledger, pid_t pid, uid_t uid);

/* With a @tid of 0, finds a free entry. */
struct ledger_entry *ledger_entry(struct ledger_record *record, pid_t tid);

/* Replaces the thread's entry, or adds one. False when full. */
bool ledger_write(struct ledger *ledger, struct ledger_record *record, pid_t tid,
		  const struct ledger_entry *entry);

/*
 * Reads the @mask of a thread of the process, or of a descendant, that is in @cpuset. Returns 1 with
 * the @entry that accounts for it, which for a newcomer is inherited; 0 if it is strange; or -ESRCH.
 */
int ledger_identify(const struct ledger *ledger, struct ledger_record *record, pid_t tid,
		    const struct corelend_cpus *cpuset, struct corelend_cpus *mask,
		    struct ledger_entry *entry);

/* These go on past a thread that fails. The first does nothing to a process that has no brand. */
void ledger_restore(struct ledger *ledger, pid_t pid);
void ledger_restore_newborn(struct ledger *ledger);
void ledger_restore_all(struct ledger *ledger);

/* As the last, but placed processes keep their brands: the agent may resume in mid-move. */
void ledger_restore_during_stall(struct ledger *ledger);

#endif
