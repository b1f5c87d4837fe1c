// SPDX-License-Identifier: MIT
/*
 * The allocator's state would conflict with every iteration that the program runs meanwhile. So a job
 * allocates from a reserve, which is one block of the program's heap. A commit cuts that into a row
 * of allocated chunks by writing their headers, and the program frees those that the job has not
 * kept. Freeing one of the program's own blocks is put off until then too.
 */
#include <sys/mman.h>

#include "lib/loops/worker.h"

#define LARGEST_BLOCK (1UL << 29)

struct corelend_loop_range heap_range(void)
{
	return (struct corelend_loop_range){ page_of(worker->arena.start), worker->arena.end };
}

static void leave_arena(uintptr_t kept_end)
{
	struct corelend_loop_range range = heap_range();

	range.start = larger(range.start, kept_end);
	if (range.start < range.end && worker->arena.end != (uintptr_t)worker->updates)
		require(!SYSCALL(munmap, range.start, range.end - range.start));
	worker->arena.start = worker->arena.top = worker->arena.end = 0;
}

_Static_assert(offsetof(struct worker, updates) ==
		       offsetof(struct worker, warmup_heap) + WARMUP_HEAP_BYTES,
	       "leave_arena() knows the warm-up's heap by its end");

void heap_begin_job(void)
{
	leave_arena(0);
	if (worker->shared.job.reserve.block)
		arena_reset(&worker->arena, (uintptr_t)worker->warmup_heap, WARMUP_HEAP_BYTES);
}

/* Its whole pages, with room for a chunk on each side. */
bool heap_use(struct corelend_loop_reserve reserve)
{
	struct corelend_loop_range range = {
		round_up(reserve.block + SMALLEST_CHUNK, PAGE_BYTES),
		page_of(reserve.block + reserve.bytes - SMALLEST_CHUNK - CHUNK_ALIGNMENT),
	};

	leave_arena(0);
	if (!reserve.block)
		return true;
	pages_drop(range);
	if (SYSCALL(mmap, range.start, range.end - range.start, PROT_READ | PROT_WRITE,
		    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1) < 0)
		return false;
	arena_reset(&worker->arena, range.start, range.end - range.start);
	return true;
}

/* What the end of the warm-up has allocated, the bridge will have given to the program. */
bool heap_take_snapshot(void)
{
	struct corelend_loop_range used = { page_of(worker->arena.start),
					    round_up(worker->arena.top, PAGE_BYTES) };

	worker->shared.commit.free_count = 0;
	if (worker->shared.job.bridge_hits && worker->arena.live) {
		leave_arena(used.end);
		require(pages_adopt(used));
	}
	return heap_use(worker->shared.job.reserve);
}

static bool free_later(uintptr_t block)
{
	__u64 *count = &worker->shared.commit.free_count;

	if (*count == CORELEND_LOOP_FREES)
		return false;
	worker->shared.frees[(*count)++] = block;
	return true;
}

static void release(uintptr_t block)
{
	if (arena_has(&worker->arena, (void *)block))
		worker->is_spoilt |= !arena_release(&worker->arena, (void *)block);
	else if (block && has_snapshot())
		free_later(block);
}

static void *allocate(size_t size, size_t alignment)
{
	return size > LARGEST_BLOCK ? NULL :
				      arena_take(&worker->arena, chunk_bytes_for(size), alignment);
}

/* What glibc makes of a bad alignment, or of a block that it has mapped apart, is left to it. */
static enum verdict allocate_aligned(size_t alignment, size_t size, long *block)
{
	if (alignment < sizeof(void *) || alignment > LARGEST_BLOCK || alignment & (alignment - 1))
		return function_refuse(CORELEND_ENDING_UNTRACKED);
	*block = (long)allocate(size, larger(alignment, CHUNK_ALIGNMENT));
	return *block ? VERDICT_DONE : function_refuse(CORELEND_ENDING_NO_HEAP);
}

static enum verdict reallocate(uintptr_t block, size_t size, long *result)
{
	uint64_t header = SMALLEST_CHUNK;
	void *moved;

	if (block && (!size || !job_read(&header, (uintptr_t)chunk_header(block), sizeof(header)) ||
		      header & CHUNK_MAPPED))
		return function_refuse(CORELEND_ENDING_UNTRACKED);
	if (arena_has(&worker->arena, (void *)block) && size <= LARGEST_BLOCK &&
	    arena_resize((void *)block, chunk_bytes_for(size))) {
		*result = block;
		return VERDICT_DONE;
	}
	moved = allocate(size, CHUNK_ALIGNMENT);
	if (!moved)
		return function_refuse(CORELEND_ENDING_NO_HEAP);
	if (block)
		worker->is_spoilt |=
			!job_read(moved, block,
				  smaller(size, (header & ~(CHUNK_ALIGNMENT - 1)) - CHUNK_HEADER));
	release(block);
	*result = (long)moved;
	return VERDICT_DONE;
}

enum verdict heap_call(enum corelend_loop_function function, struct function_call *call)
{
	enum verdict verdict;
	size_t size;
	long block;

	worker->shared.answer.has_allocated |= function != CORELEND_FUNCTION_HEAP_STATE;
	if (!worker->arena.start)
		return VERDICT_DECLINED;
	/* The rest is for the gaps between the blocks that are kept. */
	if (has_snapshot() && worker->shared.commit.free_count + smaller(worker->arena.live,
									 CORELEND_LOOP_FREES / 2) >=
				      CORELEND_LOOP_FREES - 2)
		return function_refuse(CORELEND_ENDING_FULL);
	switch (function) {
	case CORELEND_FUNCTION_MALLOC:
		return allocate_aligned(CHUNK_ALIGNMENT, call->words[0], &call->result);
	case CORELEND_FUNCTION_FREE:
		release(call->words[0]);
		call->result = 0;
		return VERDICT_DONE;
	case CORELEND_FUNCTION_CALLOC:
		if (__builtin_mul_overflow(call->words[0], call->words[1], &size))
			size = SIZE_MAX;
		verdict = allocate_aligned(CHUNK_ALIGNMENT, size, &call->result);
		if (verdict == VERDICT_DONE)
			fill_bytes((void *)call->result, 0, size);
		return verdict;
	case CORELEND_FUNCTION_REALLOC:
		return reallocate(call->words[0], call->words[1], &call->result);
	case CORELEND_FUNCTION_MEMALIGN:
		return allocate_aligned(call->words[0], call->words[1], &call->result);
	case CORELEND_FUNCTION_POSIX_MEMALIGN:
		verdict = allocate_aligned(call->words[1], call->words[2], &block);
		if (verdict == VERDICT_DONE)
			worker->is_spoilt |= !job_write(call->words[0], &block, sizeof(block));
		call->result = 0;
		return verdict;
	default:
		return function_refuse(CORELEND_ENDING_UNTRACKED);
	}
}

/* Only the first chunk's header exists already, and its flag is the program's. */
static bool add_chunk(uintptr_t block, size_t bytes, size_t kept_bytes)
{
	const struct corelend_loop_reserve *reserve = &worker->shared.job.reserve;
	bool is_first = block == reserve->block;
	memory_word *words = changes_add((uintptr_t)chunk_header(block), CHUNK_HEADER + kept_bytes,
					 is_first);

	if (!words)
		return false;
	*words = is_first ? bytes ^ reserve->bytes : bytes | CHUNK_PREVIOUS_IN_USE;
	copy_bytes(words + 1, (void *)block, kept_bytes);
	return true;
}

bool heap_describe(void)
{
	const struct corelend_loop_reserve *reserve = &worker->shared.job.reserve;
	uintptr_t gap = reserve->block, block = worker->arena.start;

	for (size_t left = block ? worker->arena.live : 0, bytes; left; block += bytes) {
		bytes = block < worker->arena.top ? chunk_bytes(block) : 0;
		if (bytes < SMALLEST_CHUNK || bytes > worker->arena.top - block)
			return false;
		if (*chunk_header(block) & ARENA_UNUSED)
			continue;
		if ((gap != block && !(add_chunk(gap, block - gap, 0) && free_later(gap))) ||
		    !add_chunk(block, bytes, bytes - CHUNK_HEADER))
			return false;
		gap = block + bytes;
		left--;
	}
	worker->shared.answer.reserve =
		(struct corelend_loop_reserve){ gap, reserve->block + reserve->bytes - gap };
	return gap == reserve->block || add_chunk(gap, worker->shared.answer.reserve.bytes, 0);
}
