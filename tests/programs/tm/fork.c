// SPDX-License-Identifier: MIT
/* The child of a fork sees no half transaction, and can transact and start threads. */
#include <sys/wait.h>
#include <unistd.h>

#include "tests/programs/tm/check.h"

#define BUSY_THREADS 3
#define WORDS 32

long words[WORDS];
bool yes = true;
static bool finished;

__attribute__((noipa)) static void bump(bool irrevocably)
{
	__transaction_relaxed
	{
		check(words[0] == words[WORDS - 1]);
		for (int index = 0; index < WORDS; index++)
			words[index]++;
		if (irrevocably)
			getppid();
	}
}

static void *keep_bumping(void *unused)
{
	for (long round = 0; !__atomic_load_n(&finished, __ATOMIC_RELAXED); round++)
		bump(round % 64 == 0);
	return NULL;
}

static void *bump_a_little(void *unused)
{
	for (int round = 0; round < 100; round++)
		bump(false);
	return NULL;
}

static void live_and_reap(pid_t child)
{
	int status;

	if (!child) {
		long before = words[0];

		bump(false);
		run_threads(bump_a_little, 2);
		bump(true);
		check(words[0] == before + 202);
		_exit(0);
	}
	check(waitpid(child, &status, 0) == child && status == 0);
}

static void *fork_outside(void *unused)
{
	live_and_reap(fork());
	return NULL;
}

static void fork_inside(void)
{
	pid_t child;

	__transaction_relaxed
	{
		words[0]++;
		child = fork();
		words[0]--;
	}
	live_and_reap(child);
}

static int entered[2], forked[2];

static void *wait_for_fork_in_transaction(void *unused)
{
	char byte = 0;

	__transaction_relaxed
	{
		check(write(entered[1], &byte, 1) == 1 && read(forked[0], &byte, 1) == 1);
	}
	return NULL;
}

static void fork_past_a_blocked_transaction(void)
{
	pthread_t thread;
	char byte;

	check(!pipe(entered) && !pipe(forked));
	thread = start_thread(wait_for_fork_in_transaction, 0);
	check(read(entered[0], &byte, 1) == 1);
	live_and_reap(fork());
	check(write(forked[1], &byte, 1) == 1);
	pthread_join(thread, NULL);
}

/* With any argument, runs only the case that takes a second. */
int main(int count, char **arguments)
{
	pthread_t threads[BUSY_THREADS];

	if (count > 1) {
		fork_past_a_blocked_transaction();
		return 0;
	}
	for (int index = 0; index < BUSY_THREADS; index++)
		threads[index] = start_thread(keep_bumping, 0);
	for (int round = 0; round < 8; round++) {
		bump(false);
		fork_outside(NULL);
		fork_inside();
		/* From a thread that has never run a transaction. */
		run_threads(fork_outside, 1);
	}
	__atomic_store_n(&finished, true, __ATOMIC_RELAXED);
	for (int index = 0; index < BUSY_THREADS; index++)
		pthread_join(threads[index], NULL);
	return 0;
}
