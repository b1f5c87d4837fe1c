/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_COMMON_UNITS_H
#define CORELEND_COMMON_UNITS_H

#include <stddef.h>
#include <stdint.h>

/* Times are in nanoseconds unless their name says otherwise. */
#define MICROSECOND INT64_C(1000)
#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

/* The structure of @type in which @pointer points to @member. */
#define container_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* How far a running total has moved. One that ran backwards was overwritten, or changed hands. */
static inline uint64_t saturating_delta(uint64_t before, uint64_t after)
{
	return after > before ? after - before : 0;
}

#endif
