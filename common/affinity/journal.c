// SPDX-License-Identifier: MIT
#include "common/affinity/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <wchar.h>

#include "common/affinity/mask.h"
#include "common/cgroup.h"
#include "common/process.h"
#include "common/units.h"
#include "common/clock.h"

/* From a task's inheriting a mask to the next sweep's seeing it, on a loaded machine. */
#define LONGEST_BIRTH SECOND

/* When a process that was never placed counts as having retired. */
#define LONG_AGO 1

/* A tag is this, 32 random bits and, lowest, the record's index. */
#define TAG_BASE (1ULL << 62)

/* When more numbers than this have been given out, listing /proc is quicker than trying each. */
#define LONGEST_RANGE 4096

/* A task that is not yet restored may make another behind a sweep. This many are the most. */
#define MOST_SWEEPS 4

/* The waits for a change of cpuset to reach a thread. All must fit in the lease's 100 ms. */
#define PAUSE (5 * MILLISECOND)
#define MOST_PAUSES 2

static struct journal *map_journal(int file)
{
	void *journal = mmap(NULL, sizeof(struct journal), PROT_READ | PROT_WRITE,
			     MAP_SHARED | MAP_NORESERVE | (file < 0 ? MAP_ANONYMOUS : 0), file, 0);

	return journal == MAP_FAILED ? NULL : journal;
}

/* Touching a hole in a file system that is full would kill the agent. */
static bool reserve(const struct journal *journal, const void *start, size_t size)
{
	return journal->file < 0 ||
	       !fallocate(journal->file, 0, (const char *)start - (const char *)journal, size);
}

static void recover_file(const char *path)
{
	int file = open(path, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
	struct journal *journal;
	struct stat status;

	if (file < 0)
		return;
	if (!flock(file, LOCK_EX | LOCK_NB) && !fstat(file, &status) &&
	    status.st_uid == geteuid() && status.st_size == sizeof(*journal)) {
		journal = map_journal(file);
		/* It stays for a process whose limits let it map that much. */
		if (!journal) {
			close(file);
			return;
		}
		journal_restore_all(journal);
		munmap(journal, sizeof(*journal));
	}
	unlink(path);
	close(file);
}

static int create_file(const char *path)
{
	struct rlimit limit;
	int file, error;

	recover_file(path);
	/* Passing this limit would kill the agent. */
	errno = EFBIG;
	if (getrlimit(RLIMIT_FSIZE, &limit) || limit.rlim_cur < sizeof(struct journal))
		return -1;
	file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	/* The lock lasts for as long as the agent or its watchdog maps the file. */
	if (file < 0 ||
	    (!flock(file, LOCK_EX | LOCK_NB) && !ftruncate(file, sizeof(struct journal)) &&
	     !fallocate(file, 0, 0, offsetof(struct journal, records))))
		return file;
	error = errno;
	unlink(path);
	close(file);
	errno = error;
	return -1;
}

struct journal *journal_create(const char *path)
{
	int file = path ? create_file(path) : -1;
	struct journal *journal = path && file < 0 ? NULL : map_journal(file);

	if (journal)
		journal->file = file;
	else if (file >= 0)
		close(file);
	return journal;
}

void journal_unlink(const struct journal *journal, const char *path)
{
	struct stat status;

	if (!fstat(journal->file, &status) && status.st_nlink)
		unlink(path);
}

void journal_destroy(struct journal *journal)
{
	if (journal->file >= 0)
		close(journal->file);
	munmap(journal, sizeof(*journal));
}

const char *journal_path(const char *socket_path, char path[PATH_MAX])
{
	snprintf(path, PATH_MAX, "%s.ledger", socket_path);
	return path;
}

void journal_recover(const char *socket_path)
{
	char path[PATH_MAX];

	recover_file(journal_path(socket_path, path));
}

static bool is_dormant(const struct journal_record *record, uint64_t now_ns)
{
	return record->retired_ns && saturating_delta(record->retired_ns, now_ns) > LONGEST_BIRTH;
}

void journal_heartbeat(struct journal *journal, uint64_t now_ns)
{
	bool births = false;

	for (struct journal_record *record = journal->records;
	     record < journal->records + journal->used; record++)
		births |= record->pid && record->retired_ns &&
			  !is_dormant(record, journal->heartbeat_ns);
	if (births)
		journal_restore_newborn(journal);
	__atomic_store_n(&journal->heartbeat_ns, now_ns, __ATOMIC_RELAXED);
	for (struct journal_record *record = journal->records;
	     record < journal->records + journal->used; record++)
		if (!record->kept && is_dormant(record, now_ns))
			record->pid = 0;
	while (journal->used && !journal->records[journal->used - 1].pid)
		journal->used--;
}

struct journal_record *journal_find(struct journal *journal, pid_t pid)
{
	for (unsigned int index = 0; index < journal->used; index++)
		if (journal->records[index].pid == pid)
			return &journal->records[index];
	return NULL;
}

static bool is_within_user_limit(const struct journal *journal, uid_t uid)
{
	uint64_t now_ns = monotonic_ns();
	unsigned int count = 0;

	for (const struct journal_record *record = journal->records;
	     record < journal->records + journal->used; record++)
		count += record->pid && record->uid == uid && !is_dormant(record, now_ns);
	return count < JOURNAL_RECORDS_PER_USER;
}

/* A free record or else, which costs its client only what was known of it, a dormant one. */
static struct journal_record *find_free_record(struct journal *journal)
{
	struct journal_record *record = journal_find(journal, 0);
	uint64_t now_ns = monotonic_ns();

	if (record || journal->used < JOURNAL_RECORDS)
		return record ?: &journal->records[journal->used];
	for (record = journal->records; record < journal->records + JOURNAL_RECORDS; record++)
		if (is_dormant(record, now_ns))
			return record;
	return NULL;
}

struct journal_record *journal_enter(struct journal *journal, pid_t pid, uid_t uid)
{
	struct journal_record *record = journal_find(journal, pid);
	unsigned int index;

	if (record)
		return record;
	record = find_free_record(journal);
	errno = EDQUOT;
	if (!record || !reserve(journal, record, offsetof(struct journal_record, entries)))
		return NULL;
	index = record - journal->records;
	if (!journal->used)
		journal->newest_pids[0] = journal->newest_pids[1] = process_newest();
	record->uid = uid;
	record->tag = TAG_BASE + (rlim_t)arc4random() * JOURNAL_RECORDS + index;
	record->count = record->worker_count = 0;
	record->retired_ns = LONG_AGO;
	record->kept = false;
	record->changed_ns = 0;
	record->pid = pid;
	journal->used += index == journal->used;
	return record;
}

struct journal_record *journal_open(struct journal *journal, pid_t pid, uid_t uid)
{
	struct journal_record *record = journal_enter(journal, pid, uid);
	struct rlimit limit;

	if (!record)
		return NULL;
	if (is_dormant(record, monotonic_ns()) && !is_within_user_limit(journal, uid)) {
		errno = EDQUOT;
		return NULL;
	}
	/* Should this fail, the record stays retired. */
	record->retired_ns = monotonic_ns();
	/*
	 * The watchdog takes a silence for a stall only if it has seen the agent alive before it.
	 */
	__atomic_store_n(&journal->heartbeat_ns, record->retired_ns, __ATOMIC_RELAXED);
	if (prlimit(pid, RLIMIT_LOCKS, NULL, &limit))
		return NULL;
	if (limit.rlim_cur != record->tag) {
		record->limit = limit.rlim_cur;
		limit.rlim_cur = record->tag;
		if (prlimit(pid, RLIMIT_LOCKS, &limit, NULL))
			return NULL;
	}
	record->retired_ns = 0;
	return record;
}

struct journal_entry *journal_entry(struct journal_record *record, pid_t tid)
{
	/* A pid_t is a wchar_t in size, and this look is made for every thread. */
	const wchar_t *found = wmemchr((const wchar_t *)record->tids, tid, record->count);

	return found ? &record->entries[(const pid_t *)found - record->tids] : NULL;
}

bool journal_write(struct journal *journal, struct journal_record *record, pid_t tid,
		   const struct journal_entry *entry)
{
	struct journal_entry *place = journal_entry(record, tid) ?: journal_entry(record, 0);
	size_t index = place ? (size_t)(place - record->entries) : record->count;

	if (index == JOURNAL_THREADS ||
	    (!place && !reserve(journal, &record->entries[index], sizeof(*entry))))
		return false;
	/*
	 * The watchdog reads once the agent has stopped, so only the compiler could reorder these.
	 */
	record->tids[index] = 0;
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	record->entries[index] = *entry;
	record->count += index == record->count;
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	record->tids[index] = tid;
	return true;
}

/*
 * Whether @mask stems from one that @parent had been given before that @scan. Sets @inherited if
 * so.
 */
static bool inherit(const struct journal *journal, const struct journal_entry *parent,
		    uint64_t scan, const struct corelend_cpus *cpuset,
		    const struct corelend_cpus *mask, struct journal_entry *inherited)
{
	bool present = parent->applied_scan < scan && !cpus_equal(&parent->applied, &parent->own) &&
		       mask_stems_from(mask, &parent->applied, cpuset);
	/* By the agent's last round, since the watchdog may come long after it. */
	bool previous = !present && parent->moved_ns && parent->previous_scan < scan &&
			saturating_delta(parent->moved_ns, journal->heartbeat_ns) < LONGEST_BIRTH &&
			mask_stems_from(mask, &parent->previous, cpuset);

	if (!present && !previous)
		return false;
	*inherited = (struct journal_entry){
		.own = parent->own,
		.applied = present ? parent->applied : parent->previous,
		.applied_scan = present ? parent->applied_scan : parent->previous_scan,
	};
	inherited->newcomer_scan = cpus_equal(&inherited->applied, &inherited->own) ? 0 : scan;
	return true;
}

static bool account_for(const struct journal *journal, struct journal_record *record, pid_t tid,
			const struct corelend_cpus *cpuset, const struct corelend_cpus *mask,
			struct journal_entry *entry)
{
	const struct journal_entry *known = journal_entry(record, tid);
	const struct journal_entry *end = record->entries + record->count;
	uint64_t scan = known ? known->newcomer_scan : record->scans + 1;

	if (known && !scan) {
		*entry = *known;
		return mask_stems_from(mask, &known->applied, cpuset) ||
		       mask_stems_from(mask, &known->own, cpuset);
	}
	/* A task that was born since has the mask of the thread that made it. */
	for (known = record->entries; known < end; known++)
		if (inherit(journal, known, scan, cpuset, mask, entry))
			return true;
	for (known = record->entries; known < end; known++)
		if (mask_stems_from(mask, &known->own, cpuset)) {
			*entry = (struct journal_entry){ .own = known->own, .applied = known->own };
			return true;
		}
	*entry = (struct journal_entry){ .own = mask_of_everything, .applied = mask_of_everything };
	entry->newcomer_scan = mask_stems_from(mask, &mask_of_everything, cpuset) ? 0 : scan;
	return !entry->newcomer_scan;
}

int journal_identify(const struct journal *journal, struct journal_record *record, pid_t tid,
		     const struct corelend_cpus *cpuset, struct corelend_cpus *mask,
		     struct journal_entry *entry)
{
	if (cpus_get_affinity(tid, mask))
		return -ESRCH;
	if (account_for(journal, record, tid, cpuset, mask, entry))
		return 1;
	if (!mask_read_whole(tid, mask))
		return -ESRCH;
	return account_for(journal, record, tid, cpuset, mask, entry);
}

static int give_back(const struct journal *journal, pid_t tid, const struct corelend_cpus *mask,
		     const struct corelend_cpus *own, const struct corelend_cpus *cpuset)
{
	struct corelend_cpus with_cpuset = cpus_union(own, cpuset);

	if (cpus_overlap(own, cpuset))
		return cpus_set_affinity(tid, own);
	/*
	 * Linux refuses that mask for now, and is running the thread on the whole cpuset instead.
	 */
	if (!journal->local && mask_is_inside(mask, cpuset))
		return 0;
	return cpus_set_affinity(tid, &with_cpuset);
}

static struct journal_record *find_by_tag(struct journal *journal, pid_t pid, struct rlimit *limit)
{
	struct journal_record *record;

	if (!journal->used || prlimit(pid, RLIMIT_LOCKS, NULL, limit) ||
	    limit->rlim_cur % JOURNAL_RECORDS >= journal->used)
		return NULL;
	record = &journal->records[limit->rlim_cur % JOURNAL_RECORDS];
	return record->pid && record->tag == limit->rlim_cur ? record : NULL;
}

/* A change of the cpuset ends the module's narrowing, but brings back what the system call set. */
static bool may_return(const struct journal *journal, const struct journal_entry *entry)
{
	return journal->local || !mask_is_inside(&entry->applied, &entry->own);
}

/* Returns whether another sweep is called for, and sets @changing if one is after a pause. */
static bool restore_threads(struct journal *journal, struct journal_record *record, pid_t pid,
			    bool *changing)
{
	struct pid_list threads = process_threads(pid);
	struct corelend_cpus cpuset = record->cpuset;
	bool again = false;

	cgroup_cpus(pid, &cpuset);
	for (size_t index = 0; index < threads.count; index++) {
		pid_t tid = threads.pids[index];
		struct journal_entry entry;
		struct corelend_cpus mask;
		int known = journal_identify(journal, record, tid, &cpuset, &mask, &entry);

		if (known < 0 || (cpus_equal(&entry.applied, &entry.own) && !entry.newcomer_scan))
			continue;
		if (!known) {
			*changing |= may_return(journal, &entry);
			continue;
		}
		/* Even if it has all that it can for now: the narrow mask might return later. */
		again |= give_back(journal, tid, &mask, &entry.own, &cpuset) ||
			 !mask_stems_from(&mask, &entry.own, &cpuset);
	}
	free(threads.pids);
	return again;
}

/* Returns whether a change of cpuset may be under way, and bring back a narrow mask. */
static bool restore_masks(struct journal *journal, struct journal_record *record, pid_t pid)
{
	bool changing = false;

	for (int sweep = 0; sweep < MOST_SWEEPS && restore_threads(journal, record, pid, &changing);
	     sweep++)
		;
	return changing;
}

/* Of the processes of the records from @first to before @end. They share their pauses. */
static void restore_placed(struct journal *journal, struct journal_record *first,
			   struct journal_record *end)
{
	for (int pauses = 0;; pauses++) {
		bool changing = false;
		struct rlimit limit;

		for (struct journal_record *record = first; record < end; record++)
			if (record->pid && find_by_tag(journal, record->pid, &limit) == record)
				changing |= restore_masks(journal, record, record->pid);
		if (!changing || pauses == MOST_PAUSES)
			return;
		nanosleep(&(struct timespec){ .tv_nsec = PAUSE }, NULL);
	}
}

static void remove_tag(struct journal *journal, pid_t pid)
{
	struct rlimit limit;
	struct journal_record *record = find_by_tag(journal, pid, &limit);

	if (!record)
		return;
	limit.rlim_cur = record->limit;
	prlimit(pid, RLIMIT_LOCKS, &limit, NULL);
}

void journal_restore(struct journal *journal, pid_t pid)
{
	struct rlimit limit;
	struct journal_record *record = find_by_tag(journal, pid, &limit);

	if (!record)
		return;
	/* A descendant's strange mask is too often its own choice to pause for each. */
	if (record->pid == pid)
		restore_placed(journal, record, record + 1);
	else
		restore_masks(journal, record, pid);
	remove_tag(journal, pid);
}

/* Returns whether @pid, which may be a thread's number, had something to restore. */
static bool restore_descendant(struct journal *journal, pid_t pid)
{
	struct rlimit limit;
	struct journal_record *record = find_by_tag(journal, pid, &limit);

	if (!record || !tgkill(record->pid, pid, 0) || errno == EPERM ||
	    pid_list_has(&(struct pid_list){ record->workers, record->worker_count }, pid))
		return false;
	journal_restore(journal, pid);
	return true;
}

static bool sweep_everything(struct journal *journal)
{
	struct pid_list processes = process_list();
	bool found = false;

	for (size_t index = 0; index < processes.count; index++)
		found |= restore_descendant(journal, processes.pids[index]);
	free(processes.pids);
	return found;
}

void journal_restore_newborn(struct journal *journal)
{
	/* From the sweep before last, since a number is given out before its task can be found. */
	pid_t oldest = journal->newest_pids[0], newest = process_newest();

	journal->newest_pids[0] = journal->newest_pids[1];
	journal->newest_pids[1] = newest;
	if (!oldest || newest < oldest || newest - oldest > LONGEST_RANGE)
		sweep_everything(journal);
	else
		for (pid_t pid = oldest + 1; pid <= newest; pid++)
			restore_descendant(journal, pid);
}

static void restore_descendants(struct journal *journal)
{
	for (int sweep = 0; journal->used && sweep < MOST_SWEEPS && sweep_everything(journal);
	     sweep++)
		;
}

void journal_restore_all(struct journal *journal)
{
	struct rlimit limit;

	restore_placed(journal, journal->records, journal->records + journal->used);
	for (struct journal_record *record = journal->records;
	     record < journal->records + journal->used; record++)
		if (record->pid && find_by_tag(journal, record->pid, &limit) == record)
			remove_tag(journal, record->pid);
	restore_descendants(journal);
}

void journal_restore_during_stall(struct journal *journal)
{
	restore_placed(journal, journal->records, journal->records + journal->used);
	restore_descendants(journal);
}
