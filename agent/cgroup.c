// SPDX-License-Identifier: MIT
#include "agent/cgroup.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "agent/cpus.h"
#include "agent/process.h"

static unsigned int own_quota(const char *root, const char *group, bool unified)
{
	long long quota = 0, period = 0;
	char text[64], *rest;

	/* No limit is "max" in the one and -1 in the other. */
	if (unified && read_text(text, sizeof(text), "%s%s/cpu.max", root, group)) {
		quota = strtoll(text, &rest, 10);
		period = strtoll(rest, NULL, 10);
	}
	if (!unified && read_text(text, sizeof(text), "%s/cpu%s/cpu.cfs_quota_us", root, group))
		quota = strtoll(text, NULL, 10);
	if (!unified && read_text(text, sizeof(text), "%s/cpu%s/cpu.cfs_period_us", root, group))
		period = strtoll(text, NULL, 10);
	if (quota <= 0 || period <= 0)
		return CORELEND_MAX_CPUS;
	return MIN(MAX(quota / period, 1), CORELEND_MAX_CPUS);
}

/* Goes up to the root, which is also where a container finds its own group. Consumes @group. */
static unsigned int inherited_quota(const char *root, char *group, bool unified)
{
	unsigned int quota = own_quota(root, group, unified);
	char *last_slash = strrchr(group, '/');
	unsigned int above;

	if (!last_slash)
		return quota;
	*last_slash = '\0';
	above = inherited_quota(root, group, unified);
	return MIN(quota, above);
}

static bool lists_cpu_controller(char *controllers)
{
	while (controllers)
		if (!strcmp(strsep(&controllers, ","), "cpu"))
			return true;
	return false;
}

unsigned int cgroup_quota_under(const char *root, const char *membership)
{
	unsigned int tightest = CORELEND_MAX_CPUS;
	char *copy = strdup(membership), *lines = copy;

	while (lines) {
		/* Each line is NUMBER:CONTROLLERS:GROUP, with no controllers in version 2. */
		char *group = strsep(&lines, "\n");
		char *controllers;
		bool unified;

		strsep(&group, ":");
		controllers = strsep(&group, ":");
		if (!group)
			continue;
		unified = !*controllers;
		if (unified || lists_cpu_controller(controllers)) {
			unsigned int quota = inherited_quota(root, group, unified);

			tightest = MIN(tightest, quota);
		}
	}
	free(copy);
	return tightest;
}

unsigned int cgroup_quota(pid_t pid)
{
	char membership[4 * PATH_MAX] = "";

	read_text(membership, sizeof(membership), "/proc/%d/cgroup", pid);
	return cgroup_quota_under(CGROUP_ROOT, membership);
}

bool cgroup_cpus(pid_t pid, struct corelend_cpus *cpus)
{
	char group[PATH_MAX] = "", text[CPUS_TEXT_SIZE];

	read_text(group, sizeof(group), "/proc/%d/cpuset", pid);
	return (read_text(text, sizeof(text), CGROUP_ROOT "%s/cpuset.cpus.effective", group) ||
		read_text(text, sizeof(text), CGROUP_ROOT "/cpuset%s/cpuset.effective_cpus",
			  group) ||
		read_text(text, sizeof(text), "/sys/devices/system/cpu/online")) &&
	       cpus_parse(text, cpus);
}
