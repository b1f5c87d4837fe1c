// SPDX-License-Identifier: MIT
/* Jobs of many short calls, each of which must still commit by itself; and what is predicted. */
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "tests/programs/speculate/scenario.h"

#define MANY 1000
#define LONG_ROUND 600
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

static uint64_t longest_run;

/* Returns whether the call was committed. */
static bool make_call(void (*function)(const void *args), long number)
{
	static uint64_t run;
	static long argument;
	uint64_t before = corelend_client_counts()->calls_committed;

	argument = number;
	corelend_call(function, &argument, sizeof(argument));
	run = corelend_client_counts()->calls_committed > before ? run + 1 : 0;
	longest_run = run > longest_run ? run : longest_run;
	return run;
}

static void long_loop(long round)
{
	for (long index = 0; index < LONG_ROUND; index++)
		make_call(read_cell, round * LONG_ROUND + index);
}

/* One worker and jobs of one call would take turns with the program. */
static void check_batched(void)
{
	CHECK(longest_run >= 4);
}

static void changed_between_calls(long round)
{
	for (long index = 0; index < LONG_ROUND; index++) {
		*cell += work(round + index) % 128 == 0;
		make_call(read_cell, index);
	}
}

static void sometimes_write(const void *args)
{
	long number = *(const long *)args;

	read_cell(args);
	if (number % 50 == 7)
		*cell += number;
	if (number % 211 == 100)
		defer_number(access("", F_OK));
}

static void writes_and_system_calls(long round)
{
	for (long index = 0; index < LONG_ROUND; index++)
		make_call(sometimes_write, round * LONG_ROUND + index);
}

static int usual_protection = READ_WRITE;

static void unprotect(int signal)
{
	digest_number(1);
	mprotect((void *)cell, PAGE, usual_protection);
}

static void handle_faults(void)
{
	map_cell();
	sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = unprotect }, NULL);
}

static void clear_cell(const void *args)
{
	plain_call(args);
	*cell = 0;
}

static void run_cell(const void *args)
{
	plain_call(args);
	((void (*)(void))(uintptr_t)cell)();
}

/* The page can still be read, and holds the same, so only the kernel can tell. */
static void protect_between(void (*function)(const void *args), long round)
{
	for (long index = 0; index < LONG_ROUND; index++) {
		bool protect = work(round + index) % 128 == 0;

		if (protect)
			CHECK(!mprotect((void *)cell, PAGE, PROT_READ));
		CHECK(!(make_call(function, index) && protect));
	}
}

static void protected_between_calls(long round)
{
	protect_between(clear_cell, round);
}

static void code_protected_between_calls(long round)
{
	protect_between(run_cell, round);
}

static uint64_t *simulated_ns;

/* Once simulated, time passes by a tick at each look, and otherwise only in coarse steps. */
int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
	const uint64_t tick_ns = 100, step_ns = 4000000, second_ns = 1000000000;
	static int (*real)(clockid_t clock_id, struct timespec * tp);
	uint64_t coarse_ns;
	int error;

	if (!real)
		real = (typeof(real))dlsym(RTLD_NEXT, "clock_gettime");
	error = real(clock_id, tp);
	if (error || !simulated_ns || clock_id != CLOCK_MONOTONIC)
		return error;
	coarse_ns = (tp->tv_sec * second_ns + tp->tv_nsec) / step_ns * step_ns;
	*simulated_ns = coarse_ns > *simulated_ns ? coarse_ns : *simulated_ns + tick_ns;
	*tp = (struct timespec){ *simulated_ns / second_ns, *simulated_ns % second_ns };
	return 0;
}

/* As on a machine where mprotect() takes no time. */
static void simulate_clock(void)
{
	handle_faults();
	simulated_ns = map_pages(1, READ_WRITE, MAP_PRIVATE);
}

static long raw_mmap(int sharing)
{
	register long flags __asm__("r10") = sharing | MAP_ANONYMOUS | MAP_FIXED;
	register long file __asm__("r8") = -1;
	register long offset __asm__("r9") = 0;
	long result = SYS_mmap;

	__asm__ volatile("syscall"
			 : "+a"(result)
			 : "D"(cell), "S"(PAGE), "d"(READ_WRITE), "r"(flags), "r"(file), "r"(offset)
			 : "rcx", "r11", "memory");
	return result;
}

/* The page holds the same and allows the same, and libc hears nothing of the change. */
static void shared_between_calls(long round)
{
	for (long index = 0; index < LONG_ROUND; index++) {
		bool share = work(round + index) % 128 == 0;

		CHECK(!share || raw_mmap(MAP_SHARED) == (long)cell);
		CHECK(!(make_call(clear_cell, index) && share));
		CHECK(!share || raw_mmap(MAP_PRIVATE) == (long)cell);
	}
}

static void generate_code(void)
{
	const uint8_t return_instruction = 0xc3;

	simulate_clock();
	*cell = return_instruction;
	usual_protection = PROT_READ | PROT_EXEC;
	CHECK(!mprotect((void *)cell, PAGE, usual_protection));
}

struct node {
	struct node *next;
	long value;
};

static struct node *list;

static void shuffle_list(void)
{
	for (long count = 0; count < 200; count++) {
		struct node *node = malloc(sizeof(*node)), **link = &list;

		CHECK(node);
		for (uint64_t skip = work(count) % (count + 1); skip && *link; skip--)
			link = &(*link)->next;
		*node = (struct node){ *link, count };
		*link = node;
	}
}

static void visit(const void *args)
{
	defer_number(work(((const struct node *)args)->value));
}

static uint64_t while_learning;

static void walk_list(long round)
{
	if (round == 2)
		while_learning = failures(CORELEND_FAILURE_MISPREDICTED);
	for (const struct node *node = list; node; node = node->next)
		corelend_call(visit, node, sizeof(*node));
}

static void visit_cell(const void *args)
{
	const long *place = args;

	defer_number(work(place[0] * 100 + place[1]));
}

/* A stride alone would be wrong at every seventh call. */
static void nested_loops(long round)
{
	static long place[2];

	for (long row = 0; row < 50; row++) {
		for (long column = 0; column < 7; column++) {
			place[0] = round * 50 + row;
			place[1] = column;
			corelend_call(visit_cell, place, sizeof(place));
		}
	}
}

static void other_call(const void *args)
{
	defer_number(~work(*(const long *)args));
}

static void functions_in_turn(long round)
{
	static long first, second;

	for (long index = 0; index < LONG_ROUND / 2; index++) {
		first++;
		corelend_call(plain_call, &first, sizeof(first));
		second -= 3;
		corelend_call(other_call, &second, sizeof(second));
	}
}

static void check_predicted(void)
{
	CHECK(failures(CORELEND_FAILURE_MISPREDICTED) - while_learning < MANY / 30);
}

static void check_both_functions(void)
{
	check_predicted();
	CHECK(first_function()[0].committed && first_function()[1].committed);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "short calls go in batches", long_loop, MANY, CORELEND_FAILURE_NONE, map_cell,
		  check_batched },
		{ "memory changed between calls", changed_between_calls, MANY,
		  CORELEND_FAILURE_CONFLICT, map_cell, check_batched },
		{ "writes and system calls in a batch", writes_and_system_calls, MANY,
		  CORELEND_FAILURE_SYSTEM_CALL, map_cell, check_batched },
		{ "a page protected between calls", protected_between_calls, MANY,
		  CORELEND_FAILURE_REMAPPED, handle_faults, check_batched },
		{ "a page protected in no time", protected_between_calls, MANY,
		  CORELEND_FAILURE_REMAPPED, simulate_clock, check_batched },
		{ "code protected in no time", code_protected_between_calls, MANY,
		  CORELEND_FAILURE_REMAPPED, generate_code, check_batched },
		{ "a page shared in no time", shared_between_calls, MANY, CORELEND_FAILURE_REMAPPED,
		  simulate_clock, check_batched },
		{ "a list walked again", walk_list, MANY, CORELEND_FAILURE_NONE, shuffle_list,
		  check_predicted },
		{ "nested loops", nested_loops, MANY, .finish = check_predicted },
		{ "functions in turn", functions_in_turn, MANY, .finish = check_both_functions },
	};

	return RUN_SCENARIOS(scenarios);
}
