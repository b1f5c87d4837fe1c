// SPDX-License-Identifier: MIT
#include "tools/bench/quota.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define ROOT "/sys/fs/cgroup"

/* The last run's agent may take this long to leave the group. */
#define REMOVAL_ATTEMPTS 300
#define REMOVAL_PAUSE_US 10000

static char home[PATH_MAX], group[PATH_MAX + 32];

static bool put(const char *directory, const char *name, const char *text)
{
	char path[2 * PATH_MAX];
	FILE *file;

	snprintf(path, sizeof(path), "%s/%s", directory, name);
	file = fopen(path, "r+");
	if (!file)
		return false;
	fputs(text, file);
	return !fclose(file);
}

static void find_home(bool unified)
{
	FILE *groups = fopen("/proc/self/cgroup", "r");
	char line[PATH_MAX / 2];

	while (groups && fgets(line, sizeof(line), groups)) {
		line[strcspn(line, "\n")] = '\0';
		if (unified ? !strncmp(line, "0::", 3) :
			      strstr(line, ":cpu:") || strstr(line, ":cpu,"))
			snprintf(home, sizeof(home), ROOT "%s%s", unified ? "" : "/cpu",
				 strchr(line, '/'));
	}
	if (groups)
		fclose(groups);
}

bool quota_enter(void)
{
	bool unified = !access(ROOT "/cgroup.controllers", F_OK);

	if (!*home)
		atexit(quota_leave);
	find_home(unified);
	/*
	 * In version 2 a group with processes cannot hand a controller down, so ours is a sibling.
	 */
	snprintf(group, sizeof(group), "%s/%scorelend-bench-%d", home,
		 unified && strcmp(home, ROOT "/") ? "../" : "", getpid());
	if (*home && !mkdir(group, 0755) &&
	    (unified ? put(group, "cpu.max", "100000 100000") :
		       put(group, "cpu.cfs_period_us", "100000") &&
			       put(group, "cpu.cfs_quota_us", "100000")) &&
	    put(group, "cgroup.procs", "0"))
		return true;
	rmdir(group);
	*group = '\0';
	return false;
}

bool quota_enter_or_skip(const char *name)
{
	if (quota_enter())
		return true;
	printf("skip   %s: no control group can be made; run as root\n", name);
	return false;
}

void quota_leave(void)
{
	if (!*group)
		return;
	put(home, "cgroup.procs", "0");
	for (int attempt = 0; attempt < REMOVAL_ATTEMPTS && rmdir(group); attempt++)
		usleep(REMOVAL_PAUSE_US);
	*group = '\0';
}
