// SPDX-License-Identifier: MIT
/* Threads come and go without a leak, in any number, and may transact to the very end. */
#include <errno.h>
#include <malloc.h>

#include "tests/programs/tm/check.h"

/* More than there are admission slots, or slots in the channel. */
#define CROWD 1100
#define WORDS 1000

long words[WORDS];
static pthread_key_t key;
static pthread_barrier_t everyone;

__attribute__((noipa)) static void bump(int count)
{
	errno = EDOM;
	__transaction_atomic
	{
		for (int index = 0; index < count; index++)
			words[index]++;
	}
	check(errno == EDOM);
}

static void bump_at_exit(void *unused)
{
	bump(1);
}

static void *come_and_go(void *unused)
{
	pthread_setspecific(key, &key);
	bump(WORDS);
	return NULL;
}

static void *exit_in_transaction(void *unused)
{
	__transaction_relaxed
	{
		words[0]++;
		if (words[0])
			pthread_exit(NULL);
	}
	return NULL;
}

static void *join_crowd(void *unused)
{
	bump(1);
	pthread_barrier_wait(&everyone);
	bump(1);
	return NULL;
}

int main(void)
{
	pthread_attr_t small_stack;
	size_t in_use;

	/* mallinfo2() knows only the first arena. */
	mallopt(M_ARENA_MAX, 1);
	check(!pthread_key_create(&key, bump_at_exit));
	bump(1);
	run_threads(come_and_go, 1);
	in_use = mallinfo2().uordblks;
	for (int round = 0; round < 100; round++)
		run_threads(come_and_go, 1);
	check(mallinfo2().uordblks < in_use + 4096);
	check(words[0] == 203 && words[WORDS - 1] == 101);

	run_threads(exit_in_transaction, 2);
	check(words[0] == 205);

	pthread_attr_init(&small_stack);
	pthread_attr_setstacksize(&small_stack, 128 << 10);
	pthread_setattr_default_np(&small_stack);
	pthread_barrier_init(&everyone, NULL, CROWD);
	run_threads(join_crowd, CROWD);
	check(words[0] == 205 + 2 * CROWD);
	return 0;
}
