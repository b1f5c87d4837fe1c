/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/* How "corelend run" and the runtime agree on which seccomp filters are harmless. */
#ifndef _UAPI_CORELEND_SECCOMP_H
#define _UAPI_CORELEND_SECCOMP_H

#include <corelend/system_call.h>
#include <fcntl.h>

/* How many filters "corelend run" was under, if the runtime's system calls passed them. */
#define CORELEND_ENV_FILTERS "CORELEND_FILTERS"

#define CORELEND_THREAD_STATUS "/proc/thread-self/status"

/* One line's number, found as the file goes by. @value stays -1 if there is no such line. */
struct corelend_status_line {
	const char *key;
	int matched, value;
};

static inline void corelend_status_feed(struct corelend_status_line *line, char next)
{
	if (line->key[line->matched])
		line->matched = next == line->key[line->matched] ? line->matched + 1 : next == '\n';
	else if (next >= '0' && next <= '9')
		line->value = (line->value < 0 ? 0 : 10 * line->value) + (next - '0');
	else
		line->matched = 0;
}

/*
 * Returns how many filters a thread is under, by its @status file, or -1 if that cannot be told.
 * It makes only system calls that the dynamic loader makes too, so no filter that let the library
 * load kills it.
 */
static inline int corelend_seccomp_filters(const char *status)
{
	struct corelend_status_line mode = { "\nSeccomp:\t", 0, -1 };
	struct corelend_status_line filters = { "\nSeccomp_filters:\t", 0, -1 };
	int file = CORELEND_SYSCALL(openat, AT_FDCWD, (long)status, O_RDONLY | O_CLOEXEC);
	char text[2048];
	long length;

	if (file < 0)
		return -1;
	/* In pieces, since the list of groups that comes first has no useful bound. */
	while ((length = CORELEND_SYSCALL(read, file, (long)text, sizeof(text))) > 0) {
		for (long index = 0; index < length; index++) {
			/* NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): the kernel wrote it */
			corelend_status_feed(&mode, text[index]);
			corelend_status_feed(&filters, text[index]);
		}
	}
	CORELEND_SYSCALL(close, file);
	if (length < 0)
		return -1;
	/*
	 * Before Linux 5.9 there is only the mode, and a kernel without seccomp has neither line.
	 */
	return mode.value > 0 ? filters.value : 0;
}

#endif
