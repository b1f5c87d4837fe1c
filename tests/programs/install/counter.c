// SPDX-License-Identifier: MIT
/* Threads count in transactions, until there is a file named "stop". Prints how far they came. */
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#define THREADS 4
#define BATCH 1000

static long shared;

static __attribute__((noinline)) void count_one(void)
{
	__transaction_atomic
	{
		shared++;
	}
}

static void *count(void *own)
{
	do {
		for (int step = 0; step < BATCH; step++)
			count_one();
		*(long *)own += BATCH;
	} while (access("stop", F_OK));
	return NULL;
}

int main(void)
{
	long own[THREADS] = { 0 }, total = 0;
	pthread_t threads[THREADS];

	for (int index = 0; index < THREADS; index++)
		pthread_create(&threads[index], NULL, count, &own[index]);
	for (int index = 0; index < THREADS; index++) {
		pthread_join(threads[index], NULL);
		total += own[index];
	}
	printf("%ld\n", shared);
	return shared != total;
}
