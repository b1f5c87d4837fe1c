// SPDX-License-Identifier: MIT
/* Whatever the limit, threads that wait for each other get on, and none starves. */
#include <unistd.h>

#include "tests/programs/tm/check.h"

#define THREADS 6
#define ROUNDS 40
#define WORDS 4096

long counter, words[WORDS];
static pthread_barrier_t barrier;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

__attribute__((noipa)) static long add(long amount)
{
	long before;

	__transaction_atomic
	{
		before = counter;
		if (amount)
			counter += amount;
	}
	return before;
}

static void *meet_at_barrier(void *unused)
{
	for (int round = 1; round <= ROUNDS; round++) {
		add(1);
		pthread_barrier_wait(&barrier);
		check(add(0) == round * THREADS);
		pthread_barrier_wait(&barrier);
	}
	return NULL;
}

static void *take_turns_by_condition(void *number)
{
	for (int round = 0; round < ROUNDS; round++) {
		pthread_mutex_lock(&mutex);
		while (add(0) % THREADS != (long)number)
			pthread_cond_wait(&changed, &mutex);
		add(1);
		pthread_cond_broadcast(&changed);
		pthread_mutex_unlock(&mutex);
	}
	return NULL;
}

static void *take_turns_by_polling(void *number)
{
	for (int round = 0; round < ROUNDS; round++) {
		while (add(0) % THREADS != (long)number)
			;
		add(1);
	}
	return NULL;
}

__attribute__((noipa)) static void move(long *from, long *to, bool irrevocably)
{
	__transaction_relaxed
	{
		--*from;
		++*to;
		if (irrevocably)
			getppid();
	}
}

__attribute__((noipa)) static void audit(void)
{
	__transaction_atomic
	{
		long sum = 0;

		for (int index = 0; index < WORDS; index++)
			sum += words[index];
		check(!sum);
	}
}

/* Each keeps up the pressure until all have done their share, so one that starved would hang. */
static void *compete(void *number)
{
	static int satisfied;
	unsigned int seed = (uintptr_t)number;

	for (long done = 1; __atomic_load_n(&satisfied, __ATOMIC_RELAXED) < THREADS; done++) {
		if (!number)
			audit();
		else
			move(&words[rand_r(&seed) % WORDS], words, (uintptr_t)number == 1);
		if (done == ROUNDS)
			__atomic_fetch_add(&satisfied, 1, __ATOMIC_RELAXED);
	}
	return NULL;
}

int main(void)
{
	pthread_barrier_init(&barrier, NULL, THREADS);
	run_threads(meet_at_barrier, THREADS);
	run_threads(take_turns_by_condition, THREADS);
	run_threads(take_turns_by_polling, THREADS);
	check(counter == 3 * ROUNDS * THREADS);
	run_threads(compete, THREADS);
	return 0;
}
