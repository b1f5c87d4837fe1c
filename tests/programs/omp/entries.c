// SPDX-License-Identifier: MIT
/*
 * Starts a team through each of libgomp's entry points, as compilers old and new do. Prints for each
 * its name, the team's size, how many members saw the dynamic flag, the flag afterwards, and whether
 * the work came out right.
 */
#include <omp.h>
#include <stdbool.h>
#include <stdio.h>

#define ITEMS 100
#define SECTIONS 8
#define SUM_TO(count) ((count) * ((count) + 1) / 2)

#define TEAM void (*code)(void *), void *data, unsigned int threads
#define LOOP TEAM, long start, long end, long step

void GOMP_parallel(TEAM, unsigned int flags);
void GOMP_parallel_start(TEAM);
void GOMP_parallel_end(void);
void GOMP_parallel_sections(TEAM, unsigned int count, unsigned int flags);
void GOMP_parallel_sections_start(TEAM, unsigned int count);
unsigned int GOMP_sections_next(void);
void GOMP_sections_end(void);
void GOMP_loop_end(void);
/* This one serves every schedule. */
bool GOMP_loop_runtime_next(long *start, long *end);

static struct {
	int size, dynamic;
	long sum;
} seen;

static void attend(void)
{
	__atomic_fetch_add(&seen.size, 1, __ATOMIC_RELAXED);
	__atomic_fetch_add(&seen.dynamic, omp_get_dynamic(), __ATOMIC_RELAXED);
}

static void run_plain(void *sum)
{
	attend();
	for (long item = omp_get_thread_num() + 1; item <= ITEMS; item += omp_get_num_threads())
		__atomic_fetch_add((long *)sum, item, __ATOMIC_RELAXED);
}

static void run_sections(void *sum)
{
	attend();
	for (unsigned int section; (section = GOMP_sections_next());)
		__atomic_fetch_add((long *)sum, section, __ATOMIC_RELAXED);
	GOMP_sections_end();
}

static void run_loop(void *sum)
{
	attend();
	for (long start, end; GOMP_loop_runtime_next(&start, &end);)
		for (long item = start; item < end; item++)
			__atomic_fetch_add((long *)sum, item, __ATOMIC_RELAXED);
	GOMP_loop_end();
}

static void report(const char *name, long sum)
{
	printf("%s %d %d %d %s\n", name, seen.size, seen.dynamic, omp_get_dynamic(),
	       seen.sum == sum ? "right" : "wrong");
	seen.size = seen.dynamic = 0;
	seen.sum = 0;
}

#define WHOLE(name, parameters, ...)                                     \
	do {                                                             \
		extern void name parameters;                             \
		name(run_loop, &seen.sum, 0, 1, ITEMS + 1, __VA_ARGS__); \
		report(#name, SUM_TO(ITEMS));                            \
	} while (0)

#define OPENING(name, parameters, ...)                                   \
	do {                                                             \
		extern void name parameters;                             \
		name(run_loop, &seen.sum, 0, 1, ITEMS + 1, __VA_ARGS__); \
		run_loop(&seen.sum);                                     \
		GOMP_parallel_end();                                     \
		report(#name, SUM_TO(ITEMS));                            \
	} while (0)

static void start_loops(void)
{
	WHOLE(GOMP_parallel_loop_static, (LOOP, long, unsigned int), 1, 7, 0);
	WHOLE(GOMP_parallel_loop_dynamic, (LOOP, long, unsigned int), 1, 7, 0);
	WHOLE(GOMP_parallel_loop_guided, (LOOP, long, unsigned int), 1, 7, 0);
	WHOLE(GOMP_parallel_loop_nonmonotonic_dynamic, (LOOP, long, unsigned int), 1, 7, 0);
	WHOLE(GOMP_parallel_loop_nonmonotonic_guided, (LOOP, long, unsigned int), 1, 7, 0);
	WHOLE(GOMP_parallel_loop_runtime, (LOOP, unsigned int), 1, 0);
	WHOLE(GOMP_parallel_loop_nonmonotonic_runtime, (LOOP, unsigned int), 1, 0);
	WHOLE(GOMP_parallel_loop_maybe_nonmonotonic_runtime, (LOOP, unsigned int), 1, 0);
	OPENING(GOMP_parallel_loop_static_start, (LOOP, long), 1, 7);
	OPENING(GOMP_parallel_loop_dynamic_start, (LOOP, long), 1, 7);
	OPENING(GOMP_parallel_loop_guided_start, (LOOP, long), 1, 7);
	OPENING(GOMP_parallel_loop_runtime_start, (LOOP), 1);
}

static void start_reductions(void)
{
	long sum = 0;

#pragma omp parallel reduction(task, + : sum)
	{
		attend();
#pragma omp single
		for (long item = 1; item <= ITEMS; item++) {
#pragma omp task in_reduction(+ : sum)
			sum += item;
		}
	}
	seen.sum = sum;
	report("GOMP_parallel_reductions", SUM_TO(ITEMS));
}

int main(void)
{
	GOMP_parallel(run_plain, &seen.sum, 0, 0);
	report("GOMP_parallel", SUM_TO(ITEMS));
	GOMP_parallel_start(run_plain, &seen.sum, 0);
	run_plain(&seen.sum);
	GOMP_parallel_end();
	report("GOMP_parallel_start", SUM_TO(ITEMS));
	GOMP_parallel_sections(run_sections, &seen.sum, 0, SECTIONS, 0);
	report("GOMP_parallel_sections", SUM_TO(SECTIONS));
	GOMP_parallel_sections_start(run_sections, &seen.sum, 0, SECTIONS);
	run_sections(&seen.sum);
	GOMP_parallel_end();
	report("GOMP_parallel_sections_start", SUM_TO(SECTIONS));
	start_loops();
	start_reductions();
#pragma omp teams num_teams(1) thread_limit(8)
#pragma omp parallel
	run_plain(&seen.sum);
	report("GOMP_teams_reg", SUM_TO(ITEMS));
	return 0;
}
