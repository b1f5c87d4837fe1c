// SPDX-License-Identifier: MIT
/* corelend_scratch(), corelend_freeze() and corelend_progress(), and the record of a function. */
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/programs/speculate/scenario.h"

#define SOME 60
#define BUFFER_BYTES (5 * PAGE)
#define TABLE_BYTES (2048 * PAGE)

/* The buffer shares its first and last pages with neighbours that must keep their values. */
static struct {
	char before[100];
	unsigned char buffer[BUFFER_BYTES];
	char after[100];
} area __attribute__((aligned(PAGE))) = { .before = { [99] = 1 }, .after = { 2 } };

static void use_buffer(const void *args)
{
	uint64_t value = work(*(const long *)args);

	for (size_t at = value % 61; at < BUFFER_BYTES; at += 61)
		area.buffer[at] += value >> at % 32;
	defer_number(area.buffer[value % BUFFER_BYTES] + area.before[99] + area.after[0]);
}

static void scratch_then_use(const void *args)
{
	corelend_scratch(area.buffer, BUFFER_BYTES);
	use_buffer(args);
}

/* What the last call left in the buffer is the program's to see. */
static void run_and_look(void (*function)(const void *args), long round)
{
	static long number;

	for (long index = 0; index < ROUND_CALLS; index++) {
		number++;
		corelend_call(function, &number, sizeof(number));
		digest(&area, sizeof(area));
	}
}

static void scratch_buffer(long round)
{
	run_and_look(scratch_then_use, round);
}

static void look_then_scratch(const void *args)
{
	for (size_t at = 0; at < BUFFER_BYTES; at += PAGE / 2 + 1)
		defer_number(area.buffer[at] | area.buffer[at + 1] | area.buffer[at + 2]);
	scratch_then_use(args);
	for (size_t at = 0; at < BUFFER_BYTES; at += PAGE / 2 + 1)
		area.buffer[at] = *(const long *)args;
}

static void scratch_too_late(long round)
{
	run_and_look(look_then_scratch, round);
}

static void check_no_commit(void)
{
	CHECK(!corelend_client_counts()->calls_committed);
}

static void store_result(const void *args)
{
	**(uint64_t *const volatile *)args = work(((const long *)args)[1]);
}

static void output_parameter(long round)
{
	static uint64_t result;
	static uintptr_t arguments[2];

	for (long index = 0; index < ROUND_CALLS; index++) {
		arguments[0] = (uintptr_t)&result;
		arguments[1]++;
		corelend_call(store_result, arguments, sizeof(arguments));
		digest_number(result);
	}
}

static const unsigned char *table;

static void freeze_table(long round)
{
	unsigned char *source = map_pages(TABLE_BYTES / PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE);

	for (size_t at = 0; at < TABLE_BYTES; at += PAGE)
		source[at] = round + at / PAGE;
	corelend_thaw(table);
	table = corelend_freeze(source, TABLE_BYTES);
	CHECK(table && !((uintptr_t)table % 64));
	munmap(source, TABLE_BYTES);
}

static void read_table(const void *args)
{
	uint64_t value = work(*(const long *)args);

	for (int step = 0; step < 1000; step++)
		value = value * 0x9e3779b97f4a7c15ULL + table[(value >> 32) % 2048 * PAGE];
	defer_number(value);
}

static void frozen_table(long round)
{
	if (round % 16 == 0)
		freeze_table(round);
	call_in_turn(read_table, round);
}

static void check_untracked(void)
{
	CHECK(first_function()->pages_read < 100);
}

static void freeze_inside(const void *args)
{
	const long *copy = corelend_freeze(args, sizeof(long));

	CHECK(copy);
	plain_call(copy);
	corelend_thaw(copy);
}

static void frozen_inside_a_call(long round)
{
	const void *empty = corelend_freeze(NULL, 0);

	CHECK(empty);
	corelend_thaw(empty);
	errno = 0;
	CHECK(!corelend_freeze(&round, SIZE_MAX) && errno == ENOMEM);
	CHECK(!corelend_freeze(&round, 1UL << 60));
	call_in_turn(freeze_inside, round);
}

static void check_system_call(void)
{
	check_no_commit();
	CHECK(first_function()->system_call == SYS_mmap);
}

static void report_progress(const void *args)
{
	corelend_progress(3);
	plain_call(args);
}

static void progress_inside_a_call(long round)
{
	call_in_turn(report_progress, round);
	CHECK(corelend_client_counts()->progress == 3ULL * ROUND_CALLS * (round + 1));
}

static volatile uint64_t chained;

static void extend_chain(const void *args)
{
	chained = work(chained);
}

static void dependent_calls(long round)
{
	call_in_turn(extend_chain, round);
}

static bool is_place(struct corelend_place place, uintptr_t address)
{
	const char *path = corelend_client_channel()->speculation.functions.modules[place.module];
	struct dl_find_object found;

	return place.region == CORELEND_REGION_MODULE && path[0] == '/' && strstr(path, "/hints") &&
	       !_dl_find_object((void *)address, &found) &&
	       place.address / 8 == (address - found.dlfo_link_map->l_addr) / 8;
}

static void check_record(void)
{
	const struct corelend_function *record = first_function();
	bool named = false;

	CHECK(is_place(record->place, (uintptr_t)extend_chain));
	CHECK(record->calls && record->saved_ns && record->call_ns);
	CHECK(record->committed == corelend_client_counts()->calls_committed);
	CHECK(record->dispatched == corelend_client_counts()->calls_dispatched);
	for (size_t index = 0; index < CORELEND_CONFLICTS; index++)
		named |= record->conflicts[index].written &&
			 is_place(record->conflicts[index].place, (uintptr_t)&chained);
	CHECK(named);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "a scratch buffer", scratch_buffer, .commits = SOME },
		{ "scratch after a look", scratch_too_late, .failure = CORELEND_FAILURE_CONFLICT },
		{ "an output parameter needs no hint", output_parameter, .commits = SOME },
		{ "a frozen table, replaced now and then", frozen_table, 10 * SOME,
		  .finish = check_untracked },
		{ "freezing inside a call", frozen_inside_a_call, 0, CORELEND_FAILURE_SYSTEM_CALL,
		  NULL, check_system_call },
		{ "progress inside a call", progress_inside_a_call, .commits = SOME },
		{ "the record names the variable", dependent_calls, 0, CORELEND_FAILURE_CONFLICT,
		  NULL, check_record },
	};

	return RUN_SCENARIOS(scenarios);
}
