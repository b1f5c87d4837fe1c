// SPDX-License-Identifier: MIT
/*
 * Three phases that repeat, with a barrier after each, and that each want another configuration:
 * tiny transactions on a few counters, long computations inside transactions that seldom conflict,
 * and computations between transactions that all conflict.
 */
#include <pthread.h>

#include "tools/workloads/tm/harness.h"

#define COUNTERS 4
#define CELLS 4096
#define BINS 64

/* An operation of each phase takes about as long, on one thread. */
#define COUNTS_PER_OPERATION 400
#define ROUNDS_INSIDE 2000
#define ROUNDS_BETWEEN 2000

static uint64_t length = 10000;

static uint64_t counters[COUNTERS] __attribute__((aligned(128)));
static uint64_t bins[BINS] __attribute__((aligned(128)));
static struct cell {
	uint64_t sum, visits;
} __attribute__((aligned(64))) cells[CELLS];

static pthread_barrier_t barrier;
static bool finished;

static one_site void count(unsigned int counter)
{
	__transaction_atomic
	{
		counters[counter]++;
	}
}

static void count_often(struct worker *worker)
{
	unsigned int first = random_below(worker, COUNTERS);

	for (unsigned int index = 0; index < COUNTS_PER_OPERATION; index++)
		count((first + index) % COUNTERS);
}

static one_site void compute_inside(struct worker *worker)
{
	struct cell *cell = &cells[random_below(worker, CELLS)];

	__transaction_atomic
	{
		cell->sum += churn(cell->visits++, ROUNDS_INSIDE);
	}
}

static one_site void compute_between(struct worker *worker)
{
	uint64_t value = churn(random_below(worker, UINT32_MAX), ROUNDS_BETWEEN);

	__transaction_atomic
	{
		for (unsigned int bin = 0; bin < BINS; bin++)
			bins[bin] += value >> bin & 1;
	}
}

static void prepare(struct worker *workers)
{
	pthread_barrier_init(&barrier, NULL, thread_count);
}

static void work(struct worker *worker)
{
	static void (*const phases[])(struct worker *) = { count_often, compute_inside,
							   compute_between };

	for (uint64_t left = operation_count, phase = 0; left && !finished; phase++) {
		uint64_t operations = left < length ? left : length;
		uint64_t share = share_of(operations, worker->index, thread_count);

		left -= operations;
		worker->done += share;
		worker->tally += phase % 3 ? 0 : share * COUNTS_PER_OPERATION;
		while (share--)
			phases[phase % 3](worker);
		/* One thread decides for all, and only after whole rounds. */
		if (pthread_barrier_wait(&barrier) && phase % 3 == 2)
			finished = stopping();
		pthread_barrier_wait(&barrier);
	}
}

static uint64_t verify(const struct worker *total)
{
	uint64_t counted = 0, result = 0;

	for (unsigned int counter = 0; counter < COUNTERS; counter++)
		counted += counters[counter];
	require(counted == (uint64_t)total->tally, "an increment was lost");
	for (unsigned int cell = 0; cell < CELLS; cell++)
		result = scramble(result ^ cells[cell].sum);
	for (unsigned int bin = 0; bin < BINS; bin++)
		result = scramble(result ^ bins[bin]);
	return result;
}

const struct workload workload = {
	.parameters =
		(const struct parameter[]){
			{ "length", &length, 1, INT64_MAX, "operations in each phase" },
			{ 0 },
		},
	.prepare = prepare,
	.work = work,
	.verify = verify,
};
