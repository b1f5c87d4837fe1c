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
#include "agent/placement/mask.h"
#include "agent/process.h"
#include "agent/units.h"

/* From a task's inheriting a mask to the next sweep's seeing it, on a loaded machine. */
#define LONGEST_BIRTH SECOND

/* When a process that was never placed counts as having retired. */
#define LONG_AGO 1

/* A brand is this, 32 random bits and, lowest, the record's index. */
#define BRAND_BASE (1ULL << 62)

/* When more numbers than this have been given out, listing /proc is quicker than trying each. */
#define LONGEST_RANGE 4096

/* A task that is not yet restored may make another behind a sweep. This many are the most. */
#define MOST_SWEEPS 4

/* The waits for a change of cpuset to reach a thread. All must fit in the lease's 100 ms. */
#define PAUSE (5 * MILLISECOND)
#define MOST_PAUSES 2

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

static int create_file(const char *path)
{
	struct rlimit limit;
	int file, error;

	ledger_recover(path);
	/* Passing this limit would kill the agent. */
	errno = EFBIG;
	if (getrlimit(RLIMIT_FSIZE, &limit) || limit.rlim_cur < sizeof(struct ledger))
		return -1;
	file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	/* The lock lasts for as long as the agent or its guardian maps the file. */
	if (file < 0 ||
	    (!flock(file, LOCK_EX | LOCK_NB) && !ftruncate(file, sizeof(struct ledger)) &&
	     !fallocate(file, 0, 0, offsetof(struct ledger, records))))
		return file;
	error = errno;
	unlink(path);
	close(file);
	errno = error;
	return -1;
}

struct ledger *ledger_create(const char *path)
{
	int file = path ? create_file(path) : -1;
	struct ledger *ledger = path && file < 0 ? NULL : map_ledger(file);

	if (ledger)
		ledger->file = file;
	else if (file >= 0)
		close(file);
	return ledger;
}

void ledger_unlink(const struct ledger *ledger, const char *path)
{
	struct stat status;

	if (!fstat(ledger->file, &status) && status.st_nlink)
		unlink(path);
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
	struct ledger *ledger;
	struct stat status;

	if (file < 0)
		return;
	if (!flock(file, LOCK_EX | LOCK_NB) && !fstat(file, &status) &&
	    status.st_uid == geteuid() && status.st_size == sizeof(*ledger)) {
		ledger = map_ledger(file);
		/* It stays for a process whose limits let it map that much. */
		if (!ledger) {
			close(file);
			return;
		}
		ledger_restore_all(ledger);
		munmap(ledger, sizeof(*ledger));
	}
	unlink(path);
	close(file);
}

static bool is_dormant(const struct ledger_record *record, uint64_t now_ns)
{
	return record->retired_ns && advance(record->retired_ns, now_ns) > LONGEST_BIRTH;
}

void ledger_tend(struct ledger *ledger, uint64_t now_ns)
{
	bool births = false;

	for (struct ledger_record *record = ledger->records;
	     record < ledger->records + ledger->used; record++)
		births |= record->pid && record->retired_ns &&
			  !is_dormant(record, ledger->heartbeat_ns);
	if (births)
		ledger_restore_newborn(ledger);
	__atomic_store_n(&ledger->heartbeat_ns, now_ns, __ATOMIC_RELAXED);
	for (struct ledger_record *record = ledger->records;
	     record < ledger->records + ledger->used; record++)
		if (!record->kept && is_dormant(record, now_ns))
			record->pid = 0;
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

static bool is_within_ration(const struct ledger *ledger, uid_t uid)
{
	uint64_t now_ns = monotonic_ns();
	unsigned int count = 0;

	for (const struct ledger_record *record = ledger->records;
	     record < ledger->records + ledger->used; record++)
		count += record->pid && record->uid == uid && !is_dormant(record, now_ns);
	return count < LEDGER_RECORDS_PER_USER;
}

/* A free record or else, which costs its client only what was known of it, a dormant one. */
static struct ledger_record *find_room(struct ledger *ledger)
{
	struct ledger_record *record = ledger_find(ledger, 0);
	uint64_t now_ns = monotonic_ns();

	if (record || ledger->used < LEDGER_RECORDS)
		return record ?: &ledger->records[ledger->used];
	for (record = ledger->records; record < ledger->records + LEDGER_RECORDS; record++)
		if (is_dormant(record, now_ns))
			return record;
	return NULL;
}

struct ledger_record *ledger_enter(struct ledger *ledger, pid_t pid, uid_t uid)
{
	struct ledger_record *record = ledger_find(ledger, pid);
	unsigned int index;

	if (record)
		return record;
	record = find_room(ledger);
	errno = EDQUOT;
	if (!record || !reserve(ledger, record, offsetof(struct ledger_record, entries)))
		return NULL;
	index = record - ledger->records;
	if (!ledger->used)
		ledger->newest_pids[0] = ledger->newest_pids[1] = process_newest();
	record->uid = uid;
	record->brand = BRAND_BASE + (rlim_t)arc4random() * LEDGER_RECORDS + index;
	record->count = record->worker_count = 0;
	record->retired_ns = LONG_AGO;
	record->kept = false;
	record->changed_ns = 0;
	record->pid = pid;
	ledger->used += index == ledger->used;
	return record;
}

struct ledger_record *ledger_open(struct ledger *ledger, pid_t pid, uid_t uid)
{
	struct ledger_record *record = ledger_enter(ledger, pid, uid);
	struct rlimit limit;

	if (!record)
		return NULL;
	if (is_dormant(record, monotonic_ns()) && !is_within_ration(ledger, uid)) {
		errno = EDQUOT;
		return NULL;
	}
	/* Should this fail, the record stays retired. */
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

/* Whether @mask stems from one that @parent had been given before that @survey. Sets @heir if so. */
static bool inherit(const struct ledger *ledger, const struct ledger_entry *parent, uint64_t survey,
		    const struct corelend_cpus *cpuset, const struct corelend_cpus *mask,
		    struct ledger_entry *heir)
{
	bool present = parent->applied_survey < survey &&
		       !cpus_equal(&parent->applied, &parent->own) &&
		       mask_stems_from(mask, &parent->applied, cpuset);
	/* By the agent's last round, since the guardian may come long after it. */
	bool previous = !present && parent->moved_ns && parent->previous_survey < survey &&
			advance(parent->moved_ns, ledger->heartbeat_ns) < LONGEST_BIRTH &&
			mask_stems_from(mask, &parent->previous, cpuset);

	if (!present && !previous)
		return false;
	*heir = (struct ledger_entry){
		.own = parent->own,
		.applied = present ? parent->applied : parent->previous,
		.applied_survey = present ? parent->applied_survey : parent->previous_survey,
	};
	heir->newcomer_survey = cpus_equal(&heir->applied, &heir->own) ? 0 : survey;
	return true;
}

static bool account_for(const struct ledger *ledger, struct ledger_record *record, pid_t tid,
			const struct corelend_cpus *cpuset, const struct corelend_cpus *mask,
			struct ledger_entry *entry)
{
	const struct ledger_entry *known = ledger_entry(record, tid);
	const struct ledger_entry *end = record->entries + record->count;
	uint64_t survey = known ? known->newcomer_survey : record->surveys + 1;

	if (known && !survey) {
		*entry = *known;
		return mask_stems_from(mask, &known->applied, cpuset) ||
		       mask_stems_from(mask, &known->own, cpuset);
	}
	/* A task that was born since has the mask of the thread that made it. */
	for (known = record->entries; known < end; known++)
		if (inherit(ledger, known, survey, cpuset, mask, entry))
			return true;
	for (known = record->entries; known < end; known++)
		if (mask_stems_from(mask, &known->own, cpuset)) {
			*entry = (struct ledger_entry){ .own = known->own, .applied = known->own };
			return true;
		}
	*entry = (struct ledger_entry){ .own = mask_of_everything, .applied = mask_of_everything };
	entry->newcomer_survey = mask_stems_from(mask, &mask_of_everything, cpuset) ? 0 : survey;
	return !entry->newcomer_survey;
}

int ledger_identify(const struct ledger *ledger, struct ledger_record *record, pid_t tid,
		    const struct corelend_cpus *cpuset, struct corelend_cpus *mask,
		    struct ledger_entry *entry)
{
	if (cpus_get_affinity(tid, mask))
		return -ESRCH;
	if (account_for(ledger, record, tid, cpuset, mask, entry))
		return 1;
	if (!mask_read_whole(tid, mask))
		return -ESRCH;
	return account_for(ledger, record, tid, cpuset, mask, entry);
}

static int give_back(const struct ledger *ledger, pid_t tid, const struct corelend_cpus *mask,
		     const struct corelend_cpus *own, const struct corelend_cpus *cpuset)
{
	struct corelend_cpus with_cpuset = cpus_union(own, cpuset);

	if (cpus_overlap(own, cpuset))
		return cpus_set_affinity(tid, own);
	/* Linux refuses that mask for now, and is running the thread on the whole cpuset instead. */
	if (!ledger->local && mask_is_inside(mask, cpuset))
		return 0;
	return cpus_set_affinity(tid, &with_cpuset);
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

/* A change of the cpuset ends the module's narrowing, but brings back what the system call set. */
static bool may_return(const struct ledger *ledger, const struct ledger_entry *entry)
{
	return ledger->local || !mask_is_inside(&entry->applied, &entry->own);
}

/* Returns whether another sweep is called for, and sets @changing if one is after a pause. */
static bool restore_threads(struct ledger *ledger, struct ledger_record *record, pid_t pid,
			    bool *changing)
{
	struct pid_list threads = process_threads(pid);
	struct corelend_cpus cpuset = record->cpuset;
	bool again = false;

	cgroup_cpus(pid, &cpuset);
	for (size_t index = 0; index < threads.count; index++) {
		pid_t tid = threads.pids[index];
		struct ledger_entry entry;
		struct corelend_cpus mask;
		int known = ledger_identify(ledger, record, tid, &cpuset, &mask, &entry);

		if (known < 0 || (cpus_equal(&entry.applied, &entry.own) && !entry.newcomer_survey))
			continue;
		if (!known) {
			*changing |= may_return(ledger, &entry);
			continue;
		}
		/* Even if it has all that it can for now: the narrow mask might return later. */
		again |= give_back(ledger, tid, &mask, &entry.own, &cpuset) ||
			 !mask_stems_from(&mask, &entry.own, &cpuset);
	}
	free(threads.pids);
	return again;
}

/* Returns whether a change of cpuset may be under way, and bring back a narrow mask. */
static bool restore_masks(struct ledger *ledger, struct ledger_record *record, pid_t pid)
{
	bool changing = false;

	for (int sweep = 0; sweep < MOST_SWEEPS && restore_threads(ledger, record, pid, &changing);
	     sweep++)
		;
	return changing;
}

/* Of the processes of the records from @first to before @end. They share their pauses. */
static void restore_placed(struct ledger *ledger, struct ledger_record *first,
			   struct ledger_record *end)
{
	for (int pauses = 0;; pauses++) {
		bool changing = false;
		struct rlimit limit;

		for (struct ledger_record *record = first; record < end; record++)
			if (record->pid && find_by_brand(ledger, record->pid, &limit) == record)
				changing |= restore_masks(ledger, record, record->pid);
		if (!changing || pauses == MOST_PAUSES)
			return;
		nanosleep(&(struct timespec){ .tv_nsec = PAUSE }, NULL);
	}
}

static void remove_brand(struct ledger *ledger, pid_t pid)
{
	struct rlimit limit;
	struct ledger_record *record = find_by_brand(ledger, pid, &limit);

	if (!record)
		return;
	limit.rlim_cur = record->limit;
	prlimit(pid, RLIMIT_LOCKS, &limit, NULL);
}

void ledger_restore(struct ledger *ledger, pid_t pid)
{
	struct rlimit limit;
	struct ledger_record *record = find_by_brand(ledger, pid, &limit);

	if (!record)
		return;
	/* A descendant's strange mask is too often its own choice to pause for each. */
	if (record->pid == pid)
		restore_placed(ledger, record, record + 1);
	else
		restore_masks(ledger, record, pid);
	remove_brand(ledger, pid);
}

/* Returns whether @pid, which may be a thread's number, had something to restore. */
static bool restore_descendant(struct ledger *ledger, pid_t pid)
{
	struct rlimit limit;
	struct ledger_record *record = find_by_brand(ledger, pid, &limit);

	if (!record || !tgkill(record->pid, pid, 0) || errno == EPERM ||
	    pid_list_has(&(struct pid_list){ record->workers, record->worker_count }, pid))
		return false;
	ledger_restore(ledger, pid);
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

static void restore_descendants(struct ledger *ledger)
{
	for (int sweep = 0; ledger->used && sweep < MOST_SWEEPS && sweep_everything(ledger);
	     sweep++)
		;
}

void ledger_restore_all(struct ledger *ledger)
{
	struct rlimit limit;

	restore_placed(ledger, ledger->records, ledger->records + ledger->used);
	for (struct ledger_record *record = ledger->records;
	     record < ledger->records + ledger->used; record++)
		if (record->pid && find_by_brand(ledger, record->pid, &limit) == record)
			remove_brand(ledger, record->pid);
	restore_descendants(ledger);
}

void ledger_restore_during_stall(struct ledger *ledger)
{
	restore_placed(ledger, ledger->records, ledger->records + ledger->used);
	restore_descendants(ledger);
}
