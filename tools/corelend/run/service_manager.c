// SPDX-License-Identifier: MIT
#include "tools/corelend/run/service_manager.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NOTIFY_SOCKET "NOTIFY_SOCKET"

static bool names_us(const char *variable)
{
	return strtol(getenv(variable) ?: "0", NULL, 10) == getpid();
}

/* Then the socket was meant for an ancestor, and has only been passed down. */
static bool parent_started_with(const char *socket)
{
	const char *prefix = NOTIFY_SOCKET "=";
	char path[32], *entry = NULL;
	size_t capacity = 0;
	bool found = false;
	FILE *environment;

	snprintf(path, sizeof(path), "/proc/%d/environ", getppid());
	environment = fopen(path, "re");
	if (!environment)
		return false;
	while (!found && getdelim(&entry, &capacity, '\0', environment) > 0)
		found = !strncmp(entry, prefix, strlen(prefix)) &&
			!strcmp(entry + strlen(prefix), socket);
	free(entry);
	fclose(environment);
	return found;
}

bool service_manager_knows_our_pid(void)
{
	const char *socket = getenv(NOTIFY_SOCKET);

	return names_us("LISTEN_PID") || names_us("WATCHDOG_PID") ||
	       (socket && *socket && !parent_started_with(socket));
}
