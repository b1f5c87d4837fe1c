// SPDX-License-Identifier: MIT
#include "lib/speculate/parent/heap_reserve.h"

#include <errno.h>

#include "lib/speculate/parent/process_info.h"

/* Around the pages, for aligning them and for a chunk on each side. */
#define MARGIN_BYTES (2 * PAGE_BYTES + 2 * SMALLEST_CHUNK)

void heap_reserve_free(uintptr_t block)
{
	int saved_errno = errno;

	((void (*)(void *))process_info.allocator[ALLOCATOR_FREE])((void *)block);
	errno = saved_errno;
}

static bool can_be_cut(uintptr_t block)
{
	return !(*chunk_header(block) & (CHUNK_MAPPED | CHUNK_OTHER_ARENA)) &&
	       chunk_bytes(block) == process_info.usable_size((void *)block) + CHUNK_HEADER;
}

void heap_reserve_provide(struct corelend_reserve *reserve, size_t bytes)
{
	void *(*allocate)(size_t) = (void *(*)(size_t))process_info.allocator[ALLOCATOR_MALLOC];
	struct address_range pages = reserve_pages(*reserve);
	int saved_errno = errno;

	if (pages.end - pages.start >= bytes)
		return;
	heap_reserve_free(reserve->block);
	*reserve = (struct corelend_reserve){ 0 };
	/* glibc maps a large block apart, but once one is freed the next is from its heap. */
	for (int attempt = 0; attempt < 2 && !reserve->block; attempt++) {
		uintptr_t block = (uintptr_t)allocate(smaller(2 * bytes, CORELEND_LARGEST_RESERVE) +
						      MARGIN_BYTES);

		if (block && can_be_cut(block))
			*reserve = (struct corelend_reserve){ block, chunk_bytes(block) };
		else
			heap_reserve_free(block);
	}
	errno = saved_errno;
}
