/* SPDX-License-Identifier: MIT */
/*
 * Kills the calling process if it stalls, even while it is stopped. The kernel then releases the
 * threads that it was holding with ptrace.
 */
#ifndef CORELEND_COMMON_STALL_TIMER_H
#define CORELEND_COMMON_STALL_TIMER_H

#include <stdbool.h>

/* The process has a second until it must call one of these again. On failure, sets errno. */
bool stall_timer_start(void);
void stall_timer_stop(void);

#endif
