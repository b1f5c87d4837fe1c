// SPDX-License-Identifier: MIT
/*
 * Counts primes with a pool of threads, of which corelend chooses how many run.
 *
 *	cc -O2 -pthread pool.c $(pkg-config --cflags --libs corelend) -o pool
 *	corelend run -- ./pool 64 30000000
 */
#include <corelend/corelend.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MOST_WORKERS 1024
#define BATCH 1000
#define NAP_US 2000

static unsigned long workers, limit;
static atomic_ulong next, primes;

static int is_prime(unsigned long number)
{
	for (unsigned long divisor = 2; divisor * divisor <= number; divisor++)
		if (number % divisor == 0)
			return 0;
	return number > 1;
}

static void *work(void *rank)
{
	while (next < limit) {
		unsigned long start, end, found = 0;

		/* Stand aside between tasks, holding nothing. Worker 0 never has to. */
		if ((uintptr_t)rank >= corelend_threads(workers)) {
			usleep(NAP_US);
			continue;
		}
		start = atomic_fetch_add(&next, BATCH);
		for (end = start; end < start + BATCH && end < limit; end++)
			found += is_prime(end);
		primes += found;
		corelend_progress(end - start);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t threads[MOST_WORKERS];
	uintptr_t started = 1;

	workers = argc == 3 ? strtoul(argv[1], NULL, 10) : 0;
	if (!workers || workers > MOST_WORKERS) {
		fprintf(stderr, "usage: pool WORKERS LIMIT, with 1 to %d workers\n", MOST_WORKERS);
		return EXIT_FAILURE;
	}
	limit = strtoul(argv[2], NULL, 10);
	while (started < workers && !pthread_create(&threads[started], NULL, work, (void *)started))
		started++;
	work(0);
	while (--started)
		pthread_join(threads[started], NULL);
	printf("%lu primes\n", (unsigned long)primes);
	return EXIT_SUCCESS;
}
