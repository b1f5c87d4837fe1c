// SPDX-License-Identifier: MIT
#include "lib/engine/arena.h"

/* Sizes up to this are exact. Above it there are four classes to each doubling. */
#define LARGEST_EXACT 128UL

static size_t class_bytes(size_t bytes)
{
	return bytes <= LARGEST_EXACT ? bytes :
					round_up(bytes, 1UL << (61 - __builtin_clzl(bytes - 1)));
}

/* The rest of a slot must be able to become a chunk, should its block be kept. */
static size_t slot_bytes(size_t bytes)
{
	size_t slot = class_bytes(bytes);

	return slot == bytes ? slot : class_bytes(bytes + SMALLEST_CHUNK);
}

static void mark_unused(uintptr_t block, size_t bytes)
{
	*chunk_header(block) = bytes | CHUNK_PREVIOUS_IN_USE | ARENA_UNUSED;
}

static void mark_allocated(uintptr_t block, size_t bytes)
{
	*chunk_header(block) = bytes | CHUNK_PREVIOUS_IN_USE;
	if (slot_bytes(bytes) != bytes)
		mark_unused(block + bytes, slot_bytes(bytes) - bytes);
}

static void **free_list(struct arena *arena, size_t bytes)
{
	int shift = 61 - __builtin_clzl(bytes - 1);

	return &arena->free[bytes <= LARGEST_EXACT ? bytes / CHUNK_ALIGNMENT :
						     4 * (size_t)shift - 16 + (bytes >> shift)];
}

void *arena_take(struct arena *arena, size_t bytes, size_t alignment)
{
	size_t slot = slot_bytes(bytes);
	void **list = free_list(arena, slot);
	uintptr_t block = (uintptr_t)*list;

	if (block && !(block % alignment)) {
		*list = *(void **)block;
	} else {
		block = arena->top % alignment ? round_up(arena->top + SMALLEST_CHUNK, alignment) :
						 arena->top;
		if (block + slot > arena->end)
			return NULL;
		if (block != arena->top)
			mark_unused(arena->top, block - arena->top);
		arena->top = block + slot;
		mark_unused(arena->top, 0);
	}
	mark_allocated(block, bytes);
	arena->live++;
	return (void *)block;
}

bool arena_release(struct arena *arena, void *block)
{
	size_t slot = slot_bytes(chunk_bytes((uintptr_t)block));
	void **list = free_list(arena, slot);

	if (*chunk_header((uintptr_t)block) & ARENA_UNUSED)
		return false;
	mark_unused((uintptr_t)block, slot);
	arena->live--;
	*(void **)block = *list;
	*list = block;
	return true;
}

bool arena_resize(void *block, size_t bytes)
{
	if (slot_bytes(bytes) != slot_bytes(chunk_bytes((uintptr_t)block)))
		return false;
	mark_allocated((uintptr_t)block, bytes);
	return true;
}

void arena_reset(struct arena *arena, uintptr_t start, size_t size)
{
	fill_bytes(arena, 0, sizeof(*arena));
	arena->start = start + CHUNK_ALIGNMENT;
	arena->top = arena->start;
	arena->end = start + size;
}
