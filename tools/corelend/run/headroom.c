// SPDX-License-Identifier: MIT
/*
 * Some limits hold for each process, and only have to be large enough for ours. Others are shared
 * with the program, whose needs are not known. Of those, corelend takes a small part or nothing.
 */
#include "tools/corelend/run/headroom.h"

#include <corelend/channel.h>
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/affinity/journal.h"
#include "common/cgroup.h"
#include "common/hash.h"
#include "common/process.h"
#include "common/shared_limits.h"
#include "common/units.h"

#define KB UINT64_C(1024)
#define MB (KB * KB)

/* corelend takes at most 1/SHARE of what is left under a limit that it shares with the program. */
#define SHARE 16

/* The most that the runtimes map in a program, nearly all of it the TM's tables of locks. */
#define RUNTIME_BYTES (17 * MB)

/* With this many tasks or descriptors allowed, an agent is as good as unlimited. */
#define AMPLE_COUNT 4096

struct usage {
	uint64_t tasks, bytes;
};

/* The command and its second process; those and the part of the runtime that a program touches. */
static const struct usage run_usage = { 2, 4 * MB };

/* With the agent, its second thread and its watchdog. */
static const struct usage agent_usage = { 5, 8 * MB };

/**
 * struct resource - a limit on each process
 * @number: RLIMIT_*
 * @option: ulimit's
 * @unit: in which that shows it
 * @for_run: the least soft limit for the command and the runtime
 * @for_agent: the least hard limit for an agent, which lifts its soft ones
 * @ample: a hard limit that is no restriction on an agent
 */
static const struct resource {
	int number;
	char option;
	uint64_t unit;
	rlim_t for_run, for_agent, ample;
} resources[] = {
	{ RLIMIT_AS, 'v', KB, (SHARE * RUNTIME_BYTES), sizeof(struct journal) + 64 * MB,
	  RLIM_INFINITY },
	{ RLIMIT_DATA, 'd', KB, (SHARE * RUNTIME_BYTES), 64 * MB, RLIM_INFINITY },
	{ RLIMIT_STACK, 's', KB, 128 * KB, 256 * KB, MB },
	/* A channel is a file. */
	{ RLIMIT_FSIZE, 'f', KB, sizeof(struct corelend_channel), 0, RLIM_INFINITY },
	{ RLIMIT_NOFILE, 'n', 1, 16, 64, AMPLE_COUNT },
	{ RLIMIT_CPU, 't', 1, 0, 0, RLIM_INFINITY },
	{ RLIMIT_NPROC, 'u', 1, 0, 0, AMPLE_COUNT },
};

static struct rlimit limit_of(const struct resource *resource)
{
	struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };

	getrlimit(resource->number, &limit);
	return limit;
}

__attribute__((format(printf, 1, 2))) static const char *reason(const char *format, ...)
{
	static char text[160];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	return text;
}

static uint64_t hash_limit(uint64_t hash, const char *name, uint64_t value)
{
	char text[24];

	snprintf(text, sizeof(text), "=%" PRIu64 ";", value);
	return hash_text(hash_text(hash, name), text);
}

/* systemd gives each terminal a limit on tasks, and their runs should still share an agent. */
static void hash_task_limit(void *hash, const char *directory, bool unified)
{
	if (cgroup_task_limit(directory) < AMPLE_COUNT / 4)
		*(uint64_t *)hash = hash_limit(*(uint64_t *)hash, directory, 0);
}

static void hash_memory_limit(void *hash, const char *directory, bool unified)
{
	const char *name;

	if (cgroup_memory_limit(directory, unified, &name) != UINT64_MAX)
		*(uint64_t *)hash = hash_limit(*(uint64_t *)hash, directory, 0);
}

static void hash_quota(void *hash, const char *directory, bool unified)
{
	char text[32];

	if (read_text(text, sizeof(text), "%s/%s", directory,
		      unified ? "cpu.max" : "cpu.cfs_quota_us") &&
	    isdigit(*text))
		*(uint64_t *)hash = hash_limit(*(uint64_t *)hash, directory, 0);
}

static uint64_t hash_groups(void)
{
	char membership[4 * PATH_MAX] = "";
	uint64_t hash = HASH_START;

	read_text(membership, sizeof(membership), "/proc/self/cgroup");
	cgroup_walk(CGROUP_ROOT, membership, "pids", hash_task_limit, &hash);
	cgroup_walk(CGROUP_ROOT, membership, "memory", hash_memory_limit, &hash);
	cgroup_walk(CGROUP_ROOT, membership, "cpu", hash_quota, &hash);
	return hash;
}

static const char *check_shared(const struct usage *usage)
{
	const struct shared_limits limits = shared_limits_read(0, getuid(), SHARE * usage->tasks);

	if (limits.tasks.left < SHARE * usage->tasks)
		return reason("%s is %" PRIu64 ", which leaves %" PRIu64
			      " tasks, and tuning starts only with %" PRIu64 " free",
			      limits.tasks.name, limits.tasks.value, limits.tasks.left,
			      SHARE * usage->tasks);
	if (limits.memory.left < SHARE * usage->bytes)
		return reason("%s is %" PRIu64 " MB, which leaves %" PRIu64
			      " MB, and tuning starts only with %" PRIu64 " MB free",
			      limits.memory.name, limits.memory.value / MB, limits.memory.left / MB,
			      SHARE * usage->bytes / MB);
	return NULL;
}

static const char *check_resources(bool for_agent)
{
	for (size_t index = 0; index < ARRAY_SIZE(resources); index++) {
		const struct resource *resource = &resources[index];
		struct rlimit limit = limit_of(resource);
		uintmax_t allowed = for_agent ? limit.rlim_max : limit.rlim_cur;
		uintmax_t least = for_agent ? resource->for_agent : resource->for_run;

		if (allowed < least)
			return reason("ulimit -%c is %ju, and tuning needs %ju", resource->option,
				      allowed / resource->unit,
				      (least + resource->unit - 1) / resource->unit);
	}
	return NULL;
}

/* After "unshare --pid" the first child is the new namespace's init, whose exit destroys it. */
static bool children_change_namespace(void)
{
	struct stat own, children;

	if (stat("/proc/self/ns/pid", &own))
		return false;
	/* The link leads nowhere until that first child exists. */
	if (stat("/proc/self/ns/pid_for_children", &children))
		return errno == ENOENT;
	return own.st_ino != children.st_ino;
}

const char *headroom_for_run(void)
{
	if (children_change_namespace())
		return "corelend's processes would start in another PID namespace: add --fork and --mount-proc to unshare";
	return check_resources(false) ?: check_shared(&run_usage);
}

const char *headroom_for_agent(void)
{
	return process_proc_obstacle() ?: check_resources(true) ?: check_shared(&agent_usage);
}

uint32_t headroom_limits_hash(void)
{
	uint64_t hash = hash_groups();
	struct stat namespace;

	for (size_t index = 0; index < ARRAY_SIZE(resources); index++) {
		const struct resource *resource = &resources[index];
		rlim_t hard = limit_of(resource).rlim_max;

		if (hard < resource->ample)
			hash = hash_limit(hash_bytes(hash, &resource->option, 1), "", hard);
	}
	/* Behind other work an agent stalls, and it cannot raise its own priority. */
	if (getpriority(PRIO_PROCESS, 0) > 0 || sched_getscheduler(0) == SCHED_IDLE)
		hash = hash_text(hash, "low priority");
	/* It ends with its container, and cannot see out of it. */
	if (process_is_contained() && !stat("/proc/self/ns/pid", &namespace))
		hash = hash_limit(hash, "namespace", namespace.st_ino);
	return hash == HASH_START ? 0 : (uint32_t)(hash >> 32) | 1;
}
