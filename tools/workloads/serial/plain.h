/* SPDX-License-Identifier: MIT */
/*
 * Stands in for <corelend/corelend.h> in the builds that the workloads are compared with: the
 * plain serial one, and the one that heeds their OpenMP pragmas. Each defers only as its last step.
 */
#ifndef CORELEND_CORELEND_H
#define CORELEND_CORELEND_H

#include <stddef.h>
#include <stdint.h>

static inline void corelend_call(void (*fn)(const void *args), const void *args, size_t size)
{
	fn(args);
}

static inline void corelend_defer(void (*action)(const void *data, size_t size), const void *data,
				  size_t size)
{
#ifdef ORDERED_ACTIONS
#pragma omp ordered
#else
#pragma omp critical
#endif
	action(data, size);
}

static inline const void *corelend_freeze(const void *data, size_t size)
{
	return data;
}

static inline void corelend_thaw(const void *data)
{
}

#endif
