// SPDX-License-Identifier: MIT
#include "common/seccomp.h"

#include <corelend/seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

unsigned long seccomp_tested_filters(pid_t pid)
{
	static const char key[] = CORELEND_ENV_FILTERS "=";
	char path[32], *entry = NULL;
	unsigned long tested = 0;
	FILE *environment;
	size_t size = 0;

	snprintf(path, sizeof(path), "/proc/%d/environ", pid);
	environment = fopen(path, "re");
	if (!environment)
		return 0;
	while (getdelim(&entry, &size, '\0', environment) > 0)
		if (!strncmp(entry, key, strlen(key)))
			tested = strtoul(entry + strlen(key), NULL, 10);
	free(entry);
	fclose(environment);
	return tested;
}

static unsigned long number_after(const char *status, const char *key)
{
	const char *line = strstr(status, key);

	return line ? strtoul(line + strlen(key), NULL, 10) : 0;
}

/* The count is 0 in the strict mode, and before Linux 5.9. */
bool seccomp_has_own_filter(const char *status, unsigned long tested_filters)
{
	return number_after(status, "\nSeccomp:") &&
	       (!tested_filters || number_after(status, "\nSeccomp_filters:") != tested_filters);
}
