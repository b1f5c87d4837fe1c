// SPDX-License-Identifier: MIT
/*
 * Stands in for glibc's allocator in a worker, where its state would conflict with every call
 * that the program runs meanwhile. The heap is empty at the start of each call.
 *
 * Blocks come from the job's donation while it lasts, and only those can outlive the call. Freeing
 * one of the program's blocks is put off until the commit.
 */
#include <errno.h>
#include <sys/mman.h>

#include "lib/speculate/chunk.h"
#include "lib/speculate/worker.h"

/* In a header, in place of glibc's flags: the block is allocated. */
#define LIVE CHUNK_PREVIOUS_IN_USE

/* Sizes up to this are exact. Above it there are four classes to each doubling. */
#define LARGEST_EXACT 128UL

static size_t class_bytes(size_t size)
{
	size_t bytes = larger(round_up(size + CHUNK_HEADER, CHUNK_ALIGNMENT), SMALLEST_CHUNK);

	if (size > HEAP_BYTES)
		worker_end_call(CORELEND_FAILURE_TOO_LARGE);
	return bytes <= LARGEST_EXACT ? bytes :
					round_up(bytes, 1UL << (61 - __builtin_clzl(bytes - 1)));
}

static void **free_list(struct arena *arena, size_t bytes)
{
	int shift = 61 - __builtin_clzl(bytes - 1);

	return &arena->free[bytes <= LARGEST_EXACT ? bytes / CHUNK_ALIGNMENT :
						     4 * (size_t)shift - 16 + (bytes >> shift)];
}

static void *take(struct arena *arena, size_t bytes, size_t alignment)
{
	void **list = free_list(arena, bytes);
	uintptr_t block = (uintptr_t)*list;

	if (block && !(block % alignment)) {
		*list = *(void **)block;
	} else {
		block = arena->top % alignment ? round_up(arena->top + SMALLEST_CHUNK, alignment) :
						 arena->top;
		if (block + bytes > arena->end)
			return NULL;
		if (block != arena->top)
			*chunk_header(arena->top) = block - arena->top;
		arena->top = block + bytes;
	}
	*chunk_header(block) = bytes | LIVE;
	arena->live++;
	return (void *)block;
}

static void *heap_memalign(size_t alignment, size_t size)
{
	size_t bytes = class_bytes(size);
	void *block;

	/* What glibc makes of a bad alignment is left to it. */
	if (!alignment || alignment > HEAP_BYTES || (alignment & (alignment - 1)))
		worker_end_call(CORELEND_FAILURE_FAULT);
	block = take(&worker->scratch.donated, bytes, alignment) ?:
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
	struct arena *donated = &worker->scratch.donated, *private = &worker->scratch.private;

	if ((uintptr_t)block >= donated->start && (uintptr_t)block < donated->top)
		return donated;
	if ((uintptr_t)block >= private->start && (uintptr_t)block < private->top)
		return private;
	return NULL;
}

static void heap_free(void *block)
{
	struct call_scratch *scratch = &worker->scratch;
	struct arena *arena = arena_of(block);
	void **list;

	if (arena) {
		if (!(*chunk_header((uintptr_t)block) & LIVE))
			worker_end_call(CORELEND_FAILURE_FAULT);
		*chunk_header((uintptr_t)block) &= ~LIVE;
		arena->live--;
		list = free_list(arena, chunk_bytes((uintptr_t)block));
		*(void **)block = *list;
		*list = block;
	} else if (block) {
		if (scratch->frees >= MOST_FREES)
			worker_end_call(CORELEND_FAILURE_TOO_LARGE);
		scratch->freed[scratch->frees++] = block;
	}
}

static size_t heap_usable_size(void *block)
{
	if (!block)
		return 0;
	return chunk_bytes((uintptr_t)block) -
	       (*chunk_header((uintptr_t)block) & CHUNK_MAPPED ? 2 * CHUNK_HEADER : CHUNK_HEADER);
}

static void *heap_realloc(void *block, size_t size)
{
	size_t old_size = heap_usable_size(block);
	void *moved = NULL;

	if (arena_of(block) && size && class_bytes(size) == old_size + CHUNK_HEADER)
		return block;
	if (size || !block) {
		moved = heap_malloc(size);
		copy_bytes(moved, block, smaller(size, old_size));
	}
	heap_free(block);
	return moved;
}

/* Writes a jump over each entry to the allocator in a page of code that was just fetched. */
void heap_redirect(uintptr_t page)
{
	const uintptr_t replacements[ALLOCATOR_ENTRIES] = {
		[ALLOCATOR_MALLOC] = (uintptr_t)heap_malloc,
		[ALLOCATOR_FREE] = (uintptr_t)heap_free,
		[ALLOCATOR_CALLOC] = (uintptr_t)heap_calloc,
		[ALLOCATOR_REALLOC] = (uintptr_t)heap_realloc,
		[ALLOCATOR_MEMALIGN] = (uintptr_t)heap_memalign,
		[ALLOCATOR_ALIGNED_ALLOC] = (uintptr_t)heap_memalign,
		[ALLOCATOR_POSIX_MEMALIGN] = (uintptr_t)heap_posix_memalign,
		[ALLOCATOR_USABLE_SIZE] = (uintptr_t)heap_usable_size,
	};

	for (size_t entry = 0; entry < ALLOCATOR_ENTRIES; entry++) {
		/* movabs $target, %rax; jmp *%rax */
		const struct __attribute__((packed)) {
			uint16_t load;
			uint64_t target;
			uint16_t jump;
		} code = { 0xb848, replacements[entry], 0xe0ff };

		if (page_of(host.allocator[entry]) == page)
			copy_bytes((void *)host.allocator[entry], &code, sizeof(code));
	}
}

static void reset(struct arena *arena, uintptr_t start, size_t size)
{
	fill_bytes(arena, 0, sizeof(*arena));
	arena->start = start + CHUNK_ALIGNMENT;
	arena->top = arena->start;
	arena->end = start + size;
}

/* The same pages serve each donation in turn, which saves faulting in fresh ones. */
bool heap_prepare(void)
{
	struct worker_state *state = &worker->state;
	const struct job *job = state->job;

	worker->scratch.frees = 0;
	if (job->donation) {
		pages_close_range(job->donation, job->donation_bytes);
		/* Only a mapping that has had a page merges with its rest on coming back. */
		*(volatile char *)worker->parked_donation = 0;
		if (SYSCALL(mremap, worker->parked_donation, job->donation_bytes,
			    job->donation_bytes, MREMAP_MAYMOVE | MREMAP_FIXED, job->donation) < 0)
			return false;
		state->donation = job->donation;
		state->donation_bytes = job->donation_bytes;
	}
	reset(&worker->scratch.donated, state->donation, state->donation_bytes);
	reset(&worker->scratch.private, (uintptr_t)worker->heap, sizeof(worker->heap));
	return true;
}

void heap_tidy(void)
{
	struct worker_state *state = &worker->state;

	if (state->donation &&
	    SYSCALL(mremap, state->donation, state->donation_bytes, state->donation_bytes,
		    MREMAP_MAYMOVE | MREMAP_FIXED, worker->parked_donation) < 0)
		worker_end();
	state->donation = 0;
	state->donation_bytes = 0;
}

/* Gathers small pieces of output, since each write to the mailbox is a system call. */
static bool gather(size_t *gathered, const void *data, size_t size)
{
	if (size > sizeof(worker->fetched) - *gathered) {
		if (!worker_output(worker->fetched, *gathered))
			return false;
		*gathered = 0;
	}
	if (size > sizeof(worker->fetched))
		return worker_output(data, size);
	copy_bytes((char *)worker->fetched + *gathered, data, size);
	*gathered += size;
	return true;
}

static enum corelend_failure output_kept(const struct arena *arena)
{
	uintptr_t end = worker->state.donation + worker->state.donation_bytes;
	struct kept_block kept = { worker->state.donation + CHUNK_ALIGNMENT, 0 };
	size_t gathered = 0;

	for (size_t left = arena->live; left; kept.address += kept.chunk_bytes) {
		if (kept.address >= end)
			return CORELEND_FAILURE_FAULT;
		kept.chunk_bytes = chunk_bytes(kept.address);
		if (kept.chunk_bytes < SMALLEST_CHUNK || kept.chunk_bytes > end - kept.address)
			return CORELEND_FAILURE_FAULT;
		if (!(*chunk_header(kept.address) & LIVE))
			continue;
		if (!gather(&gathered, &kept, sizeof(kept)) ||
		    !gather(&gathered, (void *)kept.address, kept.chunk_bytes - CHUNK_HEADER))
			return CORELEND_FAILURE_TOO_LARGE;
		left--;
	}
	return worker_output(worker->fetched, gathered) ? CORELEND_FAILURE_NONE :
							  CORELEND_FAILURE_TOO_LARGE;
}

enum corelend_failure heap_report(void)
{
	const struct call_scratch *scratch = &worker->scratch;
	struct report *report = worker->state.report;
	size_t before = worker->state.output_used;
	enum corelend_failure failure;

	report->heap_bytes = scratch->donated.top - scratch->donated.start + scratch->private.top -
			     scratch->private.start;
	if (scratch->private.live)
		return CORELEND_FAILURE_KEPT_ALLOCATION;
	failure = output_kept(&scratch->donated);
	if (failure)
		return failure;
	report->kept_bytes = worker->state.output_used - before;
	report->frees = smaller(scratch->frees, MOST_FREES);
	return worker_output(scratch->freed, report->frees * sizeof(void *)) ?
		       CORELEND_FAILURE_NONE :
		       CORELEND_FAILURE_TOO_LARGE;
}
