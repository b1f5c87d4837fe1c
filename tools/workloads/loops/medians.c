// SPDX-License-Identifier: MIT
/* The medians of random samples of different sizes. Each trial seeds its own random numbers. */
#include <stdlib.h>

#include "tools/workloads/loops/digest.h"
#include "tools/workloads/serial/random.h"

#define TRIALS 3000

static double medians[TRIALS];

static int compare(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

int main(void)
{
	for (int trial = 0; trial < TRIALS; trial++) {
		uint64_t state = seeded(trial);
		size_t count = 500 + below(&state, 4000);
		double *sample = malloc(count * sizeof(*sample));

		if (!sample) {
			perror("malloc");
			return 1;
		}
		for (size_t index = 0; index < count; index++)
			sample[index] = uniform(&state);
		qsort(sample, count, sizeof(*sample), compare);
		medians[trial] = sample[count / 2];
		free(sample);
	}
	print_digest(medians, sizeof(medians));
	return 0;
}
