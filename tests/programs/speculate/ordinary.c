// SPDX-License-Identifier: MIT
/* What real programs do, all of which must commit. */
#include <bzlib.h>
#include <errno.h>
#include <fenv.h>
#include <malloc.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <zlib.h>

#include "tests/programs/speculate/scenario.h"

#define MANY 100

static void plain_loop(long round)
{
	call_in_turn(plain_call, round);
}

struct context {
	uint64_t table[16];
	uint64_t total;
};

struct item {
	struct context *context;
	long index;
};

static void add_to_total(const void *data, size_t size)
{
	const struct item *result = data;

	result->context->total = result->context->total * 31 + result->index;
}

static void read_context(const void *args)
{
	const struct item *item = args;
	struct item result = { item->context, work(item->context->table[item->index % 16]) };

	corelend_defer(add_to_total, &result, sizeof(result));
}

static void total_beside_context_in_the_frame(long round)
{
	struct context context = { .total = round };

	for (int index = 0; index < 16; index++)
		context.table[index] = round * index;
	for (long index = 0; index < 4 * ROUND_CALLS; index++) {
		struct item item = { &context, index };

		corelend_call(read_context, &item, sizeof(item));
	}
	digest_number(context.total);
}

static void reread_arguments(const void *args)
{
	const volatile struct item *item = args;
	uint64_t value = 0;

	for (int step = 0; step < 20000; step++)
		value = value * 3 + item->index + item->context->table[step % 16];
	defer_number(value);
}

static void frame_read_in_an_inner_loop(long round)
{
	struct context context = { .table = { 1, 2, round } };

	for (volatile long index = 0; index < 4 * ROUND_CALLS; index++) {
		struct item item = { &context, index };

		corelend_call(reread_arguments, &item, sizeof(item));
	}
}

static volatile struct {
	uint32_t setting;
	uint32_t total;
} __attribute__((aligned(8))) neighbours = { 7, 0 };

static void count_globally(const void *data, size_t size)
{
	neighbours.total += *(const uint32_t *)data;
}

static __attribute__((noinline)) uint32_t setting(void)
{
	return neighbours.setting;
}

static void read_global(const void *args)
{
	uint32_t value = *(const long *)args;

	for (int step = 0; step < 20000; step++)
		value = value * 5 + setting();
	corelend_defer(count_globally, &value, sizeof(value));
}

static void total_beside_a_global(long round)
{
	call_in_turn(read_global, round);
	digest_number(neighbours.total);
	neighbours.setting += round % 3 == 2;
}

struct padded {
	char kind;
	int index;
	short small;
	uint64_t large;
};

static void read_padded(const void *args)
{
	const struct padded *padded = args;

	defer_number(work(padded->kind + padded->index + padded->small + padded->large));
}

static void padding_that_changes(long round)
{
	for (int index = 0; index < 4 * ROUND_CALLS; index++) {
		struct padded padded;
		uint64_t noise = (round * 977 + index) * 0x9e3779b97f4a7c15ULL;

		memset(&padded, (int)(noise * noise >> 56), sizeof(padded));
		/* So that the compiler has to leave the padding as it is. */
		*(volatile char *)&padded.kind = 1;
		*(volatile int *)&padded.index = index;
		*(volatile short *)&padded.small = 2;
		*(volatile uint64_t *)&padded.large = index * 4096UL;
		corelend_call(read_padded, &padded, sizeof(padded));
	}
}

static uint64_t results[ROUND_CALLS * 4];

static void store_result(const void *args)
{
	long number = *(const long *)args;

	results[number % (ROUND_CALLS * 4)] = work(number);
}

static void results_stored_in_an_array(long round)
{
	call_in_turn(store_result, round);
	digest(results, sizeof(results));
}

#define ROWS (8 * ROUND_CALLS)
#define ROW_BYTES 3000

static uint8_t (*image)[ROW_BYTES];

static void map_image(void)
{
	image = map_pages(ROWS, PROT_READ | PROT_WRITE, MAP_PRIVATE);
}

static void paint_row(const void *args)
{
	long number = *(const long *)args;
	uint64_t value = work(number);

	for (size_t column = 0; column < ROW_BYTES; column++)
		((volatile uint8_t *)image[number % ROWS])[column] += value >> column % 57;
}

/* Each row shares a page with the last one, and has too many stores to track one by one. */
static void rows_side_by_side(long round)
{
	for (long part = 0; part < ROWS / ROUND_CALLS; part++)
		call_in_turn(paint_row, round * (ROWS / ROUND_CALLS) + part);
	digest(image, ROWS * sizeof(*image));
}

static void refill_buffer(const void *args)
{
	volatile uint64_t *buffer = (uint64_t *)image, value = work(*(const long *)args);

	for (size_t word = 0; word < 12 * PAGE / sizeof(*buffer); word++)
		buffer[word] = value * word;
	defer_number(buffer[value % PAGE]);
}

static void buffer_refilled_with_no_hint(long round)
{
	call_in_turn(refill_buffer, round);
	digest(image, PAGE);
}

static void update_record(const void *args)
{
	uint64_t *record = (uint64_t *)args;

	record[1] = work(record[0]++ + (uintptr_t)args % PAGE);
}

static void records_updated_in_place(long round)
{
	for (size_t at = 0; at < 8 * PAGE; at += 64)
		corelend_call(update_record, (char *)image + at, 64);
	digest(image, 8 * PAGE);
}

/* Commits by luck, at the start of a round, would not pass this. */
static bool a_quarter_has_committed(void)
{
	return corelend_client_counts()->calls_committed > corelend_client_counts()->calls / 4;
}

static void expect_steady_commits(void)
{
	map_image();
	further_condition = a_quarter_has_committed;
}

static void arguments_in_an_array(long round)
{
	static long tasks[4 * ROUND_CALLS];

	for (size_t index = 0; index < 4 * ROUND_CALLS; index++)
		tasks[index] = (long)work(round + index);
	for (size_t index = 0; index < 4 * ROUND_CALLS; index++)
		corelend_call(plain_call, &tasks[index], sizeof(*tasks));
}

static void other_call(const void *args)
{
	defer_number(~work(*(const long *)args));
}

static void functions_in_turn(long round)
{
	for (long index = 0; index < ROUND_CALLS; index++) {
		long first = index, second = -3 * index, third = 7 * index;

		corelend_call(plain_call, &first, sizeof(first));
		corelend_call(other_call, &second, sizeof(second));
		corelend_call(plain_call, &third, sizeof(third));
	}
}

#define TEXT_BYTES (64 * PAGE)

static unsigned char *text;

static void map_text(void)
{
	FILE *file = tmpfile();

	CHECK(file);
	for (uint64_t line = 0; line < TEXT_BYTES / 4; line++)
		fprintf(file, "line %lu\n", line * line % 1009);
	fflush(file);
	text = mmap(NULL, TEXT_BYTES, PROT_READ, MAP_PRIVATE, fileno(file), 0);
	CHECK(text != MAP_FAILED);
	fclose(file);
}

static void compress_twice(const void *args)
{
	unsigned char *block = text + *(const long *)args % 60 * PAGE;
	unsigned int size = 2 * PAGE;
	unsigned long length = size;
	char *packed = malloc(size);

	CHECK(compress2((Bytef *)packed, &length, block, PAGE, 6) == Z_OK);
	corelend_defer(digest, packed, length);
	CHECK(BZ2_bzBuffToBuffCompress(packed, &size, (char *)block, PAGE, 1, 0, 0) == BZ_OK);
	corelend_defer(digest, packed, size);
	free(packed);
}

static void libraries_on_a_mapped_file(long round)
{
	call_in_turn(compress_twice, round);
}

struct node {
	struct node *next;
	char *text;
	size_t size;
};

static struct node *kept;

static void keep_nodes(const void *data, size_t size)
{
	struct node *first = *(struct node *const *)data, *last = first;

	while (last->next)
		last = last->next;
	last->next = kept;
	kept = first;
}

static void allocate_nodes(const void *args)
{
	uint64_t value = work(*(const long *)args);
	struct node *list = NULL;

	for (int count = 0; count < 6; count++, value = value * 0x9e3779b97f4a7c15ULL + 1) {
		struct node *node = calloc(1, sizeof(*node));
		void *scratch = aligned_alloc(256, 1024);
		char *small = strdup("kept");

		CHECK(node && small && !node->next && !((uintptr_t)scratch % 256));
		node->size = 8 + (value >> 32) % (count ? 300 : 200000);
		node->text = realloc(small, node->size);
		CHECK(node->text && malloc_usable_size(node->text) >= node->size);
		memset(node->text + 5, (int)value, node->size - 5);
		node->next = list;
		list = node;
		free(scratch);
	}
	corelend_defer(keep_nodes, &list, sizeof(void *));
}

static void allocations_that_are_kept(long round)
{
	call_in_turn(allocate_nodes, round);
	for (struct node *node = kept; node; node = kept) {
		char *grown = realloc(node->text, node->size + 100);

		CHECK(grown);
		digest(grown, node->size < 400 ? node->size : 400);
		digest_number(grown[node->size - 1]);
		kept = node->next;
		free(grown);
		free(node);
	}
}

static void check_no_leak(void)
{
	size_t before = mallinfo2().uordblks;

	for (long round = 0; round < 16; round++)
		allocations_that_are_kept(round);
	/* The calls allocated some 50 MB. What is set aside for them varies by less than this. */
	CHECK(mallinfo2().uordblks < before + (8 << 20));
}

static void consume(const void *args)
{
	char *grown = realloc(*(char *const *)args, 9000);

	CHECK(grown);
	defer_number(work(grown[0] + grown[4999]));
	free(grown);
}

static void blocks_of_the_program_freed(long round)
{
	static char *blocks[ROUND_CALLS];
	size_t before = mallinfo2().uordblks;

	for (int index = 0; index < ROUND_CALLS; index++)
		blocks[index] = memset(malloc(5000), (int)round + index, 5000);
	for (int index = 0; index < ROUND_CALLS; index++)
		corelend_call(consume, &blocks[index], sizeof(*blocks));
	CHECK(mallinfo2().uordblks < before + 5000);
}

static void digest_ends(const void *data, size_t size)
{
	CHECK(!((uintptr_t)data % 64));
	digest(data, 8);
	digest((const char *)data + size - 8, 8);
}

static void defer_much(const void *args)
{
	size_t size = (3 << 20) + *(const long *)args % 7;
	char *data = memset(malloc(size), (int)*(const long *)args, size);

	corelend_defer(digest_ends, data, size);
	corelend_defer(digest, NULL, 0);
	free(data);
}

static void large_deferred_data(long round)
{
	for (long number = 8 * round; number < 8 * round + 8; number++)
		corelend_call(defer_much, &(long){ number }, sizeof(number));
}

static __thread uint64_t per_thread;

static void use_libm(const void *args)
{
	long number = *(const long *)args;
	double value = log(number % 13 ? (double)(work(number) % 100 + 1) : 0.0) / 3;

	corelend_defer(digest, &value, sizeof(value));
	defer_number(per_thread);
	if (number % 29 == 0)
		per_thread += number;
}

static void errno_modes_flags_and_thread_data(long round)
{
	static const int modes[] = { FE_TONEAREST, FE_UPWARD, FE_DOWNWARD };

	for (long index = 0; index < ROUND_CALLS; index++) {
		long number = round * ROUND_CALLS + index;

		fesetround(modes[number / 20 % 3]);
		feclearexcept(FE_ALL_EXCEPT);
		errno = 0;
		corelend_call(use_libm, &number, sizeof(number));
		CHECK(errno == (number % 13 ? 0 : ERANGE));
		digest_number(fetestexcept(FE_ALL_EXCEPT));
	}
}

static void change_mode(const void *args)
{
	volatile long double zero = 0;

	fesetround(work(*(const long *)args) & 64 ? FE_UPWARD : FE_DOWNWARD);
	if (*(const long *)args % 3)
		zero = 1 / zero;
}

static void mode_changed_by_the_call(long round)
{
	for (long index = 0; index < ROUND_CALLS; index++) {
		long number = round * ROUND_CALLS + index;

		fesetenv(FE_DFL_ENV);
		corelend_call(change_mode, &number, sizeof(number));
		digest_number(fegetround());
		CHECK(fetestexcept(FE_DIVBYZERO) == (number % 3 ? FE_DIVBYZERO : 0));
	}
}

static void note_order(const void *data, size_t size)
{
	char *const *order = data;

	strncat(order[0], order[1], 1);
}

static void note_and_defer(const void *data, size_t size)
{
	char *const *order = data, *later[] = { order[0], "e" };

	note_order(data, size);
	defer_number(later[1][0]);
}

static void inner_call(const void *args)
{
	char *order = *(char *const *)args;

	corelend_defer(note_and_defer, (char *[]){ order, "b" }, 2 * sizeof(char *));
	strncat(order, "a", 2);
}

static void outer_call(const void *args)
{
	char order[8] = "", *pointer = order;

	plain_call(args);
	corelend_call(inner_call, &pointer, sizeof(pointer));
	CHECK(!strcmp(order, "ab"));
	defer_number(1);
}

static void nested_calls(long round)
{
	call_in_turn(outer_call, round);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "a plain loop", plain_loop, .commits = MANY },
		{ "a total beside context in the frame", total_beside_context_in_the_frame,
		  .commits = MANY },
		{ "the frame read in an inner loop", frame_read_in_an_inner_loop, .commits = MANY },
		{ "a total beside a global", total_beside_a_global, .commits = MANY },
		{ "padding that changes", padding_that_changes, .commits = MANY },
		{ "results stored in an array", results_stored_in_an_array, .commits = MANY },
		{ "rows side by side", rows_side_by_side, MANY, .set_up = expect_steady_commits },
		{ "a buffer refilled with no hint", buffer_refilled_with_no_hint, MANY,
		  .set_up = expect_steady_commits },
		{ "records updated in place", records_updated_in_place, MANY,
		  .set_up = expect_steady_commits },
		{ "arguments in an array", arguments_in_an_array, .commits = MANY },
		{ "functions in turn", functions_in_turn, .commits = MANY },
		{ "zlib and bzip2 on a mapped file", libraries_on_a_mapped_file, .commits = MANY,
		  .set_up = map_text },
		{ "allocations that are kept", allocations_that_are_kept, .commits = MANY,
		  .finish = check_no_leak },
		{ "blocks of the program freed", blocks_of_the_program_freed, .commits = MANY },
		{ "large deferred data", large_deferred_data, .commits = 8 },
		{ "errno, modes, flags and thread data", errno_modes_flags_and_thread_data, MANY,
		  .failure = CORELEND_FAILURE_PROCESSOR_MODE },
		{ "a mode changed by the call", mode_changed_by_the_call, .commits = MANY },
		{ "nested calls", nested_calls, .commits = MANY },
	};

	return RUN_SCENARIOS(scenarios);
}
