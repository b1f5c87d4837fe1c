/* SPDX-License-Identifier: MIT */
/* What is left under the limits that a process shares with others: its groups' and its user's. */
#ifndef CORELEND_COMMON_SHARED_LIMITS_H
#define CORELEND_COMMON_SHARED_LIMITS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/**
 * struct shared_limit - the one of its kind that leaves least
 * @name: as its user knows it, such as "pids.max"; NULL where nothing limits
 * @value: in tasks or bytes
 * @left: how much of that is free; UINT64_MAX where nothing limits
 */
struct shared_limit {
	const char *name;
	uint64_t value, left;
};

struct shared_limits {
	struct shared_limit tasks, memory;
};

/*
 * For a process, or 0 for the caller. Its user's tasks are counted only if under @ample may be
 * left.
 */
struct shared_limits shared_limits_read(pid_t pid, uid_t uid, uint64_t ample);

/* These return UINT64_MAX for a group that sets no such limit. */
uint64_t cgroup_task_limit(const char *directory);
uint64_t cgroup_memory_limit(const char *directory, bool unified, const char **name);

#endif
