// SPDX-License-Identifier: MIT
#include "tools/corelend/util/system.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

bool prepend_variable(const char *name, const char *first)
{
	const char *rest = getenv(name) ?: "";
	char *value;
	bool set;

	/* An empty entry would stand for the working directory. */
	if (asprintf(&value, "%s%s%s", first, *rest ? ":" : "", rest) < 0)
		return false;
	set = !setenv(name, value, 1);
	free(value);
	return set;
}

bool write_all(int file, const char *bytes, size_t size)
{
	while (size) {
		ssize_t written = write(file, bytes, size);

		if (written >= 0) {
			bytes += written;
			size -= written;
		} else if (errno == EAGAIN) {
			poll(&(struct pollfd){ .fd = file, .events = POLLOUT }, 1, -1);
		} else {
			return false;
		}
	}
	return true;
}
