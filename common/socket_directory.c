// SPDX-License-Identifier: MIT
#include "common/socket_directory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/affinity/journal.h"
#include "common/protocol.h"
#include "common/units.h"
#include "common/clock.h"

/* The lock is held for a fork. One who keeps it this long is stopped. */
#define LOCK_TIMEOUT SECOND

int socket_directory_open(const char *socket_path)
{
	return open(dirname(strdupa(socket_path)), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

bool socket_directory_lock(int directory)
{
	uint64_t deadline_ns = monotonic_ns() + LOCK_TIMEOUT;

	while (flock(directory, LOCK_EX | LOCK_NB)) {
		if (errno != EWOULDBLOCK || monotonic_ns() >= deadline_ns)
			return false;
		usleep(MILLISECOND / MICROSECOND);
	}
	return true;
}

static void remove_if_dead(const char *socket_path)
{
	int connection = protocol_connect(socket_path);

	if (connection >= 0)
		close(connection);
	if (connection != -ECONNREFUSED && connection != -ENOENT)
		return;
	unlink(socket_path);
	journal_recover(socket_path);
}

void socket_directory_sweep(const char *socket_path)
{
	const char *directory_path = dirname(strdupa(socket_path));
	DIR *directory = opendir(directory_path);
	const struct dirent *entry;
	char path[PATH_MAX];

	if (!directory)
		return;
	while ((entry = readdir(directory))) {
		/* A journal's name begins with its socket's, and it may be all that is left. */
		const char *suffix = strstr(entry->d_name, SOCKET_SUFFIX);

		if (!suffix)
			continue;
		snprintf(path, sizeof(path), "%s/%.*s" SOCKET_SUFFIX, directory_path,
			 (int)(suffix - entry->d_name), entry->d_name);
		remove_if_dead(path);
	}
	closedir(directory);
}

void socket_directory_tidy(const char *socket_path)
{
	int directory = socket_directory_open(socket_path);

	if (directory < 0)
		return;
	if (socket_directory_lock(directory))
		socket_directory_sweep(socket_path);
	close(directory);
}
