// SPDX-License-Identifier: MIT
/* A cancel takes back exactly its own transaction, however that is nested, called or compiled. */
#include <malloc.h>
#include <semaphore.h>
#include <unistd.h>

#include "tests/programs/tm/check.h"

/* Enough for samples, which run instrumented, to fall on every kind of transaction. */
#define ROUNDS 1000

/* Beyond any threshold at which malloc() turns to mmap(). */
#define MAPPED_SIZE (64 << 20)

long outer, middle, inner;
bool yes = true;

opaque static void update_then_cancel(long amount)
{
	__transaction_atomic
	{
		inner -= amount;
		if (inner < 0)
			__transaction_cancel;
	}
}

static void read_modify_write(void)
{
	inner = 10;
	update_then_cancel(11);
	check(inner == 10);
	update_then_cancel(3);
	check(inner == 7);
}

static void cancel_in_callee(void)
{
	outer = inner = 0;
	__transaction_atomic
	{
		outer++;
		inner += 5;
		update_then_cancel(6);
		update_then_cancel(1);
		outer += inner;
	}
	check(outer == 5 && inner == 4);
}

static void cancel_in_callee_of_irrevocable(void)
{
	inner = 0;
	__transaction_relaxed
	{
		fflush(stdout);
		inner++;
		update_then_cancel(2);
	}
	check(inner == 1);
}

opaque static void cancel_around_commit(void)
{
	__transaction_atomic
	{
		middle++;
		update_then_cancel(-1);
		if (yes)
			__transaction_cancel;
	}
}

static void committed_child_goes_with_parent(void)
{
	outer = middle = inner = 0;
	__transaction_atomic
	{
		outer++;
		cancel_around_commit();
	}
	check(outer == 1 && middle == 0 && inner == 0);
}

static void lexically_nested(void)
{
	outer = inner = 0;
	__transaction_atomic
	{
		outer = 1;
		__transaction_atomic
		{
			outer = 2;
			inner = 2;
			if (yes)
				__transaction_cancel;
		}
		outer += 10;
	}
	check(outer == 11 && inner == 0);
}

/* Clang, which lints this file, cannot parse an outer cancel. */
#ifndef __clang__
/* clang-format off */
__attribute__((transaction_may_cancel_outer, noipa)) static void cancel_everything(void)
{
	__transaction_atomic {
		inner++;
		if (yes)
			__transaction_cancel [[outer]];
	}
}

static void outer_cancel(void)
{
	outer = inner = 0;
	__transaction_atomic [[outer]] {
		outer++;
		cancel_everything();
		outer++;
	}
	check(outer == 0 && inner == 0);
}
/* clang-format on */
#else
void outer_cancel(void);
#endif

opaque static void fill_then_cancel(long *words, int count, bool cancel)
{
	__transaction_atomic
	{
		for (int index = 0; index < count; index++)
			words[index] += index + 1;
		if (cancel)
			__transaction_cancel;
	}
}

opaque static long use_own_frame(void)
{
	long words[200] = { 0 };

	fill_then_cancel(words, 200, false);
	fill_then_cancel(words, 200, true);
	return words[199];
}

/* The inner cancel must restore the frame; the outer one must leave it, since it has returned. */
static void frames_within_the_transaction(void)
{
	outer = 0;
	__transaction_atomic
	{
		outer = use_own_frame();
		check(outer == 200);
		if (yes)
			__transaction_cancel;
	}
	check(outer == 0);
}

static void local_variables(int index)
{
	long words[8] = { 0 };

	__transaction_atomic
	{
		words[index % 8] = outer + 1;
		if (yes)
			__transaction_cancel;
	}
	for (int word = 0; word < 8; word++)
		check(!words[word]);
}

long *block;

static void allocation(void)
{
	long *kept = calloc(4, sizeof(long));

	check(kept);
	block = kept;
	__transaction_atomic
	{
		free(block);
		block = malloc(1000);
		if (yes)
			__transaction_cancel;
	}
	check(block == kept && !kept[0] && !kept[1]);
	__transaction_atomic
	{
		free(block);
		block = calloc(4, sizeof(long));
		fill_then_cancel(block, 4, false);
		fill_then_cancel(block, 4, true);
	}
	check(block[3] == 4);
	free(block);
}

opaque static long first_of(const long *words)
{
	return *words;
}

opaque static void read_new_block_then_cancel(void)
{
	__transaction_atomic
	{
		long *words = calloc(1, MAPPED_SIZE);

		if (!first_of(words))
			__transaction_cancel;
		free(words);
	}
}

static sem_t invitation;

pure static void invite_commit(void)
{
	sem_post(&invitation);
	usleep(1000);
}

static void *commit_when_invited(void *unused)
{
	sem_wait(&invitation);
	update_then_cancel(-1);
	return NULL;
}

/* The block is unmapped by the cancel, and the other thread's commit forces a validation. */
static void cancel_frees_what_was_read(void)
{
	pthread_t thread;

	sem_init(&invitation, 0, 0);
	thread = start_thread(commit_when_invited, 0);
	outer = 0;
	__transaction_atomic
	{
		read_new_block_then_cancel();
		invite_commit();
		outer++;
	}
	pthread_join(thread, NULL);
	check(outer == 1);
}

int main(void)
{
	size_t in_use = 0;

	for (int round = 0; round < ROUNDS; round++) {
		read_modify_write();
		cancel_in_callee();
		cancel_in_callee_of_irrevocable();
		committed_child_goes_with_parent();
		lexically_nested();
		outer_cancel();
		frames_within_the_transaction();
		local_variables(round);
		allocation();
		in_use = in_use ?: mallinfo2().uordblks;
	}
	/* The logs may have grown since, but not by a block each round. */
	check(mallinfo2().uordblks < in_use + ROUNDS * 100);
	for (int round = 0; round < 10; round++)
		cancel_frees_what_was_read();
	return 0;
}
