// SPDX-License-Identifier: MIT
#include "lib/engine/heap.h"

#include <errno.h>

#define LARGEST_BLOCK (1024 * MIB)

struct address_range reserve_pages(struct corelend_reserve reserve)
{
	uintptr_t start = round_up(reserve.block + SMALLEST_CHUNK, PAGE_BYTES);
	uintptr_t end = page_of(reserve.block + reserve.bytes - SMALLEST_CHUNK - CHUNK_ALIGNMENT);

	if (!reserve.block || end <= start)
		return (struct address_range){ 0 };
	return (struct address_range){ start, smaller(end, start + CORELEND_LARGEST_RESERVE) };
}

static struct arena *arena_of(struct heap *heap, uintptr_t block)
{
	if (arena_has(&heap->reserved, (void *)block))
		return &heap->reserved;
	return arena_has(&heap->private, (void *)block) ? &heap->private : NULL;
}

static bool free_later(struct heap *heap, uintptr_t block)
{
	if (heap->free_count >= heap->most_frees)
		return false;
	heap->frees[heap->free_count++] = block;
	return true;
}

static enum heap_status release(struct heap *heap, uintptr_t block)
{
	struct arena *arena = arena_of(heap, block);

	if (arena)
		return arena_release(arena, (void *)block) ? HEAP_DONE : HEAP_BAD_POINTER;
	return !block || free_later(heap, block) ? HEAP_DONE : HEAP_TOO_MANY_FREES;
}

static enum heap_status allocate(struct heap *heap, size_t alignment, size_t size, long *block)
{
	if (!alignment || alignment > LARGEST_BLOCK || alignment & (alignment - 1))
		return HEAP_UNUSUAL;
	if (size > LARGEST_BLOCK)
		return HEAP_NO_MEMORY;
	size = chunk_bytes_for(size);
	*block = (long)(arena_take(&heap->reserved, size, alignment) ?:
				arena_take(&heap->private, size, alignment));
	return *block ? HEAP_DONE : HEAP_NO_MEMORY;
}

static enum heap_status allocate_zeroes(struct heap *heap, size_t count, size_t size, long *block)
{
	enum heap_status status = __builtin_mul_overflow(count, size, &size) ?
					  HEAP_UNUSUAL :
					  allocate(heap, CHUNK_ALIGNMENT, size, block);

	if (!status)
		fill_bytes((void *)*block, 0, size);
	return status;
}

static enum heap_status allocate_into(struct heap *heap, uintptr_t pointer, size_t alignment,
				      size_t size, long *error)
{
	enum heap_status status;
	long block;

	if (alignment < sizeof(void *)) {
		*error = EINVAL;
		return HEAP_DONE;
	}
	status = allocate(heap, alignment, size, &block);
	return status ?: job_write(pointer, &block, sizeof(block)) ? HEAP_DONE : HEAP_BAD_POINTER;
}

static enum heap_status reallocate(struct heap *heap, uintptr_t block, size_t size, long *moved)
{
	enum heap_status status;
	size_t usable;

	if (!block)
		return allocate(heap, CHUNK_ALIGNMENT, size, moved);
	if (!size)
		return release(heap, block);
	if (arena_of(heap, block) && size <= LARGEST_BLOCK &&
	    arena_resize((void *)block, chunk_bytes_for(size))) {
		*moved = block;
		return HEAP_DONE;
	}
	usable = job_usable_size(block);
	status = usable ? allocate(heap, CHUNK_ALIGNMENT, size, moved) : HEAP_UNUSUAL;
	if (status)
		return status;
	return job_read((void *)*moved, block, smaller(size, usable)) ? release(heap, block) :
									HEAP_BAD_POINTER;
}

enum heap_status heap_call(struct heap *heap, enum heap_function function,
			   const uintptr_t arguments[3], long *result)
{
	/* The gaps between the blocks that are kept will be freed too. */
	if (heap->free_count + smaller(heap->reserved.live, heap->most_frees / 2) + 2 >=
	    heap->most_frees)
		return HEAP_TOO_MANY_FREES;
	*result = 0;
	switch (function) {
	case HEAP_MALLOC:
		return allocate(heap, CHUNK_ALIGNMENT, arguments[0], result);
	case HEAP_FREE:
		return release(heap, arguments[0]);
	case HEAP_CALLOC:
		return allocate_zeroes(heap, arguments[0], arguments[1], result);
	case HEAP_REALLOC:
		return reallocate(heap, arguments[0], arguments[1], result);
	case HEAP_MEMALIGN:
		return allocate(heap, arguments[0], arguments[1], result);
	case HEAP_POSIX_MEMALIGN:
		return allocate_into(heap, arguments[0], arguments[1], arguments[2], result);
	}
	return HEAP_UNUSUAL;
}

/* Only the first chunk's header exists already, and its flag is the program's. */
static bool add_chunk(struct change_log *log, const struct corelend_reserve *reserve,
		      uintptr_t block, size_t bytes, size_t kept_bytes)
{
	bool is_first = block == reserve->block;
	memory_word *words = changes_add(log, (uintptr_t)chunk_header(block),
					 CHUNK_HEADER + kept_bytes, is_first);

	if (!words)
		return false;
	*words = is_first ? bytes ^ reserve->bytes : bytes | CHUNK_PREVIOUS_IN_USE;
	copy_bytes(words + 1, (void *)block, kept_bytes);
	return true;
}

bool heap_describe(struct heap *heap, struct corelend_reserve *reserve, struct change_log *log)
{
	struct address_range pages = reserve_pages(*reserve);
	uintptr_t gap = reserve->block, block = pages.start + CHUNK_ALIGNMENT;
	struct corelend_reserve rest;

	for (size_t left = heap->reserved.live, bytes; left; block += bytes) {
		bytes = block < pages.end ? chunk_bytes(block) : 0;
		if (bytes < SMALLEST_CHUNK || bytes > pages.end - block)
			return false;
		if (*chunk_header(block) & ARENA_UNUSED)
			continue;
		if (gap != block &&
		    !(add_chunk(log, reserve, gap, block - gap, 0) && free_later(heap, gap)))
			return false;
		if (!add_chunk(log, reserve, block, bytes, bytes - CHUNK_HEADER))
			return false;
		gap = block + bytes;
		left--;
	}
	rest = (struct corelend_reserve){ gap, reserve->block + reserve->bytes - gap };
	if (gap != reserve->block && !add_chunk(log, reserve, gap, rest.bytes, 0))
		return false;
	*reserve = rest;
	return true;
}
