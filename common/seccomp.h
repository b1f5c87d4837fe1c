/* SPDX-License-Identifier: MIT */
/* Whether another process is under a seccomp filter that might kill it for what corelend does. */
#ifndef CORELEND_COMMON_SECCOMP_H
#define CORELEND_COMMON_SECCOMP_H

#include <stdbool.h>
#include <sys/types.h>

/*
 * How many filters the process's "corelend run" was under, and found harmless. It can keep the
 * caller waiting: only for one's own.
 */
unsigned long seccomp_tested_filters(pid_t pid);

/* Whether the thread with this text in /proc/TID/status is confined by more than those. */
bool seccomp_has_own_filter(const char *status, unsigned long tested_filters);

#endif
