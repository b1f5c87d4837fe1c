// SPDX-License-Identifier: MIT
/*
 * Prints the nanoseconds that corelend_progress() takes on one thread, and on each of two at once.
 */
#include <corelend/corelend.h>
#include <err.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/units.h"
#include "common/clock.h"

#define CALLS 50000000

static void *count(void *ns)
{
	uint64_t began_ns = monotonic_ns();

	for (long call = 0; call < CALLS; call++)
		corelend_progress(1);
	*(double *)ns = (double)(monotonic_ns() - began_ns) / CALLS;
	return NULL;
}

int main(void)
{
	double alone, first, second;
	pthread_t other;

	count(&alone);
	if (pthread_create(&other, NULL, count, &second))
		errx(EXIT_FAILURE, "cannot start a thread");
	count(&first);
	pthread_join(other, NULL);
	printf("%f %f\n", alone, fmax(first, second));
	return EXIT_SUCCESS;
}
