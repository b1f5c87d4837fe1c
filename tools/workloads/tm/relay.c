// SPDX-License-Identifier: MIT
/*
 * Two threads pass a request to and fro, and sleep until it is theirs. An operation is one hop,
 * with a few transactions in it. Any further threads run transactions of their own until that is
 * over.
 */
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#include "tools/workloads/tm/harness.h"

#define PLAYERS 2

enum medium {
	SEMAPHORES,
	PIPES,
	CONDITION,
};

static uint64_t medium = SEMAPHORES, steps = 1, conflicts;

static sem_t semaphores[PLAYERS];
static int pipes[PLAYERS][2];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t passed = PTHREAD_COND_INITIALIZER;
static unsigned int holder = PLAYERS;

static bool finished __attribute__((aligned(128)));
static uint64_t steps_taken __attribute__((aligned(128)));
static int64_t credit __attribute__((aligned(128))), debit;

static void pass_to(unsigned int player)
{
	if (medium == SEMAPHORES) {
		sem_post(&semaphores[player]);
	} else if (medium == PIPES) {
		require(write(pipes[player][1], "", 1) == 1, "a pipe cannot be written");
	} else {
		pthread_mutex_lock(&mutex);
		holder = player;
		pthread_mutex_unlock(&mutex);
		pthread_cond_signal(&passed);
	}
}

static void await_request(unsigned int player)
{
	if (medium == SEMAPHORES) {
		while (sem_wait(&semaphores[player]))
			;
	} else if (medium == PIPES) {
		require(read(pipes[player][0], &(char){ 0 }, 1) == 1, "a pipe cannot be read");
	} else {
		pthread_mutex_lock(&mutex);
		while (holder != player)
			pthread_cond_wait(&passed, &mutex);
		pthread_mutex_unlock(&mutex);
	}
}

static void prepare(struct worker *workers)
{
	require(thread_count >= PLAYERS, "it takes two threads");
	for (unsigned int player = 0; player < PLAYERS; player++) {
		workers[player].quota = share_of(operation_count, player, PLAYERS);
		sem_init(&semaphores[player], 0, 0);
		require(!pipe(pipes[player]), "there is no descriptor for a pipe");
	}
	pass_to(0);
}

static one_site void take_step(void)
{
	__transaction_atomic
	{
		steps_taken++;
		if (conflicts) {
			credit++;
			debit--;
		}
	}
}

static one_site void transfer(void)
{
	__transaction_atomic
	{
		credit++;
		debit--;
	}
}

static void play(struct worker *worker)
{
	for (bool goes_on = true; goes_on; pass_to(!worker->index)) {
		await_request(worker->index);
		goes_on = has_work(worker);
		for (uint64_t step = 0; goes_on && step < steps; step++)
			take_step();
		worker->done += goes_on;
	}
	__atomic_store_n(&finished, true, __ATOMIC_RELAXED);
}

static void work(struct worker *worker)
{
	if (worker->index < PLAYERS)
		play(worker);
	while (!__atomic_load_n(&finished, __ATOMIC_RELAXED))
		transfer();
}

static uint64_t verify(const struct worker *total)
{
	require(steps_taken == total->done * steps, "a step was lost");
	require(credit + debit == 0, "a transfer was torn");
	return steps_taken;
}

static const struct parameter parameters[] = {
	{ "medium", &medium, SEMAPHORES, CONDITION,
	  "0 semaphores, 1 pipes, 2 a condition variable" },
	{ "conflicts", &conflicts, 0, 1, "whether a hop writes what the other threads do" },
	{ "steps", &steps, 1, 1000000, "transactions in a hop" },
	{ 0 },
};

const struct workload workload = { parameters, prepare, work, verify };
