/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_BASE_CLOCK_H
#define CORELEND_BASE_CLOCK_H

#include <time.h>

#include "lib/base/arch_x86_64.h"

static inline uint64_t timespec_ns(const struct timespec *time)
{
	return time->tv_sec * SECOND + time->tv_nsec;
}

/* Through libc, and so the vDSO. */
static inline uint64_t read_clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return timespec_ns(&now);
}

/* By a system call, for code that has no libc or runs before it is ready. */
static inline uint64_t monotonic_ns_nolibc(void)
{
	struct timespec now = { 0 };

	SYSCALL(clock_gettime, CLOCK_MONOTONIC, &now);
	return timespec_ns(&now);
}

#endif
