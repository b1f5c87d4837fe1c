// SPDX-License-Identifier: MIT
#include "common/cgroup.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "common/cpus.h"
#include "common/process.h"
#include "common/units.h"
#include "common/clock.h"

/* One reading serves all the clients in a group for this long. */
#define FRESH_FOR (200 * MILLISECOND)

static void add_quota(struct quotas *quotas, struct quota quota)
{
	for (unsigned int level = 0; level < quotas->count; level++) {
		struct quota held = quotas->levels[level];

		if (quota.cpus < held.cpus) {
			quotas->levels[level] = quota;
			quota = held;
		}
	}
	if (quotas->count < QUOTA_LEVELS)
		quotas->levels[quotas->count++] = quota;
}

/* Version 1 counts only where cpuacct is mounted with cpu, as systemd has it. */
static void read_usage(struct quota *quota, const char *directory, bool unified)
{
	static const char key[] = "usage_usec ";
	char text[64];

	if (unified && read_text(text, sizeof(text), "%s/cpu.stat", directory) &&
	    !strncmp(text, key, strlen(key)))
		quota->used_ns = strtoull(text + strlen(key), NULL, 10) * MICROSECOND;
	else if (!unified && read_text(text, sizeof(text), "%s/cpuacct.usage", directory))
		quota->used_ns = strtoull(text, NULL, 10);
	else
		return;
	quota->read_ns = monotonic_ns();
}

static void read_quota(void *quotas, const char *directory, bool unified)
{
	char text[64], *rest;
	long long quota = 0, period = 0;
	struct stat status;
	struct quota found;

	/* No limit is "max" in the one and -1 in the other. */
	if (unified && read_text(text, sizeof(text), "%s/cpu.max", directory)) {
		quota = strtoll(text, &rest, 10);
		period = strtoll(rest, NULL, 10);
	}
	if (!unified && read_text(text, sizeof(text), "%s/cpu.cfs_quota_us", directory))
		quota = strtoll(text, NULL, 10);
	if (!unified && quota > 0 &&
	    read_text(text, sizeof(text), "%s/cpu.cfs_period_us", directory))
		period = strtoll(text, NULL, 10);
	if (quota <= 0 || period <= 0 || stat(directory, &status))
		return;
	found = (struct quota){
		.group = status.st_ino,
		.cpus = MIN(MAX(quota / period, 1), CORELEND_MAX_CPUS),
		.exact = (double)quota / period,
		.fraction = quota > period ? (double)(quota % period) / period : 0,
	};
	read_usage(&found, directory, unified);
	add_quota(quotas, found);
}

/* Goes up to the root, which is also where a container finds its own group. Consumes @group. */
static void visit_ancestry(const char *root, const char *hierarchy, char *group,
			   cgroup_visitor *visit, void *context)
{
	char directory[PATH_MAX];

	if (!strcmp(group, "/"))
		*group = '\0';
	for (char *end = strchr(group, '\0'); end; end = strrchr(group, '/')) {
		*end = '\0';
		snprintf(directory, sizeof(directory), "%s/%s%s", root, hierarchy, group);
		visit(context, directory, !*hierarchy);
	}
}

static bool lists_controller(char *controllers, const char *name)
{
	while (controllers)
		if (!strcmp(strsep(&controllers, ","), name))
			return true;
	return false;
}

void cgroup_walk(const char *root, const char *membership, const char *controller,
		 cgroup_visitor *visit, void *context)
{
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
		if (unified || lists_controller(controllers, controller))
			visit_ancestry(root, unified ? "" : controller, group, visit, context);
	}
	free(copy);
}

struct quotas cgroup_quotas_under(const char *root, const char *membership)
{
	struct quotas quotas = { 0 };

	cgroup_walk(root, membership, "cpu", read_quota, &quotas);
	return quotas;
}

struct quotas cgroup_quotas(pid_t pid)
{
	static char last_membership[CGROUP_MEMBERSHIP_SIZE];
	static struct quotas last_quotas;
	static uint64_t last_ns;
	char membership[sizeof(last_membership)];
	uint64_t now_ns = monotonic_ns();

	if (!read_text(membership, sizeof(membership), "/proc/%d/cgroup", pid))
		membership[0] = '\0';
	if (now_ns - last_ns > FRESH_FOR || strcmp(membership, last_membership)) {
		last_quotas = cgroup_quotas_under(CGROUP_ROOT, membership);
		memccpy(last_membership, membership, 0, sizeof(membership));
		last_ns = now_ns;
	}
	return last_quotas;
}

/* A group without the controller is in its nearest ancestor's cpuset. Consumes @group. */
static bool read_cpuset(char text[CPUS_TEXT_SIZE], const char *root, char *group, bool unified)
{
	while (!read_text(text, CPUS_TEXT_SIZE, "%s%s%s/cpuset.%s", root, unified ? "" : "/cpuset",
			  group, unified ? "cpus.effective" : "effective_cpus")) {
		char *last_slash = strrchr(group, '/');

		if (!last_slash)
			return false;
		*last_slash = '\0';
	}
	return true;
}

bool cgroup_cpus_under(const char *root, char *membership, struct corelend_cpus *cpus)
{
	char text[CPUS_TEXT_SIZE];

	while (membership) {
		char *group = strsep(&membership, "\n"), *controllers;
		bool unified;

		strsep(&group, ":");
		controllers = strsep(&group, ":");
		unified = group && !*controllers;
		if ((unified || (group && lists_controller(controllers, "cpuset"))) &&
		    read_cpuset(text, root, group, unified))
			return cpus_parse(text, cpus);
	}
	return read_text(text, sizeof(text), "/sys/devices/system/cpu/online") &&
	       cpus_parse(text, cpus);
}

/* Not by /proc/PID/cpuset, which since Linux 6.12 comes only with version 1's cpusets. */
bool cgroup_cpus(pid_t pid, struct corelend_cpus *cpus)
{
	char membership[CGROUP_MEMBERSHIP_SIZE] = "";

	read_text(membership, sizeof(membership), "/proc/%d/cgroup", pid);
	return cgroup_cpus_under(CGROUP_ROOT, membership, cpus);
}
