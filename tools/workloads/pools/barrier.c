// SPDX-License-Identifier: MIT
/* The membrane, with a thread for each CPU. After each step they spin at a barrier. */
#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "tools/workloads/pools/membrane.h"

static long threads;
static atomic_long arrivals;

static void *work(void *argument)
{
	long index = (long)argument;
	int first = 1 + (SIDE - 2) * index / threads, end = 1 + (SIDE - 2) * (index + 1) / threads;

	for (int step = 0; step < STEPS; step++) {
		for (int row = first; row < end; row++)
			membrane_advance(step, row);
		arrivals++;
		while (arrivals < (step + 1) * threads)
			__builtin_ia32_pause();
	}
	return NULL;
}

int main(void)
{
	cpu_set_t allowed;
	pthread_t thread;

	if (sched_getaffinity(0, sizeof(allowed), &allowed))
		err(EXIT_FAILURE, "sched_getaffinity");
	threads = CPU_COUNT(&allowed);
	membrane_start();
	for (long index = 1; index < threads; index++)
		if (pthread_create(&thread, NULL, work, (void *)index))
			errx(EXIT_FAILURE, "cannot start a thread");
	work(NULL);
	membrane_print();
	return EXIT_SUCCESS;
}
