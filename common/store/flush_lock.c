// SPDX-License-Identifier: MIT
/* An agent writes after the run has ended. This lets the next command see what that run learnt. */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/store/store.h"
#include "common/units.h"
#include "common/clock.h"

/* An agent that takes longer to commit is stopped, and the store is read as it stands. */
#define LONGEST_WAIT (3 * SECOND)

static int open_directory(const char *path)
{
	char copy[PATH_MAX];

	snprintf(copy, sizeof(copy), "%s", path);
	return *path ? open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
}

int store_flush_lock(const char *path)
{
	int directory = open_directory(path);

	if (directory >= 0)
		flock(directory, LOCK_SH | LOCK_NB);
	return directory;
}

void store_await_flush(const char *path)
{
	uint64_t deadline_ns = monotonic_ns() + LONGEST_WAIT;
	int directory = open_directory(path);

	if (directory < 0)
		return;
	while (flock(directory, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK &&
	       monotonic_ns() < deadline_ns)
		usleep(MILLISECOND / MICROSECOND);
	close(directory);
}
