/* SPDX-License-Identifier: MIT */
/* The limits that control groups, of either version, put on a process's use of the CPUs. */
#ifndef CORELEND_COMMON_CGROUP_H
#define CORELEND_COMMON_CGROUP_H

#include <corelend/decision.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define CGROUP_ROOT "/sys/fs/cgroup"

/* Room for the text of /proc/PID/cgroup, with every hierarchy of version 1. */
#define CGROUP_MEMBERSHIP_SIZE (4 * PATH_MAX)

/* Of more nested quotas than this, the tightest count. */
#define QUOTA_LEVELS 4

/**
 * struct quota - one group's
 * @group: its inode
 * @cpus: how many CPUs it pays for in full, and at least 1
 * @fraction: of one more that it pays for
 * @exact: all that it pays for, which may be less than one
 * @used_ns: how long all processes under the group have run
 * @read_ns: when that was read; 0 if it cannot be
 */
struct quota {
	uint64_t group;
	unsigned int cpus;
	double fraction, exact;
	uint64_t used_ns, read_ns;
};

/* The quotas over one process, the tightest first. */
struct quotas {
	unsigned int count;
	struct quota levels[QUOTA_LEVELS];
};

static inline unsigned int tightest_quota(const struct quotas *quotas)
{
	return quotas->count ? quotas->levels[0].cpus : CORELEND_MAX_CPUS;
}

typedef void cgroup_visitor(void *context, const char *directory, bool unified);

/*
 * Visits a process's group and each ancestor, in version 2's hierarchy and in version 1's of that
 * @controller. @membership is the text of its /proc/PID/cgroup.
 */
void cgroup_walk(const char *root, const char *membership, const char *controller,
		 cgroup_visitor *visit, void *context);

struct quotas cgroup_quotas_under(const char *root, const char *membership);
struct quotas cgroup_quotas(pid_t pid);

static inline unsigned int cgroup_quota_under(const char *root, const char *membership)
{
	struct quotas quotas = cgroup_quotas_under(root, membership);

	return tightest_quota(&quotas);
}

/* The CPUs of the process's cpuset, which without cpusets are the online ones. */
bool cgroup_cpus(pid_t pid, struct corelend_cpus *cpus);

/* Consumes @membership. */
bool cgroup_cpus_under(const char *root, char *membership, struct corelend_cpus *cpus);

#endif
