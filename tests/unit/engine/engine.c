// SPDX-License-Identifier: MIT
#include <errno.h>
#include <string.h>

#include "lib/engine/check.h"
#include "lib/engine/heap.h"
#include "tests/unit/unit.h"

#define ROUNDS 500
#define RESERVE_PAGES 16
#define BLOCKS 24

static struct page before, now, program, log_pages[RESERVE_PAGES + 2];

bool job_read(void *to, uintptr_t from, size_t size)
{
	memcpy(to, (void *)from, size);
	return true;
}

bool job_write(uintptr_t to, const void *from, size_t size)
{
	return job_read((void *)to, (uintptr_t)from, size);
}

size_t job_usable_size(uintptr_t block)
{
	return chunk_bytes(block) - CHUNK_HEADER;
}

static uint8_t *bytes_of(struct page *page)
{
	return (uint8_t *)page;
}

/* In runs of up to 40 bytes. */
static void change_some(struct seed *seed, struct page *page, unsigned int runs)
{
	while (runs--)
		for (size_t at = below(seed, PAGE_BYTES), end = at + below(seed, 40) + 1;
		     at < smaller(end, PAGE_BYTES); at++)
			bytes_of(page)[at] ^= below(seed, 255) + 1;
}

static struct change_log empty_log(void)
{
	return (struct change_log){ (char *)log_pages, sizeof(log_pages), 0 };
}

static void apply(struct change_log *log)
{
	assert_non_null(changes_add(log, 0, 0, false));
	changes_apply((const void *)log->start);
}

static void a_commit_keeps_what_others_wrote_beside_the_job(void **state)
{
	struct seed seed = seeded(1);

	for (int round = 0; round < ROUNDS; round++) {
		struct change_log log = empty_log();
		struct page expected;

		change_some(&seed, &before, 100);
		now = program = before;
		change_some(&seed, &now, below(&seed, 100));
		change_some(&seed, &program, 10);
		expected = program;
		for (size_t at = 0; at < PAGE_BYTES; at++) {
			if (bytes_of(&now)[at] == bytes_of(&before)[at])
				continue;
			bytes_of(&program)[at] = bytes_of(&before)[at];
			bytes_of(&expected)[at] = bytes_of(&now)[at];
		}
		assert_true(changes_add_page(&log, (uintptr_t)&program, &now, &before));
		apply(&log);
		assert_memory_equal(&program, &expected, PAGE_BYTES);
	}
}

static void a_full_log_takes_nothing(void **state)
{
	struct change_log log = { (char *)log_pages, sizeof(struct corelend_change) + 16, 0 };

	assert_null(changes_add(&log, 1, 17, false));
	assert_int_equal(log.used, 0);
	assert_non_null(changes_add(&log, 1, 9, false));
	assert_false(changes_add_store(&log, 0));
}

static bool is_in(struct address_range range, uintptr_t address)
{
	return address >= range.start && address < range.end;
}

static void the_check_names_the_first_live_input_that_differs(void **state)
{
	const uintptr_t address = 16 * PAGE_BYTES;
	struct seed seed = seeded(2);
	unsigned int conflicts = 0;
	struct page map;

	for (int round = 0; round < ROUNDS; round++) {
		uintptr_t pointer = address + below(&seed, 2 * PAGE_BYTES) - PAGE_BYTES / 2;
		struct dead_stack dead = { { { 0, pointer }, { pointer + 16, pointer + 144 } } };
		struct byte_mask inputs;
		struct touched_page page = { address, &program, &before,
					     round % 4 ? &inputs : NULL };
		uintptr_t expected = 0;

		program = before;
		change_some(&seed, &program, below(&seed, 8));
		memset(&map, 0, sizeof(map));
		change_some(&seed, &map, 60);
		byte_mask_from_map(&inputs, bytes_of(&map));
		for (size_t at = PAGE_BYTES; at--;)
			if (bytes_of(&program)[at] != bytes_of(&before)[at] &&
			    (!page.inputs || bytes_of(&map)[at]) &&
			    !is_in(dead.parts[0], address + at) &&
			    !is_in(dead.parts[1], address + at))
				expected = address + at;
		assert_int_equal(check_page(&page, &dead), expected);
		conflicts += !!expected;
	}
	assert_in_range(conflicts, ROUNDS / 4, ROUNDS * 3 / 4);
}

static struct page memory[RESERVE_PAGES];
static __u64 frees[4 * BLOCKS];

/* The reserve's first header has a flag that only the program knows. */
static struct corelend_reserve begin_job(struct heap *heap)
{
	struct corelend_reserve reserve = { (uintptr_t)memory + 48, sizeof(memory) - 64 };
	struct address_range pages = reserve_pages(reserve);

	*heap = (struct heap){ .frees = frees, .most_frees = ARRAY_SIZE(frees) };
	arena_reset(&heap->reserved, pages.start, pages.end - pages.start);
	arena_reset(&heap->private, 0, 0);
	return reserve;
}

static long call(struct heap *heap, enum heap_function function, uintptr_t first, uintptr_t second)
{
	long result;

	assert_int_equal(heap_call(heap, function, (uintptr_t[]){ first, second, 0 }, &result),
			 HEAP_DONE);
	return result;
}

static size_t count_of(uintptr_t block, const __u64 *blocks, size_t count)
{
	size_t found = 0;

	while (count--)
		found += blocks[count] == block;
	return found;
}

/* Each block is filled with its number. */
static void allocate_at_random(struct seed *seed, struct heap *heap, __u64 *blocks, size_t *sizes)
{
	for (int step = 0; step < 3 * BLOCKS; step++) {
		unsigned int index = below(seed, BLOCKS);
		size_t size = below(seed, 3) ? below(seed, 500) + 1 : 0;

		if (!blocks[index] && !size)
			continue;
		blocks[index] = call(heap, HEAP_REALLOC, blocks[index], size);
		if (size > sizes[index])
			memset((char *)blocks[index] + sizes[index], index, size - sizes[index]);
		sizes[index] = size;
	}
}

static void a_commit_cuts_the_reserve_into_kept_and_freed_chunks(void **state)
{
	struct seed seed = seeded(3);

	for (int round = 0; round < ROUNDS / 10; round++) {
		struct heap heap;
		struct corelend_reserve whole = begin_job(&heap), rest = whole;
		struct change_log log = empty_log();
		size_t sizes[BLOCKS] = { 0 };
		__u64 blocks[BLOCKS] = { 0 };
		uintptr_t block = whole.block;

		allocate_at_random(&seed, &heap, blocks, sizes);
		assert_true(heap_describe(&heap, &rest, &log));
		memset(memory, 0xee, sizeof(memory));
		*chunk_header(block) = whole.bytes | (round % 2 ? CHUNK_PREVIOUS_IN_USE : 0);
		apply(&log);

		assert_int_equal(*chunk_header(block) & CHUNK_PREVIOUS_IN_USE, round % 2);
		for (; block < rest.block; block += chunk_bytes(block)) {
			assert_true(chunk_bytes(block) >= SMALLEST_CHUNK);
			assert_int_equal(count_of(block, blocks, BLOCKS) +
						 count_of(block, frees, heap.free_count),
					 1);
		}
		assert_int_equal(block, rest.block);
		assert_int_equal(block + chunk_bytes(block), whole.block + whole.bytes);
		assert_int_equal(rest.bytes, chunk_bytes(block));
		for (size_t index = 0; index < BLOCKS; index++)
			for (size_t at = 0; at < sizes[index]; at++)
				assert_int_equal(((uint8_t *)blocks[index])[at], index);
	}
}

static void assert_status(struct heap *heap, enum heap_function function, uintptr_t first,
			  uintptr_t second, enum heap_status status)
{
	long result;

	assert_int_equal(heap_call(heap, function, (uintptr_t[]){ first, second, 0 }, &result),
			 status);
}

static void unusual_calls_are_told_apart(void **state)
{
	struct heap heap;
	long block;

	begin_job(&heap);
	assert_status(&heap, HEAP_MALLOC, sizeof(memory), 0, HEAP_NO_MEMORY);
	assert_status(&heap, HEAP_MALLOC, SIZE_MAX, 0, HEAP_NO_MEMORY);
	assert_status(&heap, HEAP_CALLOC, SIZE_MAX / 2, 4, HEAP_UNUSUAL);
	assert_status(&heap, HEAP_MEMALIGN, 48, 1, HEAP_UNUSUAL);
	assert_int_equal(call(&heap, HEAP_POSIX_MEMALIGN, 0, 4), EINVAL);
	assert_int_equal(heap.reserved.live, 0);

	block = call(&heap, HEAP_MEMALIGN, 256, 1);
	assert_int_equal(block % 256, 0);
	call(&heap, HEAP_FREE, block, 0);
	assert_status(&heap, HEAP_FREE, block, 0, HEAP_BAD_POINTER);

	while (heap.free_count < ARRAY_SIZE(frees) - 2)
		call(&heap, HEAP_FREE, (uintptr_t)&program, 0);
	assert_status(&heap, HEAP_FREE, (uintptr_t)&program, 0, HEAP_TOO_MANY_FREES);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_commit_keeps_what_others_wrote_beside_the_job),
		cmocka_unit_test(a_full_log_takes_nothing),
		cmocka_unit_test(the_check_names_the_first_live_input_that_differs),
		cmocka_unit_test(a_commit_cuts_the_reserve_into_kept_and_freed_chunks),
		cmocka_unit_test(unusual_calls_are_told_apart),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
