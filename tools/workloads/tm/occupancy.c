// SPDX-License-Identifier: MIT
/*
 * Shows a limit on threads at work. At each interval it prints "inside N", the most threads that
 * were in transactions at once since the last line. The transactions do not conflict, and nap so
 * that the number does not depend on how many cores there are.
 */
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "tools/workloads/tm/harness.h"

/*
 * A transaction that wrote waits, outside, for those that overlapped it. If all did, the threads
 * could settle into two shifts and never be inside together.
 */
#define VISITS_PER_WRITE 4

struct counter {
	uint64_t visits;
} __attribute__((aligned(128)));

static uint64_t interval_ms = 100, nap_us = 200;
static struct counter *counters;
static uint32_t inside, most_inside;

static void prepare(struct worker *workers)
{
	counters = allocate(thread_count, sizeof(*counters));
}

/* It has no barriers, so no restart can come between its two counts. */
__attribute__((transaction_pure, noinline)) static void linger(void)
{
	uint32_t now = __atomic_add_fetch(&inside, 1, __ATOMIC_RELAXED);
	uint32_t most = __atomic_load_n(&most_inside, __ATOMIC_RELAXED);

	while (most < now && !__atomic_compare_exchange_n(&most_inside, &most, now, true,
							  __ATOMIC_RELAXED, __ATOMIC_RELAXED))
		;
	usleep(nap_us);
	__atomic_sub_fetch(&inside, 1, __ATOMIC_RELAXED);
}

static one_site void visit(struct counter *counter)
{
	__transaction_atomic
	{
		linger();
		counter->visits++;
	}
}

static one_site uint64_t pass_by(void)
{
	__transaction_atomic
	{
		linger();
		return nap_us;
	}
}

static void work(struct worker *worker)
{
	double printed = now_seconds();

	for (; has_work(worker); worker->done++) {
		if (worker->done % VISITS_PER_WRITE) {
			pass_by();
		} else {
			visit(&counters[worker->index]);
			worker->tally++;
		}
		if (worker->index || now_seconds() - printed < interval_ms / 1e3)
			continue;
		printed = now_seconds();
		printf("inside %" PRIu32 "\n",
		       __atomic_exchange_n(&most_inside, 0, __ATOMIC_RELAXED));
		fflush(stdout);
	}
}

static uint64_t verify(const struct worker *total)
{
	uint64_t visits = 0;

	for (uint64_t index = 0; index < thread_count; index++)
		visits += counters[index].visits;
	require(visits == (uint64_t)total->tally, "an update was lost");
	return total->done;
}

static const struct parameter parameters[] = {
	{ "interval", &interval_ms, 1, 1 << 20, "milliseconds between lines" },
	{ "nap", &nap_us, 1, 1 << 19, "microseconds in each transaction" },
	{ 0 },
};

const struct workload workload = { parameters, prepare, work, verify };
