// SPDX-License-Identifier: MIT
/*
 * Fork handlers that were registered before the runtime's run while it has transactions stopped.
 * They may transact, start threads that do, and wait for a thread that wants to.
 */
#include <semaphore.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/programs/tm/check.h"

#define BUSY_THREADS 2
#define FORKS 8

/* For handlers_host.c. */
void before_fork(void);
void in_parent(void);
void in_child(void);

long counter, mirror;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static sem_t locked, forking;
static bool wants_mutex, finished;
static pthread_t restarted;

opaque static void add_one(long *word)
{
	++*word;
}

void __attribute__((transaction_safe)) (*add)(long *) = add_one;

__attribute__((noipa)) static void *bump(void *unused)
{
	__transaction_atomic
	{
		check(counter == mirror);
		add(&counter);
		mirror++;
	}
	return NULL;
}

void before_fork(void)
{
	if (wants_mutex)
		sem_post(&forking);
	pthread_mutex_lock(&mutex);
	bump(NULL);
}

void in_parent(void)
{
	bump(NULL);
	pthread_mutex_unlock(&mutex);
}

void in_child(void)
{
	restarted = start_thread(bump, 0);
	in_parent();
}

static void fork_and_reap(void)
{
	pid_t child = fork();
	int status;

	if (!child) {
		bump(NULL);
		_exit(pthread_join(restarted, NULL));
	}
	check(waitpid(child, &status, 0) == child && status == 0);
}

static void *keep_bumping(void *unused)
{
	while (!__atomic_load_n(&finished, __ATOMIC_RELAXED))
		bump(NULL);
	return NULL;
}

static void *bump_under_mutex(void *unused)
{
	pthread_mutex_lock(&mutex);
	sem_post(&locked);
	sem_wait(&forking);
	bump(NULL);
	pthread_mutex_unlock(&mutex);
	return NULL;
}

static void fork_past_a_locked_mutex(void)
{
	pthread_t thread;

	sem_init(&locked, 0, 0);
	sem_init(&forking, 0, 0);
	wants_mutex = true;
	thread = start_thread(bump_under_mutex, 0);
	sem_wait(&locked);
	fork_and_reap();
	pthread_join(thread, NULL);
}

/* With any argument, runs only the case that takes a second. */
int main(int count, char **arguments)
{
	pthread_t threads[BUSY_THREADS];

	if (count > 1) {
		fork_past_a_locked_mutex();
		return 0;
	}
	for (int index = 0; index < BUSY_THREADS; index++)
		threads[index] = start_thread(keep_bumping, 0);
	for (int round = 0; round < FORKS; round++)
		fork_and_reap();
	__atomic_store_n(&finished, true, __ATOMIC_RELAXED);
	for (int index = 0; index < BUSY_THREADS; index++)
		pthread_join(threads[index], NULL);
	return 0;
}
