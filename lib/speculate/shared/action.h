/* SPDX-License-Identifier: MIT */
/* A deferred action, as both the program and a worker record it. */
#ifndef CORELEND_SPECULATE_SHARED_ACTION_H
#define CORELEND_SPECULATE_SHARED_ACTION_H

#include "lib/base/arch_x86_64.h"

typedef void (*call_function)(const void *args);
typedef void (*action_function)(const void *data, size_t size);

/* Followed by its data, which is aligned for any type. With no @function it is skipped. */
struct action {
	action_function function;
	size_t size;
} __attribute__((aligned(64)));

static inline size_t action_bytes(size_t size)
{
	return sizeof(struct action) + round_up(size, sizeof(struct action));
}

#endif
