/* SPDX-License-Identifier: MIT */
/* For test programs, each of which ends with status 0 or says which check failed. */
#ifndef CORELEND_TESTS_TM_CHECK_H
#define CORELEND_TESTS_TM_CHECK_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

/* Not instrumented, so what it does is seen at once and never rolled back. */
#define pure __attribute__((transaction_pure, noipa))

/* The compiler may assume nothing about it, and it can be called in transactions. */
#define opaque __attribute__((transaction_safe, noipa))

#define check(condition) check_at(condition, #condition, __FILE__, __LINE__)

pure static void check_at(bool holds, const char *condition, const char *file, int line)
{
	if (!holds) {
		fprintf(stderr, "%s:%d: failed: %s\n", file, line, condition);
		_Exit(1);
	}
}

static inline pthread_t start_thread(void *(*body)(void *), uintptr_t argument)
{
	pthread_t thread;

	check(!pthread_create(&thread, NULL, body, (void *)argument));
	return thread;
}

/* Each thread gets its number as its argument. */
static inline void run_threads(void *(*body)(void *), uintptr_t count)
{
	pthread_t thread;

	if (!count)
		return;
	thread = start_thread(body, count - 1);
	run_threads(body, count - 1);
	check(!pthread_join(thread, NULL));
}

#endif
