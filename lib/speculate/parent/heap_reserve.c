// SPDX-License-Identifier: MIT
/*
 * A heap reserve is one chunk of glibc's heap. A commit cuts it into a row of allocated chunks by
 * writing their headers, and frees those that the call did not keep. The rest are then ordinary
 * blocks at the addresses that the call saw, and the program's malloc() and free() stay its own.
 */
#include "lib/speculate/parent/heap_reserve.h"

#include <errno.h>

#include "lib/base/chunk.h"
#include "lib/speculate/parent/process_info.h"

/* Around the pages, for aligning them and for a chunk on each side. */
#define MARGIN_BYTES (2 * PAGE_BYTES + 2 * SMALLEST_CHUNK)

void heap_reserve_free(uintptr_t block)
{
	int saved_errno = errno;

	((void (*)(void *))process_info.allocator[ALLOCATOR_FREE])((void *)block);
	errno = saved_errno;
}

static void release(struct heap_reserve *reserve)
{
	if (reserve->block)
		heap_reserve_free(reserve->block);
	*reserve = (struct heap_reserve){ 0 };
}

static void set_block(struct heap_reserve *reserve, uintptr_t block)
{
	uintptr_t end = page_of(block + chunk_bytes(block) - SMALLEST_CHUNK - CHUNK_ALIGNMENT);

	reserve->block = block;
	reserve->start = round_up(block + SMALLEST_CHUNK, PAGE_BYTES);
	reserve->bytes = end > reserve->start ?
				 smaller(end - reserve->start, LARGEST_HEAP_RESERVE) :
				 0;
}

static bool can_be_cut(uintptr_t block)
{
	return !(*chunk_header(block) & (CHUNK_MAPPED | CHUNK_OTHER_ARENA)) &&
	       chunk_bytes(block) == process_info.usable_size((void *)block) + CHUNK_HEADER;
}

void heap_reserve_provide(struct heap_reserve *reserve, size_t bytes)
{
	void *(*allocate)(size_t) = (void *(*)(size_t))process_info.allocator[ALLOCATOR_MALLOC];
	int saved_errno = errno;

	if (reserve->bytes >= bytes)
		return;
	release(reserve);
	/* glibc maps a large block apart, but once one is freed the next is from its heap. */
	for (int attempt = 0; attempt < 2 && !reserve->block; attempt++) {
		uintptr_t block = (uintptr_t)allocate(smaller(2 * bytes, LARGEST_HEAP_RESERVE) +
						      MARGIN_BYTES);

		if (block && can_be_cut(block))
			set_block(reserve, block);
		else
			heap_reserve_free(block);
	}
	errno = saved_errno;
}

/* Splits the allocated chunk of @block in two, the second of which has its block at @at. */
static void cut(uintptr_t block, uintptr_t at)
{
	*chunk_header(at) = (chunk_bytes(block) - (at - block)) | CHUNK_PREVIOUS_IN_USE;
	*chunk_header(block) = (at - block) | (*chunk_header(block) & CHUNK_PREVIOUS_IN_USE);
}

void heap_reserve_adopt(struct heap_reserve *reserve, uintptr_t address, const void *contents,
			size_t size)
{
	uintptr_t rest = address + size + CHUNK_HEADER;

	if (address != reserve->block) {
		cut(reserve->block, address);
		heap_reserve_free(reserve->block);
	}
	cut(address, rest);
	copy_bytes((void *)address, contents, size);
	set_block(reserve, rest);
}
