// SPDX-License-Identifier: GPL-2.0
/*
 * load KIND [NUMBER]: work for the tests and benchmarks of observing and lending.
 *
 *	idle COUNT	starts that many children, which sleep until it ends, and prints a line
 *	crowd COUNT	the same, but each first works for a tick or so
 *	storm COUNT	starts that many in turn, each of which works as long and exits
 *	borrow		makes long calls of corelend_call(), until it is killed
 *	compete MS	works that long for each byte of input, and prints the microseconds it waited
 */
#include <corelend/corelend.h>
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/process.h"

#define STEPS_BETWEEN_PAUSES 200
#define PAUSES_IN_A_CALL 20000
#define STORM_LIFE (4 * MILLISECOND)

/* The pause lets an emulator that has one thread go on to the next CPU. */
static void compute(void)
{
	for (volatile int step = 0; step < STEPS_BETWEEN_PAUSES; step++)
		;
	__builtin_ia32_pause();
}

static void compute_for(uint64_t duration_ns)
{
	uint64_t end_ns = monotonic_ns() + duration_ns;

	while (monotonic_ns() < end_ns)
		compute();
}

static bool forks(void)
{
	pid_t child = fork();

	if (child < 0)
		err(1, "cannot fork");
	return !child;
}

static void idle(long count, uint64_t work_ns)
{
	while (count--) {
		if (forks()) {
			prctl(PR_SET_PDEATHSIG, SIGKILL);
			compute_for(work_ns);
			_exit(pause());
		}
	}
	puts("ready");
	fflush(stdout);
	pause();
}

static void storm(long count)
{
	while (count--) {
		if (forks()) {
			compute_for(STORM_LIFE);
			_exit(0);
		}
		wait(NULL);
	}
}

static void long_call(const void *unused)
{
	for (int round = 0; round < PAUSES_IN_A_CALL; round++)
		compute();
}

static void compete(long burst_ms)
{
	uint64_t before_ns;

	setlinebuf(stdout);
	for (;;) {
		before_ns = process_schedule(getpid()).wait_ns;
		if (getchar() == EOF)
			return;
		compute_for(burst_ms * MILLISECOND);
		printf("%.0f\n",
		       (double)(process_schedule(getpid()).wait_ns - before_ns) / MICROSECOND);
	}
}

int main(int argc, char **argv)
{
	const char *kind = argc > 1 ? argv[1] : "";
	long number = argc > 2 ? strtol(argv[2], NULL, 10) : 0;

	if (!strcmp(kind, "idle"))
		idle(number, 0);
	else if (!strcmp(kind, "crowd"))
		idle(number, STORM_LIFE);
	else if (!strcmp(kind, "storm"))
		storm(number);
	else if (!strcmp(kind, "compete"))
		compete(number);
	else if (!strcmp(kind, "borrow"))
		for (uint64_t call = 0;; call++)
			corelend_call(long_call, &call, sizeof(call));
	else
		errx(2, "no such kind of load");
	return 0;
}
