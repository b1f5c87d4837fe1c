/* SPDX-License-Identifier: MIT */
/*
 * The record of every affinity mask that the agent has narrowed. It is in memory shared with the
 * watchdog, and each entry is written before its mask is, so it is whole wherever the agent stops.
 *
 * A placed process is tagged: its soft RLIMIT_LOCKS, which Linux has ignored since 2.4.25, is set
 * to a huge number that names its record. Whatever inherits the mask inherits that too, so a
 * descendant is known even after its parents have ended, and a reused process number is not taken
 * for one. The tag comes off when the mask is restored.
 */
#ifndef CORELEND_COMMON_AFFINITY_JOURNAL_H
#define CORELEND_COMMON_AFFINITY_JOURNAL_H

#include <corelend/channel.h>
#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/types.h>

/* Processes placed at once, in all and for one user, and the threads of each. */
#define JOURNAL_RECORDS 256
#define JOURNAL_RECORDS_PER_USER 64
#define JOURNAL_THREADS 2048

/**
 * struct journal_entry - one thread
 * @own: the mask that is not corelend's doing; all ones for one that follows its cpuset
 * @applied: the mask that corelend left it with, or @own while there is nothing to restore
 * @previous: what @applied was before, which a task that was being born just then inherited
 * @moved_ns: when that changed
 * @strange: a mask that it was found with, and that stems from neither @own nor @applied. Either
 *           someone else has set it, or its cpuset is changing. The thread is left alone meanwhile
 * @strange_ns: since when it has had that, or 0
 * @applied_scan: the scan after which @applied was given
 * @previous_scan: the same of @previous
 * @newcomer_scan: the scan that found it, while it is only a guess which narrowed mask it was
 *                   born with, if any; otherwise 0
 */
struct journal_entry {
	struct corelend_cpus own, applied, previous, strange;
	uint64_t moved_ns, strange_ns;
	uint64_t applied_scan, previous_scan, newcomer_scan;
};

/**
 * struct journal_record - one process
 * @pid: it, or 0 in a free record
 * @uid: whose limits it counts against
 * @tag: see above
 * @limit: what its soft limit was before
 * @retired_ns: when it ceased to be placed, or 0; children may be under way for a while yet
 * @kept: it is a client, so what is known of its masks is kept while there is room
 * @scans: how often its threads have been listed
 * @cpuset: the CPUs that it could have, when last read
 * @changed_ns: when they were last found to have changed, or 0
 * @worker_count: how many @workers
 * @workers: children that are pinned on purpose, and perhaps to a CPU that a thread has too
 * @count: no entry from this one on is taken
 * @tids: by entry, the thread or 0
 * @entries: see above
 */
struct journal_record {
	pid_t pid;
	uid_t uid;
	rlim_t tag, limit;
	uint64_t retired_ns;
	bool kept;
	uint64_t scans;
	struct corelend_cpus cpuset;
	uint64_t changed_ns;
	unsigned int worker_count;
	pid_t workers[CORELEND_SLOTS];
	unsigned int count;
	pid_t tids[JOURNAL_THREADS];
	struct journal_entry entries[JOURNAL_THREADS];
};

/**
 * struct journal - all of it
 * @heartbeat_ns: when the agent last ran
 * @file: the agent's descriptor for it, or -1 if it is anonymous memory
 * @local: masks are narrowed by the system call, so Linux remembers them
 * @newest_pids: the last process number given out, as of the last two sweeps, the older first
 * @used: no record from this one on is taken
 * @records: see above
 */
struct journal {
	uint64_t heartbeat_ns;
	int file;
	bool local;
	pid_t newest_pids[2];
	unsigned int used;
	struct journal_record records[JOURNAL_RECORDS];
};

/* The file of the local agent that listens at @socket_path. Returns @path. */
const char *journal_path(const char *socket_path, char path[PATH_MAX]);

/* In a new file, or with NULL in memory alone. Returns NULL with errno set. */
struct journal *journal_create(const char *path);
void journal_destroy(struct journal *journal);

/* Removes its file, unless the next agent's has taken its place. */
void journal_unlink(const struct journal *journal, const char *path);

/*
 * Restores the masks that the agent at @socket_path left narrowed, if its watchdog was killed with
 * it, and removes its file. Does not restore from a file that a process still uses.
 */
void journal_recover(const char *socket_path);

/* Notes that the agent is alive, and frees the records that have been retired for long enough. */
void journal_heartbeat(struct journal *journal, uint64_t now_ns);

struct journal_record *journal_find(struct journal *journal, pid_t pid);

/* Finds the record, or makes one that is retired. Returns NULL with errno set; EDQUOT if full. */
struct journal_record *journal_enter(struct journal *journal, pid_t pid, uid_t uid);

/* As journal_enter(), and tags the process. */
struct journal_record *journal_open(struct journal *journal, pid_t pid, uid_t uid);

/* With a @tid of 0, finds a free entry. */
struct journal_entry *journal_entry(struct journal_record *record, pid_t tid);

/* Replaces the thread's entry, or adds one. False when full. */
bool journal_write(struct journal *journal, struct journal_record *record, pid_t tid,
		   const struct journal_entry *entry);

/*
 * Reads the @mask of a thread of the process, or of a descendant, that is in @cpuset. Returns 1
 * with the @entry that accounts for it, which for a newcomer is inherited; 0 if it is strange; or
 * -ESRCH.
 */
int journal_identify(const struct journal *journal, struct journal_record *record, pid_t tid,
		     const struct corelend_cpus *cpuset, struct corelend_cpus *mask,
		     struct journal_entry *entry);

/* These go on past a thread that fails. The first does nothing to a process that has no tag. */
void journal_restore(struct journal *journal, pid_t pid);
void journal_restore_newborn(struct journal *journal);
void journal_restore_all(struct journal *journal);

/* As the last, but placed processes keep their tags: the agent may resume in mid-move. */
void journal_restore_during_stall(struct journal *journal);

#endif
