// SPDX-License-Identifier: MIT
/*
 * What a call gets in place of glibc's allocator and libcorelend. A worker replaces them too, so
 * the state of neither is a cause of conflicts.
 */
#include "lib/trace/observer/observer.h"

#define ALIGNMENT 16

/* Holds the size of the block that follows. */
#define HEADER_BYTES sizeof(size_t)

/* Blocks are handed out in order, and the space comes back once all are free. */
static uintptr_t next_block;
static size_t live_blocks;

void stubs_reset(void)
{
	next_block = HEAP_BASE;
	live_blocks = 0;
}

static void *allocate_aligned(size_t alignment, size_t size)
{
	uintptr_t block = round_up(next_block + HEADER_BYTES, larger(alignment, ALIGNMENT));

	if (alignment > HEAP_BYTES || size > HEAP_BYTES || block + size > HEAP_BASE + HEAP_BYTES)
		abandon(TRACE_TOO_LARGE);
	size = round_up(size, HEADER_BYTES);
	((size_t *)block)[-1] = size;
	next_block = block + size;
	live_blocks++;
	return (void *)block;
}

static void *allocate(size_t size)
{
	return allocate_aligned(ALIGNMENT, size);
}

static bool is_own(const void *block)
{
	return (uintptr_t)block - HEAP_BASE < HEAP_BYTES;
}

static size_t size_of(void *block)
{
	return is_own(block) ? ((const size_t *)block)[-1] : question.usable_size(block);
}

static void release(void *block)
{
	if (!is_own(block))
		return;
	if ((uintptr_t)block + size_of(block) == next_block)
		next_block = (uintptr_t)block - HEADER_BYTES;
	if (!--live_blocks)
		next_block = HEAP_BASE;
}

static void *allocate_zeroes(size_t count, size_t size)
{
	void *block;

	if (__builtin_mul_overflow(count, size, &size))
		abandon(TRACE_TOO_LARGE);
	block = allocate(size);
	fill_bytes(block, 0, size);
	return block;
}

static void *reallocate(void *old, size_t size)
{
	void *block = size || !old ? allocate(size) : NULL;

	if (old)
		copy_bytes(block, old, smaller(size, size_of(old)));
	release(old);
	return block;
}

static int allocate_posix(void **block, size_t alignment, size_t size)
{
	*block = allocate_aligned(alignment, size);
	return 0;
}

/* On another stack, the call has been left by a jump, and this is the program's next. */
static void call_nested(void (*function)(const void *args), const void *args)
{
	if (!is_call_stack((uintptr_t)__builtin_frame_address(0)))
		abandon(TRACE_NO_RETURN);
	function(args);
}

/* The data are read, and the action belongs to the gap after the call. */
static void defer(const void *action, const void *data, size_t size)
{
	void *copy = allocate(size);

	copy_bytes(copy, data, size);
	release(copy);
}

static void ignore(void)
{
}

void stubs_install(uintptr_t start, uintptr_t end)
{
	const uintptr_t stubs[STUBS] = {
		[STUB_CALL] = (uintptr_t)call_nested,
		[STUB_DEFER] = (uintptr_t)defer,
		[STUB_PROGRESS] = (uintptr_t)ignore,
		[STUB_MALLOC] = (uintptr_t)allocate,
		[STUB_CALLOC] = (uintptr_t)allocate_zeroes,
		[STUB_REALLOC] = (uintptr_t)reallocate,
		[STUB_MEMALIGN] = (uintptr_t)allocate_aligned,
		[STUB_POSIX_MEMALIGN] = (uintptr_t)allocate_posix,
		[STUB_FREE] = (uintptr_t)release,
	};

	for (size_t index = 0; index < STUBS; index++)
		if (question.replaced[index] >= start &&
		    question.replaced[index] + JUMP_BYTES <= end)
			write_jump(question.replaced[index], stubs[index]);
}
