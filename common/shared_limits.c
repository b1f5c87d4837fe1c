// SPDX-License-Identifier: MIT
#include "common/shared_limits.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "common/cgroup.h"
#include "common/process.h"
#include "common/units.h"

/* Returns @otherwise for "max", -1 and a missing file. */
static uint64_t read_number(const char *directory, const char *name, uint64_t otherwise)
{
	char text[32];

	if (!read_text(text, sizeof(text), "%s/%s", directory, name) || *text < '0' || *text > '9')
		return otherwise;
	return strtoull(text, NULL, 10);
}

static void note_limit(struct shared_limit *tightest, const char *name, uint64_t value,
		       uint64_t used)
{
	if (saturating_delta(used, value) < tightest->left)
		*tightest = (struct shared_limit){ name, value, saturating_delta(used, value) };
}

uint64_t cgroup_task_limit(const char *directory)
{
	return read_number(directory, "pids.max", UINT64_MAX);
}

static void read_tasks(void *tightest, const char *directory, bool unified)
{
	uint64_t limit = cgroup_task_limit(directory);

	if (limit != UINT64_MAX)
		note_limit(tightest, "pids.max", limit, read_number(directory, "pids.current", 0));
}

/* Not the group's whole usage, since cached files give way. */
static uint64_t read_memory_in_use(const char *directory, bool unified)
{
	static const char *const keys[2][2] = { { "\ntotal_rss ", "\ntotal_shmem " },
						{ "\nanon ", "\nshmem " } };
	static char text[4096] = "\n";
	uint64_t bytes = 0;

	if (!read_text(text + 1, sizeof(text) - 1, "%s/memory.stat", directory))
		return 0;
	for (size_t index = 0; index < ARRAY_SIZE(keys[unified]); index++) {
		const char *key = keys[unified][index], *line = strstr(text, key);

		bytes += line ? strtoull(line + strlen(key), NULL, 10) : 0;
	}
	return bytes;
}

uint64_t cgroup_memory_limit(const char *directory, bool unified, const char **name)
{
	uint64_t high = unified ? read_number(directory, "memory.high", UINT64_MAX) : UINT64_MAX;
	uint64_t limit;

	*name = unified ? "memory.max" : "memory.limit_in_bytes";
	limit = read_number(directory, *name, UINT64_MAX);
	if (high < limit) {
		*name = "memory.high";
		limit = high;
	}
	return limit / getpagesize() < (uint64_t)get_phys_pages() ? limit : UINT64_MAX;
}

static void read_memory(void *tightest, const char *directory, bool unified)
{
	const char *name;
	uint64_t limit = cgroup_memory_limit(directory, unified, &name);

	if (limit != UINT64_MAX)
		note_limit(tightest, name, limit, read_memory_in_use(directory, unified));
}

static uint64_t count_user_tasks(uid_t user)
{
	struct pid_list processes = process_list();
	uint64_t tasks = 0;

	for (size_t index = 0; index < processes.count; index++) {
		unsigned long uid, threads;

		if (process_status_numbers(processes.pids[index], "Uid", &uid, 1) && uid == user &&
		    process_status_numbers(processes.pids[index], "Threads", &threads, 1))
			tasks += threads;
	}
	free(processes.pids);
	return tasks;
}

static void read_user_tasks(struct shared_limit *tightest, pid_t pid, uid_t uid, uint64_t ample)
{
	struct sysinfo machine;
	struct rlimit limit;

	/* Root is exempt, and counting is dear where the whole machine's tasks would fit. */
	if (uid && !prlimit(pid, RLIMIT_NPROC, NULL, &limit) &&
	    (sysinfo(&machine) || saturating_delta(machine.procs, limit.rlim_cur) < ample))
		note_limit(tightest, "ulimit -u", limit.rlim_cur, count_user_tasks(uid));
}

struct shared_limits shared_limits_read(pid_t pid, uid_t uid, uint64_t ample)
{
	struct shared_limits limits = { .tasks.left = UINT64_MAX, .memory.left = UINT64_MAX };
	char membership[4 * PATH_MAX] = "";

	read_text(membership, sizeof(membership), pid ? "/proc/%d/cgroup" : "/proc/self/cgroup",
		  pid);
	cgroup_walk(CGROUP_ROOT, membership, "pids", read_tasks, &limits.tasks);
	cgroup_walk(CGROUP_ROOT, membership, "memory", read_memory, &limits.memory);
	read_user_tasks(&limits.tasks, pid, uid, ample);
	return limits;
}
