// SPDX-License-Identifier: MIT
/* Transactions that compute much and touch little, so that they gain from running side by side. */
#include "tools/workloads/tm/harness.h"

/* Operations between looks at the clock, when there are phases. */
#define CLOCK_PERIOD 256

struct cell {
	uint64_t input;
	uint64_t sum;
} __attribute__((aligned(64)));

static uint64_t cell_count = 4096;
static uint64_t round_count = 300;
static uint64_t phase_ms;
static double started_seconds;
static struct cell *cells;

static void prepare(struct worker *workers)
{
	cells = allocate(cell_count, sizeof(*cells));
	for (uint64_t index = 0; index < cell_count; index++)
		cells[index].input = index;
	require(!phase_ms || operation_count == UINT64_MAX, "--phase needs --seconds");
	started_seconds = now_seconds();
}

static one_site uint64_t accumulate(struct cell *cell, uint64_t salt, uint64_t rounds)
{
	uint64_t value;

	__transaction_atomic
	{
		uint64_t sum = cell->sum;

		value = churn(cell->input + salt, rounds) >> 48;
		cell->sum = sum + value;
	}
	return value;
}

static void work(struct worker *worker)
{
	uint64_t rounds = round_count;

	for (; has_work(worker); worker->done++) {
		struct cell *cell = &cells[random_below(worker, cell_count)];

		if (phase_ms && !(worker->done % CLOCK_PERIOD))
			rounds = (uint64_t)((now_seconds() - started_seconds) * 1000) / phase_ms %
						 2 ?
					 0 :
					 round_count;
		worker->tally += accumulate(cell, worker->done, rounds);
	}
}

static uint64_t verify(const struct worker *total)
{
	uint64_t sum = 0, result = 0;

	for (uint64_t index = 0; index < cell_count; index++) {
		sum += cells[index].sum;
		result = scramble(result + cells[index].sum);
	}
	require(sum == (uint64_t)total->tally, "an update was lost");
	return result;
}

static const struct parameter parameters[] = {
	{ "cells", &cell_count, 1, 1 << 24, "cells that are updated" },
	{ "rounds", &round_count, 0, 1 << 30, "rounds of computation in each transaction" },
	{ "phase", &phase_ms, 0, 1 << 30,
	  "milliseconds with and then without computation, in turn" },
	{ 0 },
};

const struct workload workload = { parameters, prepare, work, verify };
