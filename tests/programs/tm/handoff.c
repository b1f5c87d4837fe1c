// SPDX-License-Identifier: MIT
/*
 * A transaction that has seen another's commit may wait for what that thread does next. So once it
 * has committed, a thread must not wait for any transaction that comes after its own.
 */
#include <poll.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <unistd.h>

#include "tests/programs/tm/check.h"

#define ROUNDS 12
#define DAWDLE_US 500
#define PREEMPTION_MS 4

long announced, elsewhere;
static sem_t delivered;
static pthread_t announcer;
static bool finished, announcing;

pure static void dawdle(void)
{
	usleep(DAWDLE_US);
}

static void be_preempted(int signal)
{
	poll(NULL, 0, PREEMPTION_MS);
}

pure static void delay_announcer(void)
{
	dawdle();
	if (__atomic_exchange_n(&announcing, false, __ATOMIC_RELAXED))
		pthread_kill(announcer, SIGUSR1);
}

/* Keeps each commit waiting for a while, which lets the receiver begin in the meantime. */
static void *stand_by(void *unused)
{
	while (!__atomic_load_n(&finished, __ATOMIC_RELAXED)) {
		__transaction_atomic
		{
			if (!elsewhere)
				delay_announcer();
		}
	}
	return NULL;
}

__attribute__((noipa)) static void announce(long round)
{
	__transaction_atomic
	{
		announced = round;
	}
	sem_post(&delivered);
}

__attribute__((noipa)) static bool receive_irrevocably(long round)
{
	bool received;

	__transaction_relaxed
	{
		sched_yield();
		received = announced >= round && !sem_wait(&delivered);
	}
	return received;
}

/* A restart may call it again. */
pure static void await_delivery(void)
{
	sem_wait(&delivered);
	sem_post(&delivered);
}

__attribute__((noipa)) static bool receive_speculatively(long round)
{
	bool received;

	__transaction_atomic
	{
		received = announced >= round;
		if (received)
			await_delivery();
		else
			dawdle();
	}
	return received && !sem_wait(&delivered);
}

static void *receive(void *irrevocably)
{
	for (long round = 1; round <= ROUNDS; round++) {
		while (!(irrevocably ? receive_irrevocably : receive_speculatively)(round))
			usleep(3 * DAWDLE_US);
	}
	return NULL;
}

static void hand_over(bool irrevocably)
{
	pthread_t receiver;

	announced = 0;
	receiver = start_thread(receive, irrevocably);
	for (long round = 1; round <= ROUNDS; round++) {
		int undelivered = 1;

		__atomic_store_n(&announcing, true, __ATOMIC_RELAXED);
		announce(round);
		while (undelivered) {
			dawdle();
			sem_getvalue(&delivered, &undelivered);
		}
	}
	pthread_join(receiver, NULL);
}

static sem_t may_end;

static void *transact_then_end(void *unused)
{
	announce(1);
	sem_wait(&may_end);
	return NULL;
}

static void join_in_transaction(void)
{
	pthread_t thread = start_thread(transact_then_end, 0);

	while (sem_wait(&delivered))
		;
	__transaction_relaxed
	{
		sem_post(&may_end);
		pthread_join(thread, NULL);
	}
}

int main(void)
{
	pthread_t bystander;

	sem_init(&delivered, 0, 0);
	sem_init(&may_end, 0, 0);
	announcer = pthread_self();
	signal(SIGUSR1, be_preempted);
	bystander = start_thread(stand_by, 0);
	hand_over(true);
	hand_over(false);
	__atomic_store_n(&finished, true, __ATOMIC_RELAXED);
	pthread_join(bystander, NULL);
	join_in_transaction();
	return 0;
}
