// SPDX-License-Identifier: MIT
/*
 * Runs regions that gain from two threads, while a busy process of another kind comes and goes.
 * Prints how many milliseconds passed, each time, until its teams had the right size and kept it.
 */
#include <err.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/units.h"
#include "common/clock.h"

#define STEPS 100000
#define PHASE SECOND

/*
 * A size is kept if this share of a window's regions have it. A trial takes half of 32 ms at most.
 */
#define WINDOW (50 * MILLISECOND)
#define KEPT_SHARE 0.7

static int run_region(void)
{
	static volatile double result __attribute__((unused));
	double sum = 0;
	int size = 0;

#pragma omp parallel num_threads(2) reduction(+ : size, sum)
	{
		size++;
#pragma omp for
		for (int step = 0; step < STEPS; step++)
			sum += sqrt(step);
	}
	result += sum;
	return size;
}

/* Returns the end of the last window in which the size was not kept. */
static double run_phase(int wanted)
{
	uint64_t began_ns = monotonic_ns(), now_ns = began_ns;
	double adapted_ms = 0;

	while (now_ns - began_ns < PHASE) {
		unsigned int regions = 0, right = 0;

		for (uint64_t end_ns = now_ns + WINDOW; now_ns < end_ns; regions++) {
			right += run_region() == wanted;
			now_ns = monotonic_ns();
		}
		if (right < KEPT_SHARE * regions)
			adapted_ms = (double)(now_ns - began_ns) / MILLISECOND;
	}
	return adapted_ms;
}

int main(void)
{
	double started_ms;
	pid_t neighbour;

	run_phase(2);
	neighbour = fork();
	if (neighbour < 0)
		err(EXIT_FAILURE, "fork");
	if (!neighbour) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		for (;;)
			monotonic_ns();
	}
	started_ms = run_phase(1);
	kill(neighbour, SIGKILL);
	waitpid(neighbour, NULL, 0);
	printf("%f %f\n", started_ms, run_phase(2));
	return EXIT_SUCCESS;
}
