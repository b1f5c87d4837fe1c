// SPDX-License-Identifier: MIT
/*
 * spinner THREADS ROUNDS: threads that meet at a spin barrier after every 200,000 instructions or
 * so, for a guest whose clock counts instructions. With one thread it only computes.
 *
 * QEMU runs the next CPU at each pause, which takes it microseconds and the guest's clock one
 * nanosecond. So there is a pause only after every so many polls, or a run would take hours.
 */
#include <err.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>

#define STEPS_PER_ROUND 30000
#define POLLS_PER_PAUSE 500

static long threads, rounds;
static atomic_long arrivals;
static _Atomic uint64_t sum;

static void await(long everyone)
{
	for (;;) {
		for (int polls = 0; polls < POLLS_PER_PAUSE; polls++)
			if (arrivals >= everyone)
				return;
		__builtin_ia32_pause();
	}
}

static void *work(void *unused)
{
	for (long round = 1; round <= rounds; round++) {
		uint64_t value = round;

		for (int step = 0; step < STEPS_PER_ROUND; step++)
			value = (value ^ value >> 29) * 6364136223846793005 + step;
		sum += value;
		arrivals++;
		await(round * threads);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(EXIT_FAILURE, "usage: spinner THREADS ROUNDS");
	threads = strtol(argv[1], NULL, 10);
	rounds = strtol(argv[2], NULL, 10);
	for (long index = 1; index < threads; index++)
		if (pthread_create(&(pthread_t){ 0 }, NULL, work, NULL))
			errx(EXIT_FAILURE, "cannot start a thread");
	work(NULL);
	return EXIT_SUCCESS;
}
