// SPDX-License-Identifier: MIT
#include "lib/tm/system.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "lib/base/clock.h"

bool tm_unrestricted;

uint64_t tm_now_ns(void)
{
	/* The exact clock may be a system call, or read a counter that strict mode has disabled. */
	return read_clock_ns(tm_unrestricted ? CLOCK_MONOTONIC : CLOCK_MONOTONIC_COARSE);
}

void tm_yield(void)
{
	int saved_errno = errno;
	uint32_t never_woken = 0;

	if (tm_unrestricted)
		sched_yield();
	else
		tm_sleep(&never_woken, 0, 1);
	errno = saved_errno;
}

static void futex(uint32_t *word, int operation, uint32_t value, const struct timespec *timeout)
{
	int saved_errno = errno;

	syscall(SYS_futex, word, operation, value, timeout);
	errno = saved_errno;
}

void tm_sleep(uint32_t *word, uint32_t expected, uint64_t timeout_ns)
{
	futex(word, FUTEX_WAIT_PRIVATE, expected, &(struct timespec){ .tv_nsec = timeout_ns });
}

void tm_wake(uint32_t *word)
{
	futex(word, FUTEX_WAKE_PRIVATE, INT_MAX, NULL);
}

void *tm_reallocate(void *block, size_t size)
{
	int saved_errno = errno;
	void *moved = realloc(block, size);

	if (!moved)
		tm_fatal("out of memory for a transaction's logs");
	errno = saved_errno;
	return moved;
}

void tm_fatal(const char *message)
{
	fprintf(stderr, "corelend: %s\n", message);
	abort();
}
