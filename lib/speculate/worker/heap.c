// SPDX-License-Identifier: MIT
/*
 * Stands in for glibc's allocator in a worker, where its state would conflict with every call
 * that the program runs meanwhile. The heap is empty at the start of each call.
 *
 * Blocks come from the job's heap reserve while it lasts, and only those can outlive the call.
 * Freeing one of the program's blocks is put off until the commit.
 *
 * Blocks have glibc's sizes and headers, so its own malloc_usable_size() serves them and the
 * program's alike. Each lies at the start of a slot, whose size is rounded up so that it can be
 * reused.
 */
#include <errno.h>
#include <sys/mman.h>

#include "lib/speculate/shared/chunk.h"
#include "lib/speculate/worker/internal.h"

/* Marks the header of a free slot, or of the rest of a slot. */
#define UNUSED CHUNK_OTHER_ARENA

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

static size_t requested_bytes(size_t size)
{
	if (size > HEAP_BYTES)
		worker_end_call(CORELEND_FAILURE_TOO_LARGE);
	return chunk_bytes_for(size);
}

static void mark_unused(uintptr_t block, size_t bytes)
{
	*chunk_header(block) = bytes | CHUNK_PREVIOUS_IN_USE | UNUSED;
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

static void *take(struct arena *arena, size_t bytes, size_t alignment)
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

static void *heap_memalign(size_t alignment, size_t size)
{
	size_t bytes = requested_bytes(size);
	void *block;

	/* What glibc makes of a bad alignment is left to it. */
	if (!alignment || alignment > HEAP_BYTES || (alignment & (alignment - 1)))
		worker_end_call(CORELEND_FAILURE_FAULT);
	block = take(&worker->scratch.reserved, bytes, alignment) ?:
			take(&worker->scratch.private, bytes, alignment);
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

	if ((uintptr_t)block >= reserved->start && (uintptr_t)block < reserved->top)
		return reserved;
	if ((uintptr_t)block >= private->start && (uintptr_t)block < private->top)
		return private;
	return NULL;
}

static void heap_free(void *block)
{
	struct call_scratch *scratch = &worker->scratch;
	struct arena *arena = arena_of(block);

	if (!block)
		return;
	if (arena) {
		size_t slot = slot_bytes(chunk_bytes((uintptr_t)block));
		void **list = free_list(arena, slot);

		if (*chunk_header((uintptr_t)block) & UNUSED)
			worker_end_call(CORELEND_FAILURE_FAULT);
		mark_unused((uintptr_t)block, slot);
		arena->live--;
		*(void **)block = *list;
		*list = block;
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

	if (arena_of(block) && size &&
	    slot_bytes(bytes) == slot_bytes(chunk_bytes((uintptr_t)block))) {
		mark_allocated((uintptr_t)block, bytes);
		return block;
	}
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

static void reset(struct arena *arena, uintptr_t start, size_t size)
{
	fill_bytes(arena, 0, sizeof(*arena));
	arena->start = start + CHUNK_ALIGNMENT;
	arena->top = arena->start;
	arena->end = start + size;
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
	reset(&worker->scratch.reserved, worker->state.heap_reserve,
	      worker->state.heap_reserve_bytes);
	reset(&worker->scratch.private, (uintptr_t)worker->heap, sizeof(worker->heap));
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
		if (*chunk_header(block) & UNUSED)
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
