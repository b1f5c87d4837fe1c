// SPDX-License-Identifier: MIT
/* Gives the heap its memory: the worker's own for a warm-up, and then the pages of a reserve. */
#include <sys/mman.h>

#include "lib/loops/worker.h"

_Static_assert(CORELEND_FUNCTION_HEAP_STATE - CORELEND_FUNCTION_MALLOC == HEAP_POSIX_MEMALIGN + 1,
	       "both enums list the allocator's functions, in the same order");

struct corelend_loop_range heap_range(void)
{
	const struct heap *heap = &worker->heap;
	const struct arena *arena = heap->reserved.end ? &heap->reserved : &heap->private;

	return (struct corelend_loop_range){ page_of(arena->start), arena->end };
}

static void empty_heap(uintptr_t kept_end)
{
	struct heap *heap = &worker->heap;
	uintptr_t start = larger(page_of(heap->reserved.start), kept_end);

	if (start < heap->reserved.end)
		require(!SYSCALL(munmap, start, heap->reserved.end - start));
	arena_reset(&heap->reserved, 0, 0);
	arena_reset(&heap->private, 0, 0);
	heap->frees = worker->shared.frees;
	heap->most_frees = CORELEND_LOOP_FREES;
	heap->free_count = 0;
}

void heap_begin_job(void)
{
	empty_heap(0);
	if (worker->shared.job.reserve.block)
		arena_reset(&worker->heap.private, (uintptr_t)worker->warmup_heap,
			    WARMUP_HEAP_BYTES);
}

bool heap_use(struct corelend_reserve reserve)
{
	struct address_range pages = reserve_pages(reserve);

	empty_heap(0);
	if (!reserve.block)
		return true;
	pages_drop((struct corelend_loop_range){ pages.start, pages.end });
	if (SYSCALL(mmap, pages.start, pages.end - pages.start, PROT_READ | PROT_WRITE,
		    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1) < 0)
		return false;
	arena_reset(&worker->heap.reserved, pages.start, pages.end - pages.start);
	return true;
}

/* What the end of the warm-up has allocated, the bridge will have given to the program. */
bool heap_take_snapshot(void)
{
	const struct arena *arena = &worker->heap.reserved;
	struct corelend_loop_range used = { page_of(arena->start),
					    round_up(arena->top, PAGE_BYTES) };

	if (arena->live) {
		empty_heap(used.end);
		require(pages_adopt(used));
	}
	return heap_use(worker->shared.job.reserve);
}

/* The header of a block that glibc has mapped apart is left to it. */
size_t job_usable_size(uintptr_t block)
{
	uint64_t header;

	if (!job_read(&header, (uintptr_t)chunk_header(block), sizeof(header)) ||
	    header & CHUNK_MAPPED)
		return 0;
	return (header & ~(CHUNK_ALIGNMENT - 1)) - CHUNK_HEADER;
}

enum verdict heap_serve(enum corelend_loop_function function, struct function_call *call)
{
	static const enum corelend_loop_ending endings[] = {
		[HEAP_NO_MEMORY] = CORELEND_ENDING_NO_HEAP,
		[HEAP_TOO_MANY_FREES] = CORELEND_ENDING_FULL,
		[HEAP_UNUSUAL] = CORELEND_ENDING_UNTRACKED,
	};
	enum heap_status status = HEAP_UNUSUAL;
	long result;

	worker->shared.answer.has_allocated |= function != CORELEND_FUNCTION_HEAP_STATE;
	if (!heap_range().end)
		return VERDICT_DECLINED;
	/* The program itself frees what a warm-up does. */
	if (!has_snapshot())
		worker->heap.free_count = 0;
	if (function != CORELEND_FUNCTION_HEAP_STATE)
		status = heap_call(&worker->heap,
				   (enum heap_function)(function - CORELEND_FUNCTION_MALLOC),
				   call->words, &result);
	if (status != HEAP_DONE && status != HEAP_BAD_POINTER)
		return function_refuse(endings[status]);
	worker->is_spoilt |= status == HEAP_BAD_POINTER;
	call->result = result;
	return VERDICT_DONE;
}
