/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_LIB_SANDBOX_H
#define CORELEND_LIB_SANDBOX_H

#include <stdbool.h>

/* Whether the thread may be under a seccomp filter that "corelend run" has not tested. */
bool sandbox_is_present(char **environment);

/* Whether the program has the means to install a filter. Makes no system call. */
bool sandbox_is_possible(void);

/*
 * Whether the program or a library of its own links libcorelend, and so any filter allows for it.
 */
bool sandbox_knows_corelend(void);

#endif
