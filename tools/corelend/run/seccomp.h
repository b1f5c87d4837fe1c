/* SPDX-License-Identifier: MIT */
/* Whether the runtimes can work under the seccomp filters that "corelend run" inherited. */
#ifndef CORELEND_COMMAND_RUN_SECCOMP_H
#define CORELEND_COMMAND_RUN_SECCOMP_H

#include <stdbool.h>

/*
 * Tests the seccomp filters that this process is under, such as a container's, and tells the
 * runtime in its descendants if they are harmless. Returns false if they are not.
 */
bool seccomp_test_filters(void);

/* If not, the runtime cannot tell a tested filter from a later one, and does not join. */
bool seccomp_can_count_filters(void);

#endif
