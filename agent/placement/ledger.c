// SPDX-License-Identifier: MIT
#include "agent/placement/ledger.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <wchar.h>

#include "agent/cgroup.h"
#include "agent/cpus.h"
#include "agent/process.h"
#include "agent/units.h"

/* From a task's inheriting a mask to the next sweep's seeing it, on a loaded machine. */
#define LONGEST_BIRTH SECOND

/* A brand is this, 32 random bits and, lowest, the record's index. */
#define BRAND_BASE (1ULL << 62)

/* When more numbers than this have been given out, listing /proc is quicker than trying each. */
#define LONGEST_RANGE 4096

/* A task that is not yet restored may make another behind a sweep. This many are the most. */
#define MOST_SWEEPS 4

static struct ledger *map_ledger(int file)
{
	void *ledger = mmap(NULL, sizeof(struct ledger), PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_NORESERVE | (file < 0 ? MAP_ANONYMOUS : 0), file, 0);

	return ledger == MAP_FAILED ? NULL : ledger;
}

/* Touching a hole in a file system that is full would kill the agent. */
static bool reserve(const struct ledger *ledger, const void *start, size_t size)
{
	return ledger->file < 0 ||
	       !fallocate(ledger->file, 0, (const char *)start - (const char *)ledger, size);
}

struct ledger *ledger_create(const char *path)
{
	struct ledger *ledger = NULL;
	int file = -1, error;

	if (path) {
		ledger_recover(path);
		file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	}
	/* The lock lasts for as long as the agent or its guardian maps the file. */
	if (!path ||
	    (file >= 0 && !flock(file, LOCK_EX | LOCK_NB) && !ftruncate(file, sizeof(*ledger)) &&
	     !fallocate(file, 0, 0, offsetof(struct ledger, records))))
		ledger = map_ledger(file);
	error = errno;
	if (ledger)
		ledger->file = file;
	else if (file >= 0)
		close(file);
	errno = error;
	return ledger;
}

void ledger_destroy(struct ledger *ledger)
{
	if (ledger->file >= 0)
		close(ledger->file);
	munmap(ledger, sizeof(*ledger));
}

void ledger_recover(const char *path)
{
	int file = open(path, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
	struct ledger *ledger = NULL;
	struct stat status;

	if (file < 0)
		return;
	if (!flock(file, LOCK_EX | LOCK_NB) && !fstat(file, &status) &&
	    status.st_uid == geteuid() && status.st_size == sizeof(*ledger))
		ledger = map_ledger(file);
	if (ledger) {
		ledger_restore_all(ledger);
		munmap(ledger, sizeof(*ledger));
	}
	unlink(path);
	close(file);
}

void ledger_tend(struct ledger *ledger, uint64_t now_ns)
{
	bool swept = false;

	__atomic_store_n(&ledger->heartbeat_ns, now_ns, __ATOMIC_RELAXED);
	for (struct ledger_record *record = ledger->records;
	     record < ledger->records + ledger->used; record++) {
		if (!record->pid || !record->retired_ns)
			continue;
		if (!swept)
			ledger_restore_newborn(ledger);
		swept = true;
		if (advance(record->retired_ns, now_ns) > LONGEST_BIRTH)
			record->pid = 0;
	}
	while (ledger->used && !ledger->records[ledger->used - 1].pid)
		ledger->used--;
}

struct ledger_record *ledger_find(struct ledger *ledger, pid_t pid)
{
	for (unsigned int index = 0; index < ledger->used; index++)
		if (ledger->records[index].pid == pid)
			return &ledger->records[index];
	return NULL;
}

static struct ledger_record *add_record(struct ledger *ledger, pid_t pid, uid_t uid)
{
	struct ledger_record *record = ledger_find(ledger, 0) ?: &ledger->records[ledger->used];
	unsigned int index = record - ledger->records, same_user = 0;

	for (unsigned int other = 0; other < ledger->used; other++)
		same_user += ledger->records[other].pid && ledger->records[other].uid == uid;
	errno = EDQUOT;
	if (index == LEDGER_RECORDS || same_user >= LEDGER_RECORDS_PER_USER ||
	    !reserve(ledger, record, offsetof(struct ledger_record, entries)))
		return NULL;
	if (!ledger->used)
		ledger->newest_pids[0] = ledger->newest_pids[1] = process_newest();
	record->uid = uid;
	record->brand = BRAND_BASE + (rlim_t)arc4random() * LEDGER_RECORDS + index;
	record->count = record->worker_count = 0;
	record->pid = pid;
	ledger->used += index == ledger->used;
	return record;
}

struct ledger_record *ledger_open(struct ledger *ledger, pid_t pid, uid_t uid)
{
	struct ledger_record *record = ledger_find(ledger, pid) ?: add_record(ledger, pid, uid);
	struct rlimit limit;

	if (!record)
		return NULL;
	/* Should this fail, the record is freed in time. */
	record->retired_ns = monotonic_ns();
	/* The guardian takes a silence for a stall only if it has seen the agent alive before it. */
	__atomic_store_n(&ledger->heartbeat_ns, record->retired_ns, __ATOMIC_RELAXED);
	if (prlimit(pid, RLIMIT_LOCKS, NULL, &limit))
		return NULL;
	if (limit.rlim_cur != record->brand) {
		record->limit = limit.rlim_cur;
		limit.rlim_cur = record->brand;
		if (prlimit(pid, RLIMIT_LOCKS, &limit, NULL))
			return NULL;
	}
	record->retired_ns = 0;
	return record;
}

struct ledger_entry *ledger_entry(struct ledger_record *record, pid_t tid)
{
	/* A pid_t is a wchar_t in size, and this look is made for every thread. */
	const wchar_t *found = wmemchr((const wchar_t *)record->tids, tid, record->count);

	return found ? &record->entries[(const pid_t *)found - record->tids] : NULL;
}

bool ledger_write(struct ledger *ledger, struct ledger_record *record, pid_t tid,
		  const struct ledger_entry *entry)
{
	struct ledger_entry *place = ledger_entry(record, tid) ?: ledger_entry(record, 0);
	size_t index = place ? (size_t)(place - record->entries) : record->count;

	if (index == LEDGER_THREADS ||
	    (!place && !reserve(ledger, &record->entries[index], sizeof(*entry))))
		return false;
	/* The guardian reads once the agent has stopped, so only the compiler could reorder these. */
	record->tids[index] = 0;
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	record->entries[index] = *entry;
	record->count += index == record->count;
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	record->tids[index] = tid;
	return true;
}

/* Hotplug and cpuset edits cut a mask down, and give a thread that has none left the whole set. */
static bool stems_from(const struct ledger_record *record, const struct corelend_cpus *current,
		       const struct corelend_cpus *applied)
{
	struct corelend_cpus left = cpus_intersection(applied, &record->cpuset);

	return cpus_equal(current, applied) || cpus_equal(current, &left) ||
	       (cpus_equal(current, &record->cpuset) && !cpus_overlap(applied, &record->cpuset));
}

static bool may_bequeath(const struct ledger *ledger, const struct ledger_record *record,
			 const struct ledger_entry *entry, const struct corelend_cpus *mask)
{
	/* By the agent's last round, since the guardian may come long after it. */
	return (!cpus_equal(&entry->applied, &entry->own) &&
		stems_from(record, mask, &entry->applied)) ||
	       (cpus_equal(mask, &entry->previous) &&
		advance(entry->moved_ns, ledger->heartbeat_ns) < LONGEST_BIRTH);
}

struct corelend_cpus ledger_own_mask(const struct ledger *ledger, struct ledger_record *record,
				     pid_t tid, const struct corelend_cpus *current)
{
	const struct ledger_entry *entry = ledger_entry(record, tid);
	struct corelend_cpus own = *current;

	if (entry && stems_from(record, current, &entry->applied))
		return entry->own;
	/* Since Linux 6.2 a mask that is set sticks when the cpuset later grows, unless it is all ones. */
	if (cpus_equal(current, &record->cpuset)) {
		memset(&own, 0xff, sizeof(own));
		return own;
	}
	/* A task that was born since has the mask of the thread that made it. */
	for (unsigned int index = 0; !entry && index < record->count; index++)
		if (may_bequeath(ledger, record, &record->entries[index], current))
			return record->entries[index].own;
	return own;
}

static struct ledger_record *find_by_brand(struct ledger *ledger, pid_t pid, struct rlimit *limit)
{
	struct ledger_record *record;

	if (!ledger->used || prlimit(pid, RLIMIT_LOCKS, NULL, limit) ||
	    limit->rlim_cur % LEDGER_RECORDS >= ledger->used)
		return NULL;
	record = &ledger->records[limit->rlim_cur % LEDGER_RECORDS];
	return record->pid && record->brand == limit->rlim_cur ? record : NULL;
}

static bool restore_threads(struct ledger *ledger, struct ledger_record *record, pid_t pid)
{
	struct pid_list threads = process_threads(pid);
	bool moved = false;

	for (size_t index = 0; index < threads.count; index++) {
		pid_t tid = threads.pids[index];
		struct corelend_cpus current, own, usable;
		const struct ledger_entry *entry = ledger_entry(record, tid);

		if (cpus_get_affinity(tid, &current))
			continue;
		own = ledger_own_mask(ledger, record, tid, &current);
		usable = cpus_intersection(&own, &record->cpuset);
		if (!cpus_equal(&usable, &current))
			moved |= !cpus_set_affinity(tid, &own);
		else if (entry && !cpus_equal(&entry->applied, &own))
			/* It has all that it can for now, but the narrow mask would return later. */
			cpus_set_affinity(tid, &own);
	}
	free(threads.pids);
	return moved;
}

static void restore_process(struct ledger *ledger, struct ledger_record *record, pid_t pid,
			    struct rlimit limit)
{
	if (pid == record->pid)
		cgroup_cpus(pid, &record->cpuset);
	for (int sweep = 0; sweep < MOST_SWEEPS && restore_threads(ledger, record, pid); sweep++)
		;
	limit.rlim_cur = record->limit;
	prlimit(pid, RLIMIT_LOCKS, &limit, NULL);
}

void ledger_restore(struct ledger *ledger, pid_t pid)
{
	struct rlimit limit;
	struct ledger_record *record = find_by_brand(ledger, pid, &limit);

	if (record)
		restore_process(ledger, record, pid, limit);
}

/* Returns whether @pid, which may be a thread's number, had something to restore. */
static bool restore_descendant(struct ledger *ledger, pid_t pid)
{
	struct rlimit limit;
	struct ledger_record *record = find_by_brand(ledger, pid, &limit);

	if (!record || !tgkill(record->pid, pid, 0) || errno == EPERM ||
	    pid_list_has(&(struct pid_list){ record->workers, record->worker_count }, pid))
		return false;
	restore_process(ledger, record, pid, limit);
	return true;
}

static bool sweep_everything(struct ledger *ledger)
{
	struct pid_list processes = process_list();
	bool found = false;

	for (size_t index = 0; index < processes.count; index++)
		found |= restore_descendant(ledger, processes.pids[index]);
	free(processes.pids);
	return found;
}

void ledger_restore_newborn(struct ledger *ledger)
{
	/* From the sweep before last, since a number is given out before its task can be found. */
	pid_t oldest = ledger->newest_pids[0], newest = process_newest();

	ledger->newest_pids[0] = ledger->newest_pids[1];
	ledger->newest_pids[1] = newest;
	if (!oldest || newest < oldest || newest - oldest > LONGEST_RANGE)
		sweep_everything(ledger);
	else
		for (pid_t pid = oldest + 1; pid <= newest; pid++)
			restore_descendant(ledger, pid);
}

void ledger_restore_all(struct ledger *ledger)
{
	for (unsigned int index = 0; index < ledger->used; index++)
		if (ledger->records[index].pid)
			ledger_restore(ledger, ledger->records[index].pid);
	for (int sweep = 0; ledger->used && sweep < MOST_SWEEPS && sweep_everything(ledger);
	     sweep++)
		;
}
