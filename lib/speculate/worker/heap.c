// SPDX-License-Identifier: MIT
/*
 * Stands in for glibc's allocator in a worker, where its state would conflict with every call
 * that the program runs meanwhile. The heap is empty at the start of each call.
 *
 * Blocks come from the job's heap reserve while it lasts, and only those can outlive the call.
 * Freeing one of the program's blocks is put off until the commit.
 */
#include <errno.h>
#include <sys/mman.h>

#include "lib/speculate/worker/internal.h"

static size_t requested_bytes(size_t size)
{
	if (size > HEAP_BYTES)
		worker_end_call(CORELEND_FAILURE_TOO_LARGE);
	return chunk_bytes_for(size);
}

static void *heap_memalign(size_t alignment, size_t size)
{
	size_t bytes = requested_bytes(size);
	void *block;

	/* What glibc makes of a bad alignment is left to it. */
	if (!alignment || alignment > HEAP_BYTES || (alignment & (alignment - 1)))
		worker_end_call(CORELEND_FAILURE_FAULT);
	block = arena_take(&worker->scratch.reserved, bytes, alignment) ?:
			arena_take(&worker->scratch.private, bytes, alignment);
	if (!block)
		worker_end_call(CORELEND_FAILURE_TOO_LARGE);
	return block;
}

static void *heap_malloc(size_t size)
{
	return heap_memalign(CHUNK_ALIGNMENT, size);
}

static int heap_posix_memalign(void **block, size_t alignment, size_t size)
{
	if (alignment < sizeof(void *))
		return EINVAL;
	*block = heap_memalign(alignment, size);
	return 0;
}

static void *heap_calloc(size_t count, size_t size)
{
	void *block;

	if (__builtin_mul_overflow(count, size, &size))
		worker_end_call(CORELEND_FAILURE_TOO_LARGE);
	block = heap_malloc(size);
	fill_bytes(block, 0, size);
	return block;
}

static struct arena *arena_of(const void *block)
{
	struct arena *reserved = &worker->scratch.reserved, *private = &worker->scratch.private;

	if (arena_has(reserved, block))
		return reserved;
	return arena_has(private, block) ? private : NULL;
}

static void heap_free(void *block)
{
	struct call_scratch *scratch = &worker->scratch;
	struct arena *arena = arena_of(block);

	if (!block)
		return;
	if (arena) {
		if (!arena_release(arena, block))
			worker_end_call(CORELEND_FAILURE_FAULT);
	} else {
		if (scratch->frees >= MOST_FREES)
			worker_end_call(CORELEND_FAILURE_TOO_LARGE);
		scratch->freed[scratch->frees++] = block;
	}
}

static void *heap_realloc(void *block, size_t size)
{
	size_t bytes = requested_bytes(size);
	void *moved = NULL;

	if (arena_of(block) && size && arena_resize(block, bytes))
		return block;
	if (size || !block) {
		moved = heap_malloc(size);
		copy_bytes(moved, block, smaller(size, process_info.usable_size(block)));
	}
	heap_free(block);
	return moved;
}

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

	state->heap_reserve = state->job->heap_reserve;
	state->heap_reserve_bytes = state->heap_reserve ? state->job->heap_reserve_bytes : 0;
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
	worker->scratch.frees = 0;
	arena_reset(&worker->scratch.reserved, worker->state.heap_reserve,
		    worker->state.heap_reserve_bytes);
	arena_reset(&worker->scratch.private, (uintptr_t)worker->heap, sizeof(worker->heap));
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

static void output_kept(const struct arena *arena)
{
	uintptr_t end = worker->state.heap_reserve + worker->state.heap_reserve_bytes;
	uintptr_t block = worker->state.heap_reserve + CHUNK_ALIGNMENT;

	for (size_t left = arena->live, bytes; left; block += bytes) {
		bytes = block < end ? chunk_bytes(block) : 0;
		if (bytes < SMALLEST_CHUNK || bytes > end - block)
			worker_end_call(CORELEND_FAILURE_FAULT);
		if (*chunk_header(block) & ARENA_UNUSED)
			continue;
		output_piece(PIECE_KEPT, block, (void *)block, bytes - CHUNK_HEADER);
		left--;
	}
}

void heap_output(void)
{
	const struct call_scratch *scratch = &worker->scratch;

	if (scratch->private.live)
		worker_end_call(CORELEND_FAILURE_KEPT_ALLOCATION);
	output_kept(&scratch->reserved);
	output_piece(PIECE_FREES, 0, scratch->freed,
		     smaller(scratch->frees, MOST_FREES) * sizeof(void *));
}

size_t heap_used(void)
{
	const struct call_scratch *scratch = &worker->scratch;

	return scratch->reserved.top - scratch->reserved.start + scratch->private.top -
	       scratch->private.start;
}
