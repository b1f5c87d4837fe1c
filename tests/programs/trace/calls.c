// SPDX-License-Identifier: MIT
/* calls SCENARIO COUNT: makes COUNT calls whose conflicts and obstacles are known. */
#include <corelend/corelend.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define PAGE 4096
#define PAGE_WORDS (PAGE / sizeof(uint64_t))
#define ROWS 200
#define LAG 3
#define DISTANT_LAG 70

/* Neighbours, all of which the code names directly. */
static volatile struct {
	uint64_t hash;
	uint64_t setting;
	uint64_t sum;
	uint64_t counter;
} globals __attribute__((aligned(64))) = { .hash = 1 };

static uint64_t rows[ROWS][PAGE_WORDS] __attribute__((aligned(PAGE)));
static uint64_t *volatile results = rows[0], *shared;
static const uint64_t *frozen;
static jmp_buf out_of_call;

static uint64_t scramble(uint64_t value)
{
	return (value ^ value >> 29) * 0x9e3779b97f4a7c15ULL + 1;
}

/* A compiler may keep the address in a register, and then the code does not name it. */
static uint64_t read_setting(void)
{
	uint64_t setting;

	__asm__ volatile("mov globals + 8(%%rip), %0" : "=r"(setting) : "m"(globals.setting));
	return setting;
}

static long number_of(const void *args)
{
	return *(const long *)args;
}

static void add_to_sum(const void *data, size_t size)
{
	globals.sum = scramble(globals.sum + *(const uint64_t *)data);
}

static void report(uint64_t value)
{
	corelend_defer(add_to_sum, &value, sizeof(value));
}

static void independent(const void *args)
{
	for (int read = 0; read < 1000; read++)
		report(number_of(args) + read_setting());
}

static void chain(const void *args)
{
	for (int read = 0; read < 1000; read++)
		report(read_setting());
	globals.hash = scramble(globals.hash);
}

static void read_sum(const void *args)
{
	report(globals.sum);
}

static void count_calls(const void *args)
{
	globals.counter++;
}

static void lag_by(long number, long lag)
{
	rows[number][0] = scramble(number + (number < lag ? 0 : rows[number - lag][0]));
}

static void lag(const void *args)
{
	lag_by(number_of(args), LAG);
}

static void distant(const void *args)
{
	lag_by(number_of(args), DISTANT_LAG);
}

static void store_result(const void *args)
{
	results[number_of(args)] = scramble(number_of(args));
}

static void read_row(const void *args)
{
	report(rows[number_of(args)][0]);
}

static void use_scratch(const void *args)
{
	corelend_scratch(rows, 3 * sizeof(*rows));
	results[PAGE_WORDS] += scramble(number_of(args));
	report(results[PAGE_WORDS]);
}

static void use_heap(const void *args)
{
	uint64_t *volatile block = calloc(1000, sizeof(*block));

	block[number_of(args)] = scramble(number_of(args));
	block = realloc(block, 2000 * sizeof(*block));
	corelend_call(independent, args, sizeof(long));
	corelend_progress(1);
	report(block[number_of(args)]);
	free(block);
}

static void read_table(const void *args)
{
	for (size_t row = 0; row < ROWS; row++)
		report((frozen ?: results)[row * PAGE_WORDS]);
}

static void print(const void *args)
{
	dprintf(STDOUT_FILENO, "call %ld\n", number_of(args));
}

static void read_clock(const void *args)
{
	struct timespec now;

	if (number_of(args) % 2)
		clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	else
		results[0] = __builtin_ia32_rdtsc();
}

static void write_shared(const void *args)
{
	globals.hash = ++*shared;
}

static void jump(const void *args)
{
	if (number_of(args) % 2)
		longjmp(out_of_call, 1);
}

static void jump_once(const void *args)
{
	if (!number_of(args))
		longjmp(out_of_call, 1);
}

/* The frame of the call that was left lies untouched in the padding. */
static __attribute__((noinline)) void call_from_below(long number)
{
	char padding[4096];

	if (number)
		corelend_call(jump_once, &number, sizeof(number));
	__asm__ volatile("" : : "r"(padding) : "memory");
}

static void nest(const void *args)
{
	corelend_call(independent, args, sizeof(long));
}

static void crash(const void *args)
{
	if (number_of(args) == LAG)
		__builtin_trap();
}

static void nap(const void *args)
{
	usleep(20000);
}

static void fill_row(long number)
{
	rows[number][0] = scramble(number);
}

static void fill_all_rows_once(long number)
{
	for (long row = 0; number == 10 && row < ROWS; row++)
		fill_row(row);
}

static void freeze_once(long number)
{
	frozen = frozen ?: corelend_freeze(rows, sizeof(rows));
}

static void share_once(long number)
{
	shared = shared ?:
			  mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
			       0);
}

static void *call_and_linger(void *called)
{
	corelend_call(count_calls, NULL, 0);
	pthread_barrier_wait(called);
	pause();
	return NULL;
}

static void start_thread_once(long number)
{
	static pthread_barrier_t called;
	pthread_t thread;

	if (number == LAG && !pthread_barrier_init(&called, NULL, 2) &&
	    !pthread_create(&thread, NULL, call_and_linger, &called))
		pthread_barrier_wait(&called);
}

static void call_in_child(long number)
{
	if (number && !fork()) {
		corelend_call(count_calls, NULL, 0);
		_exit(EXIT_SUCCESS);
	}
	/* The recorder adds no child of its own. */
	while (waitpid(-1, NULL, __WALL) > 0)
		globals.counter++;
}

static void leave_coroutine(const void *args)
{
	corelend_call(count_calls, NULL, 0);
	longjmp(out_of_call, 1);
}

static void call_in_coroutine(void)
{
	corelend_call(leave_coroutine, NULL, 0);
}

/* Each stack lies below the last, which is gone, with a call on it that never returned. */
static void run_coroutines(long number)
{
	const size_t size = sizeof(rows) / LAG / PAGE * PAGE;
	static ucontext_t coroutine;

	for (volatile size_t left = LAG; left--;) {
		getcontext(&coroutine);
		coroutine.uc_stack = (stack_t){ .ss_sp = (char *)rows + left * size,
						.ss_size = size };
		makecontext(&coroutine, call_in_coroutine, 0);
		if (!setjmp(out_of_call))
			setcontext(&coroutine);
		mprotect(coroutine.uc_stack.ss_sp, size, PROT_NONE);
	}
}

static void nap_between(long number)
{
	usleep(5000);
}

static void await_input(long number)
{
	if (number == LAG && puts("waiting") >= 0 && !fflush(stdout))
		getchar();
}

static const struct scenario {
	const char *name;
	void (*call)(const void *args);
	void (*before)(long number);
} scenarios[] = {
	{ "independent", independent, NULL },
	{ "chain", chain, NULL },
	{ "gap", read_sum, NULL },
	{ "counter", count_calls, NULL },
	{ "lag", lag, NULL },
	{ "distant", distant, NULL },
	{ "results", store_result, NULL },
	{ "stream", read_row, fill_row },
	{ "phases", read_row, fill_all_rows_once },
	{ "scratch", use_scratch, NULL },
	{ "heap", use_heap, NULL },
	{ "table", read_table, NULL },
	{ "frozen", read_table, freeze_once },
	{ "print", print, NULL },
	{ "clock", read_clock, NULL },
	{ "shared", write_shared, share_once },
	{ "jump", jump, NULL },
	{ "below", jump_once, call_from_below },
	{ "nested", nest, NULL },
	{ "crash", crash, NULL },
	{ "thread", independent, start_thread_once },
	{ "fork", independent, call_in_child },
	{ "coroutines", count_calls, run_coroutines },
	{ "nap", nap, nap_between },
	{ "pause", independent, await_input },
};

int main(int argc, char **argv)
{
	const struct scenario *volatile scenario = scenarios;
	long count = strtol(argv[2], NULL, 10);

	while (strcmp(scenario->name, argv[1]))
		scenario++;
	for (volatile long next = 0; next < count; next++) {
		long number = next;

		if (scenario->before)
			scenario->before(number);
		if ((scenario->call != jump && scenario->call != jump_once) || !setjmp(out_of_call))
			corelend_call(scenario->call, &number, sizeof(number));
	}
	printf("%lx %lx %lu\n", globals.hash, globals.sum, globals.counter);
	return EXIT_SUCCESS;
}
