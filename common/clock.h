/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_COMMON_CLOCK_H
#define CORELEND_COMMON_CLOCK_H

#include <time.h>

#include "common/units.h"

/* Returns 0 if the clock cannot be read, as that of a process that has ended. */
static inline uint64_t read_clock_ns(clockid_t clock)
{
	struct timespec now;

	return clock_gettime(clock, &now) ? 0 : now.tv_sec * SECOND + now.tv_nsec;
}

static inline uint64_t monotonic_ns(void)
{
	return read_clock_ns(CLOCK_MONOTONIC);
}

/* The CPU time of the calling thread. */
static inline uint64_t thread_cpu_ns(void)
{
	return read_clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

static inline int64_t wall_clock_ms(void)
{
	return read_clock_ns(CLOCK_REALTIME) / MILLISECOND;
}

#endif
