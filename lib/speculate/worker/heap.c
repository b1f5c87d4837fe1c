// SPDX-License-Identifier: MIT
/*
 * Puts the engine's heap in place of glibc's allocator. It is empty at the start of each call. Only
 * blocks from the job's heap reserve can outlive the call.
 */
#include <sys/mman.h>

#include "lib/speculate/worker/internal.h"

/* These fault as the call itself would. */
bool job_read(void *to, uintptr_t from, size_t size)
{
	copy_bytes(to, (const void *)from, size);
	return true;
}

bool job_write(uintptr_t to, const void *from, size_t size)
{
	return job_read((void *)to, (uintptr_t)from, size);
}

size_t job_usable_size(uintptr_t block)
{
	return process_info.usable_size((void *)block);
}

static long serve(enum heap_function function, const uintptr_t arguments[3])
{
	long result;
	enum heap_status status = heap_call(&worker->scratch.heap, function, arguments, &result);

	if (status == HEAP_NO_MEMORY || status == HEAP_TOO_MANY_FREES)
		worker_end_call(CORELEND_FAILURE_TOO_LARGE);
	if (status)
		worker_end_call(CORELEND_FAILURE_FAULT);
	return result;
}

#define DEFINE_ENTRY(name, function)                                           \
	static long name(uintptr_t first, uintptr_t second, uintptr_t third)   \
	{                                                                      \
		return serve(function, (uintptr_t[]){ first, second, third }); \
	}

DEFINE_ENTRY(heap_malloc, HEAP_MALLOC)
DEFINE_ENTRY(heap_free, HEAP_FREE)
DEFINE_ENTRY(heap_calloc, HEAP_CALLOC)
DEFINE_ENTRY(heap_realloc, HEAP_REALLOC)
DEFINE_ENTRY(heap_memalign, HEAP_MEMALIGN)
DEFINE_ENTRY(heap_posix_memalign, HEAP_POSIX_MEMALIGN)

/* glibc's figures would leave out what the call has allocated here. */
static void heap_statistics(void)
{
	worker_end_call(CORELEND_FAILURE_HEAP_STATISTICS);
}

/* Writes a jump over each entry to the allocator in a page of code. Returns whether it had any. */
bool heap_redirect(uintptr_t page)
{
	const uintptr_t replacements[ALLOCATOR_ENTRIES] = {
		[ALLOCATOR_MALLOC] = (uintptr_t)heap_malloc,
		[ALLOCATOR_FREE] = (uintptr_t)heap_free,
		[ALLOCATOR_CALLOC] = (uintptr_t)heap_calloc,
		[ALLOCATOR_REALLOC] = (uintptr_t)heap_realloc,
		[ALLOCATOR_MEMALIGN] = (uintptr_t)heap_memalign,
		[ALLOCATOR_ALIGNED_ALLOC] = (uintptr_t)heap_memalign,
		[ALLOCATOR_POSIX_MEMALIGN] = (uintptr_t)heap_posix_memalign,
		[ALLOCATOR_MALLINFO] = (uintptr_t)heap_statistics,
		[ALLOCATOR_MALLINFO2] = (uintptr_t)heap_statistics,
		[ALLOCATOR_MALLOC_INFO] = (uintptr_t)heap_statistics,
	};
	bool patched = false;

	for (size_t entry = 0; entry < ALLOCATOR_ENTRIES; entry++) {
		/* movabs $target, %rax; jmp *%rax */
		const struct __attribute__((packed)) {
			uint16_t load;
			uint64_t target;
			uint16_t jump;
		} code = { 0xb848, replacements[entry], 0xe0ff };

		if (page_of(process_info.allocator[entry]) == page) {
			copy_bytes((void *)process_info.allocator[entry], &code, sizeof(code));
			patched = true;
		}
	}
	return patched;
}

void heap_prepare(void)
{
	struct worker_state *state = &worker->state;
	struct address_range pages = reserve_pages(state->job->heap_reserve);

	state->heap_reserve = pages.start;
	state->heap_reserve_bytes = pages.end - pages.start;
	if (state->heap_reserve)
		pages_close_range(state->heap_reserve, state->heap_reserve_bytes);
}

static bool move_heap_reserve(uintptr_t from, uintptr_t to)
{
	size_t bytes = worker->state.heap_reserve_bytes;

	return SYSCALL(mremap, from, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, to) >= 0;
}

/* The same pages serve each heap reserve in turn, from its first use, which saves fresh ones. */
enum corelend_failure heap_fault(void)
{
	struct worker_state *state = &worker->state;

	if (state->heap_reserve_mapped)
		return CORELEND_FAILURE_FAULT;
	/* Only a mapping that has had a page merges with its rest on coming back. */
	*(volatile char *)worker->parked_heap_reserve = 0;
	if (!move_heap_reserve((uintptr_t)worker->parked_heap_reserve, state->heap_reserve))
		worker_end();
	state->heap_reserve_mapped = true;
	return CORELEND_FAILURE_NONE;
}

void heap_empty(void)
{
	struct heap *heap = &worker->scratch.heap;

	heap->frees = worker->scratch.frees;
	heap->most_frees = MOST_FREES;
	heap->free_count = 0;
	arena_reset(&heap->reserved, worker->state.heap_reserve, worker->state.heap_reserve_bytes);
	arena_reset(&heap->private, (uintptr_t)worker->heap, sizeof(worker->heap));
}

void heap_tidy(void)
{
	struct worker_state *state = &worker->state;

	if (state->heap_reserve_mapped &&
	    !move_heap_reserve(state->heap_reserve, (uintptr_t)worker->parked_heap_reserve))
		worker_end();
	state->heap_reserve_mapped = false;
	state->heap_reserve = 0;
	state->heap_reserve_bytes = 0;
}

size_t heap_used(void)
{
	const struct heap *heap = &worker->scratch.heap;

	return heap->reserved.top - heap->reserved.start + heap->private.top - heap->private.start;
}
