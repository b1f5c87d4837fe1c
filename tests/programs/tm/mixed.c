// SPDX-License-Identifier: MIT
/* What a callee writes through barriers is there when its caller reads it without them. */
#include "tests/programs/tm/check.h"

struct record {
	long fields[6];
};

long source = 7, sink;

opaque static struct record make_record(void)
{
	struct record record;

	for (int index = 0; index < 6; index++)
		record.fields[index] = source + index;
	return record;
}

opaque static void fill(long *word)
{
	*word = source;
}

pure static long peek(const long *word)
{
	return *word;
}

opaque static long through_own_frame(void)
{
	long word = 0;

	fill(&word);
	return peek(&word) + make_record().fields[1];
}

static void stack(void)
{
	long word = 0;

	__transaction_atomic
	{
		sink = make_record().fields[5];
	}
	check(sink == 12);
	__transaction_atomic
	{
		fill(&word);
		sink = peek(&word) + through_own_frame();
	}
	check(sink == 22 && word == 7);
}

/* The return slot is then megabytes above the stack pointer. */
__attribute__((noipa)) static void large_frame(size_t size)
{
	__asm__ volatile("" : : "r"(__builtin_alloca(size)));
	source++;
	__transaction_atomic
	{
		sink = make_record().fields[5];
	}
	check(sink == source-- + 5);
}

static void new_blocks(void)
{
	__transaction_atomic
	{
		long *older = calloc(1, sizeof(long)), *newer = calloc(1, sizeof(long));

		fill(older);
		fill(newer);
		sink = peek(older) + peek(newer);
		free(older);
		free(newer);
	}
	check(sink == 14);
}

#define THREADS 3
#define ROUNDS 20000

static long *shared;

static void *count_up(void *unused)
{
	for (int round = 0; round < ROUNDS; round++) {
		__transaction_atomic
		{
			shared[0]++;
			shared[8]--;
			check(shared[0] + shared[8] == 0);
		}
	}
	return NULL;
}

/* One thread writes these in place, as its own stack, while the others buffer their writes. */
static void shared_stack(void)
{
	long words[9] = { 0 };
	pthread_t threads[THREADS];

	shared = words;
	for (int index = 0; index < THREADS; index++)
		threads[index] = start_thread(count_up, 0);
	count_up(NULL);
	for (int index = 0; index < THREADS; index++)
		pthread_join(threads[index], NULL);
	shared = NULL;
	check(words[0] == (THREADS + 1) * ROUNDS);
}

int main(void)
{
	for (int round = 0; round < 1000; round++) {
		stack();
		new_blocks();
	}
	large_frame(3 << 20);
	shared_stack();
	return 0;
}
