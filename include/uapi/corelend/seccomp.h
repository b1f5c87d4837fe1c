/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/* How "corelend run" and the runtime agree on which seccomp filters are harmless. */
#ifndef _UAPI_CORELEND_SECCOMP_H
#define _UAPI_CORELEND_SECCOMP_H

#include <fcntl.h>
#include <unistd.h>

/* How many filters "corelend run" was under, if the runtime's system calls passed them. */
#define CORELEND_ENV_FILTERS "CORELEND_FILTERS"

/*
 * Returns how many filters the calling thread is under, or -1 if that cannot be told. It makes only
 * system calls that the dynamic loader makes too, so no filter that let the library load kills it.
 */
static inline int corelend_seccomp_filters(void)
{
	static const char key[] = "\nSeccomp_filters:\t";
	int file = open("/proc/thread-self/status", O_RDONLY | O_CLOEXEC), filters = -1;
	size_t matched = 0;
	char text[2048];
	ssize_t length;

	if (file < 0)
		return -1;
	/* In pieces, since the list of groups that comes first has no useful bound. */
	while ((length = read(file, text, sizeof(text))) > 0) {
		for (const char *next = text; next < text + length; next++) {
			if (key[matched])
				matched = *next == key[matched] ? matched + 1 : *next == '\n';
			else if (*next >= '0' && *next <= '9')
				filters = (filters < 0 ? 0 : 10 * filters) + (*next - '0');
			else
				matched = 0;
		}
	}
	close(file);
	return filters;
}

#endif
