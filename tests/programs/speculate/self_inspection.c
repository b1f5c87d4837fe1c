// SPDX-License-Identifier: MIT
/* Calls that look at their own stack, code and heap. */
#include <cpuid.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "tests/programs/speculate/scenario.h"

#define SOME 30

/* glibc maps a block of this size apart. With its header it ends just short of a page's end. */
#define MAPPED_BYTES (64 * PAGE - 24)

static void take_backtrace(const void *args)
{
	void *frames[16];

	if (*(const long *)args % 8 == 7)
		defer_number(backtrace(frames, 16));
	plain_call(args);
}

static void backtraces(long round)
{
	call_in_turn(take_backtrace, round);
}

static const unsigned char *allocator_code;

static void read_allocator(const void *args)
{
	void *volatile block = malloc(100);

	free(block);
	corelend_defer(digest, allocator_code, 16);
	plain_call(args);
}

/* Without protection keys a worker cannot hide its patches, so another function is read. */
static void find_code(void)
{
	unsigned int eax, ebx, ecx, edx;
	bool has_keys = __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && (ecx & bit_OSPKE);

	allocator_code = dlsym(RTLD_DEFAULT, has_keys ? "malloc" : "qsort");
}

static bool was_tried(void)
{
	return corelend_client_counts()->calls_dispatched > 10 * SOME;
}

static void code_of_malloc(long round)
{
	further_condition = was_tried;
	call_in_turn(read_allocator, round);
}

/* glibc rounds a chunk up to 16 bytes, and hands out a further 16 that would be left over. */
static void check_size(const void *data, size_t size)
{
	const size_t *sizes = data;

	CHECK(sizes[1] >= sizes[0] && sizes[1] < sizes[0] + 32);
}

static void check_kept(const void *data, size_t size)
{
	char *block = *(char *const *)data;

	check_size((size_t[]){ strlen(block) + 1, malloc_usable_size(block) }, 0);
	free(block);
}

static void keep_measured_block(const void *args)
{
	size_t size = 24 + work(*(const long *)args) % 5000;
	char *block = malloc(size);

	corelend_defer(check_size, (size_t[]){ size, malloc_usable_size(block) }, 16);
	memset(block, 'x', size - 1);
	block[size - 1] = 0;
	corelend_defer(check_kept, &block, sizeof(block));
}

static void usable_sizes(long round)
{
	call_in_turn(keep_measured_block, round);
}

static void grow_block(const void *args)
{
	char *block = *(char *const *)args;
	size_t size = malloc_usable_size(block);
	char *grown = realloc(block, size + PAGE);

	defer_number(size);
	defer_number(work(grown[MAPPED_BYTES - 1]) + grown[size - 1]);
	free(grown);
}

static void keep_mapping_apart(void)
{
	CHECK(mallopt(M_MMAP_THRESHOLD, MAPPED_BYTES / 2));
}

static void mapped_blocks_grown(long round)
{
	static char *blocks[ROUND_CALLS];

	for (int index = 0; index < ROUND_CALLS; index++) {
		blocks[index] = malloc(MAPPED_BYTES);
		CHECK(blocks[index]);
		memset(blocks[index], index | 1, malloc_usable_size(blocks[index]));
	}
	for (int index = 0; index < ROUND_CALLS; index++)
		corelend_call(grow_block, &blocks[index], sizeof(*blocks));
}

static void count_allocated(const void *args)
{
	size_t before = mallinfo2().uordblks;
	void *volatile block = malloc(5 * PAGE);

	defer_number(mallinfo2().uordblks > before);
	free(block);
	plain_call(args);
}

static void heap_statistics(long round)
{
	call_in_turn(count_allocated, round);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "backtraces", backtraces, SOME, .failure = CORELEND_FAILURE_JUMP },
		{ "the code of malloc", code_of_malloc, .set_up = find_code },
		{ "usable sizes", usable_sizes, .commits = 4 * SOME },
		{ "mapped blocks grown", mapped_blocks_grown, SOME, .set_up = keep_mapping_apart },
		{ "heap statistics", heap_statistics, .failure = CORELEND_FAILURE_HEAP_STATISTICS },
	};

	return RUN_SCENARIOS(scenarios);
}
