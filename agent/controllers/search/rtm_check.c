// SPDX-License-Identifier: MIT
/*
 * Two threads raise a row of counters together, mostly in hardware transactions and now and then
 * under the lock that those elide, as the htm back end does. Atomicity means that neither ever sees
 * the counters differ, and that no increment is lost.
 */
#include "agent/controllers/search/rtm_check.h"

#include <corelend/channel.h>
#include <corelend/rtm.h>
#include <pthread.h>

#include "agent/workqueue.h"
#include "common/units.h"
#include "common/clock.h"

/* On as many cache lines, so that a transaction is long enough to be seen half done. */
#define COUNTERS 8

/* One round in this many takes the lock, so that transactions also meet plain stores. */
#define LOCKED_PERIOD 8

/* Each thread must commit this often in hardware, with the other at work since its last round. */
#define WANTED_OVERLAPS 200

#define LONGEST_CHECK (20 * MILLISECOND)

/* How soon an undecided check is made again. The machine may only have been busy. */
#define RETRY_PERIOD (10 * SECOND)

struct check {
	struct {
		volatile uint64_t value;
	} __attribute__((aligned(CORELEND_CACHE_LINE))) counters[COUNTERS];
	uint32_t lock __attribute__((aligned(CORELEND_CACHE_LINE)));
	const struct rtm_operations *operations __attribute__((aligned(CORELEND_CACHE_LINE)));
	uint64_t deadline_ns;
	uint64_t rounds;
	unsigned int satisfied;
	unsigned int torn;
};

/* Returns the counters' value before, and clears *@whole if they differed. */
static uint64_t raise_counters(struct check *check, bool *whole)
{
	uint64_t first = check->counters[0].value;

	for (size_t index = 0; index < COUNTERS; index++)
		*whole &= check->counters[index].value++ == first;
	return first;
}

static bool goes_on(const struct check *check)
{
	return __atomic_load_n(&check->satisfied, __ATOMIC_RELAXED) < 2 &&
	       monotonic_ns() < check->deadline_ns;
}

static void *contend(void *context)
{
	struct check *check = context;
	uint64_t rounds = 0, overlaps = 0, last = 0;
	bool whole = true;

	for (uint64_t attempt = 1; goes_on(check); attempt++) {
		uint64_t seen;

		if (attempt % LOCKED_PERIOD) {
			if (check->operations->begin(&check->lock) != _XBEGIN_STARTED)
				continue;
			seen = raise_counters(check, &whole);
			check->operations->commit();
			if (seen != last && ++overlaps == WANTED_OVERLAPS)
				__atomic_fetch_add(&check->satisfied, 1, __ATOMIC_RELAXED);
		} else {
			if (__atomic_exchange_n(&check->lock, 1, __ATOMIC_ACQUIRE))
				continue;
			seen = raise_counters(check, &whole);
			__atomic_store_n(&check->lock, 0, __ATOMIC_RELEASE);
		}
		last = seen + 1;
		rounds++;
	}
	__atomic_fetch_add(&check->rounds, rounds, __ATOMIC_RELAXED);
	__atomic_fetch_or(&check->torn, !whole, __ATOMIC_RELAXED);
	return NULL;
}

enum rtm_verdict rtm_check(const struct rtm_operations *operations)
{
	struct check check = { .operations = operations,
			       .deadline_ns = monotonic_ns() + LONGEST_CHECK };
	pthread_t other;

	if (thread_create_nosignal(&other, contend, &check))
		return RTM_UNDECIDED;
	contend(&check);
	pthread_join(other, NULL);
	for (size_t index = 0; index < COUNTERS; index++)
		if (check.torn || check.counters[index].value != check.rounds)
			return RTM_BROKEN;
	return check.satisfied == 2 ? RTM_ATOMIC : RTM_UNDECIDED;
}

uint32_t rtm_trusted_backends(uint32_t backends, uint64_t now_ns)
{
	static const struct rtm_operations real = { corelend_rtm_begin, corelend_rtm_commit };
	const uint32_t hardware = 1U << CORELEND_BACKEND_HTM | 1U << CORELEND_BACKEND_HYBRID;
	static enum rtm_verdict verdict;
	static uint64_t due_ns;

	if (backends & hardware && verdict == RTM_UNDECIDED && now_ns >= due_ns) {
		verdict = corelend_cpu_has_rtm() ? rtm_check(&real) : RTM_BROKEN;
		due_ns = now_ns + RETRY_PERIOD;
	}
	return verdict == RTM_ATOMIC ? backends : backends & ~hardware;
}
