/* SPDX-License-Identifier: MIT */
/* The limits that control groups, of either version, put on a process's use of the CPUs. */
#ifndef CORELEND_AGENT_CGROUP_H
#define CORELEND_AGENT_CGROUP_H

#include <corelend/decision.h>
#include <stdbool.h>
#include <sys/types.h>

#define CGROUP_ROOT "/sys/fs/cgroup"

/*
 * How many CPUs the tightest quota over a process pays for in full: at least 1, and
 * CORELEND_MAX_CPUS under none. @membership is the text of its /proc/PID/cgroup.
 */
unsigned int cgroup_quota_under(const char *root, const char *membership);
unsigned int cgroup_quota(pid_t pid);

/* The CPUs of the process's cpuset, which without cpusets are the online ones. */
bool cgroup_cpus(pid_t pid, struct corelend_cpus *cpus);

#endif
