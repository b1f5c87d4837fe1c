// SPDX-License-Identifier: MIT
/* Linked with -z initfirst and loaded after the runtime, this runs before the runtime's constructor. */
#include "tests/programs/tm/check.h"

#define THREADS 2
#define ROUNDS 1000

long counter;

__attribute__((noipa)) static void add_one(void)
{
	__transaction_atomic
	{
		counter++;
	}
}

static void *count_up(void *unused)
{
	for (int round = 0; round < ROUNDS; round++)
		add_one();
	return NULL;
}

__attribute__((constructor)) static void count_early(void)
{
	/* This thread then has a slot, so the others do not run alone. */
	add_one();
	run_threads(count_up, THREADS);
	printf("%ld\n", counter);
}
