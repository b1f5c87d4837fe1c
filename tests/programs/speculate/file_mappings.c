// SPDX-License-Identifier: MIT
/* A page of a private file mapping follows its file only until the program stores to it. */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/programs/speculate/scenario.h"

#define SOME 30
#define WORDS (PAGE / sizeof(long))
#define PAGES (2L * ROUND_CALLS)

static FILE *file;
static volatile long (*pages)[WORDS];

static void map_afresh(void)
{
	if (file)
		fclose(file);
	file = tmpfile();
	CHECK(file && !ftruncate(fileno(file), PAGES * PAGE));
	pages = mmap((void *)pages, PAGES * PAGE, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | (pages ? MAP_FIXED : 0), fileno(file), 0);
	CHECK(pages != MAP_FAILED);
}

static bool follows_file(long page, long mark)
{
	CHECK(pwrite(fileno(file), &mark, sizeof(mark), page * PAGE + PAGE / 2) == sizeof(mark));
	return pages[page][WORDS / 2] == mark;
}

static void read_first_page(const void *args)
{
	defer_number(work(*(const long *)args + pages[0][0]));
}

static void only_read(long round)
{
	for (long index = 0; index < ROUND_CALLS; index++) {
		corelend_call(read_first_page, &(long){ index }, sizeof(index));
		if (round % 4 < 2)
			CHECK(follows_file(0, round * ROUND_CALLS + index + 1));
	}
}

static void read_record(const void *args)
{
	defer_number(work(*(const long *)args));
}

static void arguments_in_the_file(long round)
{
	for (long index = 0; index < ROUND_CALLS; index++)
		corelend_call(read_record, (const void *)&pages[0][index], sizeof(long));
	CHECK(follows_file(0, round + 1));
}

/* Half of the stores change nothing, and copy their page all the same. */
static void store_to_page(const void *args)
{
	long page = *(const long *)args;

	pages[page][0] = page % 2;
	plain_call(args);
}

/* Workers run on past the end, and each call's store lies next to an untouched page. */
static void stores_in_order(long round)
{
	long end = ROUND_CALLS + (long)(work(round) % 16);

	map_afresh();
	for (long index = 0; index < end; index++) {
		corelend_call(store_to_page, &(long){ index }, sizeof(index));
		if (index % 8 == 7)
			CHECK(follows_file(index + 1, -1));
	}
	for (long page = 0; page < PAGES; page++)
		CHECK(follows_file(page, page + 1) == (page >= end));
}

static volatile long skipped;

static void store_unless_skipped(const void *args)
{
	if (*(const long *)args != skipped)
		pages[*(const long *)args][0] = 1;
	plain_call(args);
}

static void store_on_a_wrong_guess(long round)
{
	map_afresh();
	skipped = -1;
	for (long index = 0; index < ROUND_CALLS; index++) {
		if (index == 16 + round % 8)
			skipped = index;
		corelend_call(store_unless_skipped, &(long){ index }, sizeof(index));
	}
	CHECK(follows_file(skipped, 1));
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "a page that is only read", only_read, 4 * SOME, .set_up = map_afresh },
		{ "arguments in the file", arguments_in_the_file, SOME, .set_up = map_afresh },
		{ "stores in order", stores_in_order, .commits = 4 * SOME },
		{ "a store on a wrong guess", store_on_a_wrong_guess, 10 * SOME,
		  .failure = CORELEND_FAILURE_CONFLICT },
	};

	return RUN_SCENARIOS(scenarios);
}
