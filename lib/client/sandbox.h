/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_LIB_SANDBOX_H
#define CORELEND_LIB_SANDBOX_H

#include <corelend/seccomp.h>
#include <stdbool.h>

#include "lib/client/text.h"

/* Whether the thread may be under a seccomp filter that "corelend run" has not tested. */
static inline bool sandbox_is_present(char **environment)
{
	int filters = corelend_seccomp_filters(CORELEND_THREAD_STATUS);

	return filters < 0 ||
	       (filters &&
		(uint64_t)filters !=
			text_number(text_variable(environment, CORELEND_ENV_FILTERS), 10));
}

/* Whether the program has the means to install a filter. Makes no system call. */
bool sandbox_is_possible(void);

/*
 * Whether the program or a library of its own links libcorelend, and so any filter allows for it.
 */
bool sandbox_knows_corelend(void);

#endif
