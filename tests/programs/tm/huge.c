// SPDX-License-Identifier: MIT
/* A transaction of any size runs in the memory that it needs uninstrumented, and a little more. */
#include <sys/resource.h>

#include "tests/programs/tm/check.h"

/* Logged in full, these would take 256 MiB for the reads and 96 MiB for the writes. */
#define WORDS (1L << 22)
#define PASSES 8
#define ALLOWANCE_KIB (80 << 10)

long *words, sum;

opaque static long add_up(const long *all)
{
	long total = 0;

	for (long index = 0; index < WORDS; index++)
		total += all[index];
	return total;
}

int main(void)
{
	struct rusage usage;

	words = calloc(WORDS, sizeof(*words));
	check(words);
	__transaction_atomic
	{
		for (long index = 0, *all = words; index < WORDS; index++)
			all[index] = index & 1;
	}
	__transaction_atomic
	{
		for (int pass = 0; pass < PASSES; pass++)
			sum += add_up(words);
	}
	check(sum == PASSES * WORDS / 2);
	getrusage(RUSAGE_SELF, &usage);
	check(usage.ru_maxrss < (long)(WORDS * sizeof(*words) >> 10) + ALLOWANCE_KIB);
	return 0;
}
