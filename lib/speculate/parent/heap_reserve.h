/* SPDX-License-Identifier: MIT */
/* Memory from the program's own heap, in which a worker makes allocations that outlive a call. */
#ifndef CORELEND_SPECULATE_PARENT_HEAP_RESERVE_H
#define CORELEND_SPECULATE_PARENT_HEAP_RESERVE_H

#include "lib/base/arch_x86_64.h"

/**
 * struct heap_reserve - all zeroes when there is none
 * @block: what malloc() returned
 * @start: the whole pages inside it that the worker may use
 * @bytes: their size
 */
struct heap_reserve {
	uintptr_t block;
	uintptr_t start;
	size_t bytes;
};

/* Tries to make @reserve hold at least @bytes. It may end up empty instead. */
void heap_reserve_provide(struct heap_reserve *reserve, size_t bytes);

/*
 * Makes a block of the program's, of @size bytes, at @address in @reserve. What lies before it is
 * freed, and what lies after it stays in @reserve.
 */
void heap_reserve_adopt(struct heap_reserve *reserve, uintptr_t address, const void *contents,
			size_t size);

/* glibc's own free(), even when the program has put another in front of it. */
void heap_reserve_free(uintptr_t block);

#endif
