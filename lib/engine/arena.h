/* SPDX-License-Identifier: MIT */
/*
 * A worker's allocator. Blocks have glibc's sizes and headers, so its own malloc_usable_size() serves
 * them, and the program can keep them. Each lies at the start of a slot, whose size is rounded up so
 * that it can be reused. The headers form a row from @start to @top.
 */
#ifndef CORELEND_ENGINE_ARENA_H
#define CORELEND_ENGINE_ARENA_H

#include "lib/base/arch_x86_64.h"
#include "lib/engine/chunk.h"

#pragma GCC visibility push(hidden)

/* Marks the header of a free slot, or of the rest of a slot. */
#define ARENA_UNUSED CHUNK_OTHER_ARENA

/* Enough for chunks of up to 1 GiB. */
#define ARENA_CLASSES 128

struct arena {
	uintptr_t start;
	uintptr_t top;
	uintptr_t end;
	size_t live;
	void *free[ARENA_CLASSES];
};

static inline bool arena_has(const struct arena *arena, const void *block)
{
	return (uintptr_t)block >= arena->start && (uintptr_t)block < arena->top;
}

void arena_reset(struct arena *arena, uintptr_t start, size_t size);

/* Returns a block whose chunk has that many @bytes, or NULL. */
void *arena_take(struct arena *arena, size_t bytes, size_t alignment);

/* False if it is free already. */
bool arena_release(struct arena *arena, void *block);

/* False if it would have to move. */
bool arena_resize(void *block, size_t bytes);

#pragma GCC visibility pop

#endif
