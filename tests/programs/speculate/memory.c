// SPDX-License-Identifier: MIT
/* Memory that changes under a worker, and guesses that go wild. */
#include <dlfcn.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/programs/speculate/scenario.h"

#define SOME 30
#define READ_WRITE (PROT_READ | PROT_WRITE)

static volatile uint64_t *cell;

static void map_cell(void)
{
	cell = map_pages(1, READ_WRITE, MAP_PRIVATE);
}

static void read_cell(const void *args)
{
	defer_number(work(*(const long *)args + *cell));
}

static void update_cell(const void *args)
{
	*cell = work(*(const long *)args + *cell);
}

static void dependent_calls(long round)
{
	call_in_turn(update_cell, round);
	digest_number(*cell);
}

/* Most of the time the store changes nothing in the worker, yet it must undo the program's. */
static void clear_cell(const void *args)
{
	plain_call(args);
	*cell = 0;
}

static void stores_of_an_equal_value(long round)
{
	for (long index = 0; index < ROUND_CALLS; index++) {
		*cell = (round + index) % 11 == 3;
		corelend_call(clear_cell, &(long){ index }, sizeof(index));
		CHECK(!*cell);
	}
}

static void map_shared_cell(void)
{
	cell = map_pages(1, READ_WRITE, MAP_SHARED);
}

static void check_no_commit(void)
{
	CHECK(!corelend_client_counts()->calls_committed);
}

static void reading_the_cell(long round)
{
	call_in_turn(read_cell, round);
}

static void replace_cell(int sharing)
{
	CHECK(mmap((void *)cell, PAGE, READ_WRITE, sharing | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
	      cell);
}

static void private_becomes_shared(long round)
{
	uint64_t committed = 0;

	replace_cell(MAP_PRIVATE);
	for (long index = 0; index < 2 * ROUND_CALLS; index++) {
		if (index == ROUND_CALLS + round % 2) {
			replace_cell(MAP_SHARED);
			committed = corelend_client_counts()->calls_committed;
		}
		corelend_call(read_cell, &(long){ index }, sizeof(index));
	}
	CHECK(corelend_client_counts()->calls_committed == committed);
}

static void constant_rewritten(long round)
{
	CHECK(!mprotect((void *)cell, PAGE, READ_WRITE));
	*cell = round;
	CHECK(!mprotect((void *)cell, PAGE, PROT_READ));
	call_in_turn(read_cell, round);
}

static void run_cell(const void *args)
{
	defer_number(work(*(const long *)args + ((uint32_t(*)(void))cell)()));
}

static void code_remapped(long round)
{
	/* mov $round, %eax; ret */
	const uint64_t code = 0xc300000000b8 | (uint64_t)(uint32_t)round << 8;

	CHECK(!munmap((void *)cell, PAGE));
	replace_cell(MAP_PRIVATE);
	*cell = code;
	CHECK(!mprotect((void *)cell, PAGE, PROT_READ | PROT_EXEC));
	call_in_turn(run_cell, round);
}

static const char *(*loaded)(void);

static void run_loaded(const void *args)
{
	defer_number(work(*(const long *)args + strlen(loaded())));
}

/* Linked as needed, this program has neither library until it opens one. */
static void libraries_loaded_and_closed(long round)
{
	void *library = dlopen(round % 2 ? "libz.so.1" : "libbz2.so.1", RTLD_NOW);

	CHECK(library);
	loaded = (const char *(*)(void))dlsym(library,
					      round % 2 ? "zlibVersion" : "BZ2_bzlibVersion");
	call_in_turn(run_loaded, round);
	dlclose(library);
}

static void unprotect(int signal)
{
	digest_number(1);
	mprotect((void *)cell, PAGE, READ_WRITE);
}

static void handle_faults(void)
{
	map_cell();
	sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = unprotect }, NULL);
}

static void own_fault_handler(long round)
{
	for (long index = 0; index < ROUND_CALLS; index++) {
		if (index == 20 + round % 2)
			CHECK(!mprotect((void *)cell, PAGE, round / 2 % 2 ? PROT_READ : PROT_NONE));
		corelend_call(clear_cell, &(long){ index }, sizeof(index));
	}
}

static FILE *backing;
static sigjmp_buf recovery;

static void recover(int signal)
{
	siglongjmp(recovery, 1);
}

static void map_file(void)
{
	backing = tmpfile();
	CHECK(backing);
	cell = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, fileno(backing), 0);
	sigaction(SIGBUS, &(struct sigaction){ .sa_handler = recover }, NULL);
}

static void file_rewritten_and_truncated(long round)
{
	CHECK(pwrite(fileno(backing), &round, sizeof(round), 0) == sizeof(round));
	for (volatile long index = 0; index < ROUND_CALLS; index++) {
		if (index == ROUND_CALLS - 2)
			CHECK(!ftruncate(fileno(backing), 0));
		if (sigsetjmp(recovery, true))
			defer_number(index);
		else
			corelend_call(read_cell, &(long){ index }, sizeof(long));
	}
}

/* The program never calls this with an index past its round's end. Workers do. */
static void (*beyond_the_end)(void);

static void guarded_call(const void *args)
{
	if (*(const long *)args >= ROUND_CALLS)
		beyond_the_end();
	plain_call(args);
}

/* Rounds differ in length, so that their ends are not learnt. */
static void run_off_the_end(long round)
{
	for (long index = (long)(work(round) % 16); index < ROUND_CALLS; index++)
		corelend_call(guarded_call, &(long){ index }, sizeof(index));
	if (speculating)
		usleep(2000);
}

static void crash(void)
{
	*cell = 1;
}

static void spin(void)
{
	for (;;)
		__asm__ volatile("");
}

static void overflow(void)
{
	volatile char frame[PAGE];

	frame[0] = 1;
	beyond_the_end();
	frame[1] = frame[0];
}

static void wrong_guesses(long round)
{
	static void (*const ways[])(void) = { crash, spin, overflow, abort };

	beyond_the_end = ways[round % 4];
	run_off_the_end(round);
}

static volatile char *victim;
static size_t victim_size;

static void scribble(void)
{
	for (size_t offset = 0; offset < victim_size; offset++)
		victim[offset] = 0x5a;
}

/* Aims each round's stray writes at another of the worker's own mappings, the channel included. */
static void wild_writes(long round)
{
	uintptr_t starts[256], ends[256];
	char path[32], line[512];
	size_t count = 0;
	FILE *maps;

	beyond_the_end = scribble;
	await_commits();
	snprintf(path, sizeof(path), "/proc/%d/maps", first_worker());
	maps = speculating ? fopen(path, "r") : NULL;
	for (char *rest; maps && count < 256 && fgets(line, sizeof(line), maps); count++) {
		starts[count] = strtoul(line, &rest, 16);
		ends[count] = strtoul(rest + 1, NULL, 16);
	}
	if (maps)
		fclose(maps);
	if (count) {
		victim = (char *)starts[round % count];
		victim_size = ends[round % count] - starts[round % count];
		victim_size = victim_size < (10 << 20) ? victim_size : 10 << 20;
	}
	run_off_the_end(round);
	CHECK(corelend_client_channel()->header.version != 0x5a5a5a5a);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "dependent calls", dependent_calls, 0, CORELEND_FAILURE_CONFLICT,
		  .set_up = map_cell },
		{ "stores of an equal value", stores_of_an_equal_value, SOME,
		  CORELEND_FAILURE_CONFLICT, .set_up = map_cell },
		{ "a shared mapping", reading_the_cell, 0, CORELEND_FAILURE_SHARED_MEMORY,
		  map_shared_cell, check_no_commit },
		{ "a private mapping becomes shared", private_becomes_shared, SOME,
		  CORELEND_FAILURE_REMAPPED, .set_up = map_cell },
		{ "a constant rewritten", constant_rewritten, SOME, CORELEND_FAILURE_REMAPPED,
		  .set_up = map_cell },
		{ "code remapped", code_remapped, SOME, CORELEND_FAILURE_REMAPPED,
		  .set_up = map_cell },
		{ "libraries loaded and closed", libraries_loaded_and_closed, .commits = SOME },
		{ "the program's own fault handler", own_fault_handler, SOME,
		  CORELEND_FAILURE_REMAPPED, .set_up = handle_faults },
		{ "a file rewritten and truncated", file_rewritten_and_truncated, SOME,
		  CORELEND_FAILURE_REMAPPED, .set_up = map_file },
		{ "wrong guesses that crash or never end", wrong_guesses, 4 * SOME,
		  .failure = CORELEND_FAILURE_MISPREDICTED },
		{ "wild writes", wild_writes, 30 * SOME, .failure = CORELEND_FAILURE_MISPREDICTED },
	};

	return RUN_SCENARIOS(scenarios);
}
