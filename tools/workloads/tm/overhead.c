// SPDX-License-Identifier: MIT
/* The runtime's own costs: a transaction that is empty, or that only reads so many words. */
#include "tools/workloads/tm/harness.h"

static uint64_t read_count;
static uint64_t *words;

static void prepare(struct worker *workers)
{
	words = allocate(read_count + 1, sizeof(*words));
	for (uint64_t index = 0; index < read_count; index++)
		words[index] = 1;
}

static one_site uint64_t add_up(const uint64_t *first, uint64_t count)
{
	uint64_t sum = 0;

	__transaction_atomic
	{
		for (uint64_t index = 0; index < count; index++)
			sum += first[index];
	}
	return sum;
}

static void work(struct worker *worker)
{
	for (; has_work(worker); worker->done++)
		worker->tally += add_up(words, read_count);
}

static uint64_t verify(const struct worker *total)
{
	require((uint64_t)total->tally == total->done * read_count, "a read went wrong");
	return total->tally;
}

static const struct parameter parameters[] = {
	{ "reads", &read_count, 0, 1 << 24, "words that each transaction reads" },
	{ 0 },
};

const struct workload workload = { parameters, prepare, work, verify };
