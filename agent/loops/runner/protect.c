// SPDX-License-Identifier: MIT
/*
 * From Linux 6.7, userfaultfd can write-protect pages so that the kernel itself lifts the
 * protection at the first write, and notes that. The program opens the descriptor, and closes it
 * within the same park. The runner keeps a copy, and all protection ends when the runner does.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/pidfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/loops/runner/control.h"

#define FEATURE_WP_ASYNC (1 << 15)

static int tracker = -1;
static bool is_unavailable;

static bool enable(int file)
{
	struct uffdio_api api = { .api = UFFD_API, .features = FEATURE_WP_ASYNC };

	if (file >= 0 && ioctl(file, UFFDIO_API, &api)) {
		close(file);
		return false;
	}
	return file >= 0;
}

static void open_tracker(void)
{
	const long flags = O_CLOEXEC | UFFD_USER_MODE_ONLY;
	int own = syscall(SYS_userfaultfd, flags), copy;
	long file;

	is_unavailable = !enable(own);
	if (is_unavailable)
		return;
	close(own);
	file = control_call(CORELEND_LOOP_OPEN, (long[7]){ SYS_userfaultfd, flags });
	if (file < 0) {
		is_unavailable = file != -ETIME;
		return;
	}
	copy = pidfd_getfd(runner.pidfd, file, 0);
	/* Only if it is still in the same park was that descriptor the one that it opened. */
	if (control_call(CORELEND_LOOP_CALL, (long[7]){ SYS_getpid }) == -ETIME) {
		if (copy >= 0)
			close(copy);
		return;
	}
	is_unavailable = !enable(copy);
	tracker = is_unavailable ? -1 : copy;
}

/* A device, AIO or io_uring may write to pages that it pinned earlier, with no fault. */
static bool may_write_directly(const char *line)
{
	const char *rights = strchr(line, ' ');

	return strstr(line, "[aio]") || strstr(line, "[io_uring]") ||
	       (rights && strlen(rights) > 4 && rights[4] == 's' && strstr(line, " /dev/") &&
		!strstr(line, " /dev/zero") && !strstr(line, " /dev/shm/"));
}

/* Whole mappings, since mremap() fails on one that has been split. */
static bool register_mappings(const struct corelend_loop_range *ranges, size_t count)
{
	FILE *maps = fdopen(runner_open("maps", O_RDONLY), "r");
	bool is_safe = maps;
	char *line = NULL, *rest;
	size_t size = 0;

	while (is_safe && getline(&line, &size, maps) > 0) {
		uintptr_t start = strtoul(line, &rest, 16), end = strtoul(rest + 1, NULL, 16);
		struct uffdio_register mapping = { .range = { start, end - start },
						   .mode = UFFDIO_REGISTER_MODE_WP };
		size_t index = 0;

		while (index < count && (ranges[index].start >= end || ranges[index].end <= start))
			index++;
		is_safe = !may_write_directly(line) &&
			  (index == count || !ioctl(tracker, UFFDIO_REGISTER, &mapping));
	}
	free(line);
	if (maps)
		fclose(maps);
	return is_safe;
}

bool protect_ranges(const struct corelend_loop_range *ranges, size_t count)
{
	if (!is_unavailable && tracker < 0)
		open_tracker();
	if (is_unavailable || tracker < 0)
		return false;
	is_unavailable = !register_mappings(ranges, count);
	for (size_t index = 0; !is_unavailable && index < count; index++)
		is_unavailable = ioctl(tracker, UFFDIO_WRITEPROTECT,
				       &(struct uffdio_writeprotect){
					       .range = { ranges[index].start,
							  ranges[index].end - ranges[index].start },
					       .mode = UFFDIO_WRITEPROTECT_MODE_WP });
	return !is_unavailable;
}
