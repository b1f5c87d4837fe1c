// SPDX-License-Identifier: MIT
/*
 * Pairs of threads hit a ball to and fro, each polling with transactions until it is theirs. An
 * operation is a hit. A last thread without a partner plays alone.
 */
#include "tools/workloads/tm/harness.h"

struct table {
	uint64_t hits;
} __attribute__((aligned(128)));

static struct table *tables;

static void prepare(struct worker *workers)
{
	tables = allocate(share_of(thread_count, 0, 2), sizeof(*tables));
}

/* Returns how many hits there had been. */
static one_site uint64_t try_hit(struct table *table, uint64_t awaited)
{
	uint64_t hits;

	__transaction_atomic
	{
		hits = table->hits;
		if (hits == awaited)
			table->hits = hits + 1;
	}
	return hits;
}

static void work(struct worker *worker)
{
	uint64_t players = (worker->index | 1) < thread_count ? 2 : 1;

	while (has_work(worker)) {
		uint64_t awaited = worker->done * players + worker->index % 2;
		uint64_t hits = try_hit(&tables[worker->index / 2], awaited);

		require(hits == awaited || hits + 1 == awaited, "the ball was hit out of turn");
		worker->done += hits == awaited;
	}
}

static uint64_t verify(const struct worker *total)
{
	uint64_t hits = 0;

	for (uint64_t index = 0; index < share_of(thread_count, 0, 2); index++)
		hits += tables[index].hits;
	require(hits == total->done, "a hit was lost");
	return hits;
}

static const struct parameter parameters[] = { { 0 } };

const struct workload workload = { parameters, prepare, work, verify };
