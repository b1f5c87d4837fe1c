// SPDX-License-Identifier: MIT
/*
 * Threads sleep at once while the agent finds that faster for lack of CPUs. Otherwise spinning pays
 * only if the pool's next region comes soon, so its regions are grouped into bursts. A burst ends
 * with a pause, or when another pool of the process starts work. Each burst is expected to have as
 * many regions as the one before, and after the last of them the threads hardly spin.
 *
 * A wrong guess costs one wake-up, and at most two guesses are made in a burst.
 */
#include "lib/pools/waiting.h"

#include <sys/param.h>
#include <x86intrin.h>

#include "lib/base/clock.h"
#include "lib/pools/plan.h"

/* Waking a thread takes some 30 us, which is 2% of this. */
#define PAUSE (1500 * MICROSECOND)

/* The first covers most of the imbalance of a short region. The second outlasts a pause. */
static const uint64_t spin_ns[SPIN_COUNT] = {
	[SPIN_BRIEF] = 100 * MICROSECOND,
	[SPIN_LONG] = 4 * MILLISECOND,
};

/*
 * The other pool is taken to have finished once a burst has this many regions more than the last.
 */
#define ALTERNATION_REGIONS 64

/* Regions that start closer together than this part of a pause are not timed at their end. */
#define SHORT_REGION_FRACTION 64

/* A few microseconds each. The fastest counts, since the thread may be interrupted. */
#define CALIBRATION_ROUNDS 4
#define CALIBRATION_PAUSES 128

static uint64_t ticks_per_ms, pauses_per_ms, pause_ticks;

/* The pool that last started a region. */
static struct pool *latest;

static __thread bool times_end;

void waiting_calibrate(void)
{
	uint64_t least_ns = UINT64_MAX, least_ticks = UINT64_MAX;

	for (int round = 0; round < CALIBRATION_ROUNDS; round++) {
		uint64_t began_ns = read_clock_ns(CLOCK_MONOTONIC), began_ticks = __rdtsc();

		for (int pause = 0; pause < CALIBRATION_PAUSES; pause++)
			_mm_pause();
		least_ticks = smaller(least_ticks, __rdtsc() - began_ticks);
		least_ns = smaller(least_ns, read_clock_ns(CLOCK_MONOTONIC) - began_ns);
	}
	ticks_per_ms = least_ticks * MILLISECOND / larger(least_ns, 1);
	pauses_per_ms = CALIBRATION_PAUSES * MILLISECOND / larger(least_ns, 1);
	pause_ticks = PAUSE * ticks_per_ms / MILLISECOND;
}

uint64_t spin_ticks(enum spin spin)
{
	return spin_ns[spin] * ticks_per_ms / MILLISECOND;
}

uint64_t spin_pauses(enum spin spin)
{
	return spin_ns[spin] * pauses_per_ms / MILLISECOND;
}

static bool is_short_of_cpus(const struct corelend_channel *channel, unsigned int crowd,
			     unsigned int cpus)
{
	return crowd > cpus && crowd > load(channel->teams.plan.spinners);
}

/* Returns whether the region is expected to be the last of its burst. */
static bool follow_burst(struct pool *pool, unsigned int threads, unsigned int cpus)
{
	struct burst *burst = &pool->burst;
	const struct pool *other = load(latest);
	uint64_t now = __rdtsc(), gap = now - load(burst->ticks);
	unsigned int length = load(burst->length), expected = load(burst->last_length);
	/* The thread that starts their regions belongs to both. */
	bool displaced = other && other != pool && load(other->burst.threads) + threads - 1 > cpus;

	if (displaced || gap > pause_ticks) {
		store(burst->last_length, expected = length);
		store(burst->alternates, displaced);
		length = 0;
	} else if (length > expected + ALTERNATION_REGIONS) {
		store(burst->alternates, false);
	}
	store(burst->length, ++length);
	store(burst->threads, threads);
	store(burst->ticks, now);
	store_change(latest, pool);
	times_end = gap > pause_ticks / SHORT_REGION_FRACTION;
	return expected && length - expected <= 1;
}

struct spins waiting_begin(struct pool *pool, unsigned int threads, unsigned int crowd,
			   unsigned int cpus)
{
	struct corelend_pool *record = plan_record(pool);
	struct spins spins = { SPIN_OWN, SPIN_OWN };

	store_change(pool->crowd, crowd);
	if (cpus && !(load(pool->flags) & CORELEND_POOL_WAIT_KEPT)) {
		bool is_last = follow_burst(pool, threads, cpus);

		spins.within = spins.after = pool->ops->usual_spin;
		if (is_short_of_cpus(plan_channel(), crowd, cpus)) {
			count(record->sleeping);
			spins.within = spins.after = SPIN_NONE;
		} else if (load(pool->burst.alternates)) {
			count(record->alternating);
			spins.within = SPIN_BRIEF;
			spins.after = is_last ? SPIN_NONE : SPIN_BRIEF;
		} else if (is_last) {
			count(record->pausing);
			spins.after = SPIN_BRIEF;
		}
	}
	store_change(pool->within, spins.within == SPIN_BRIEF ? SPIN_BRIEF : pool->ops->usual_spin);
	return spins;
}

/* Or a long region would count as a pause. */
void waiting_end(struct pool *pool)
{
	if (times_end)
		store(pool->burst.ticks, __rdtsc());
}

enum spin waiting_within(const struct pool *pool, const struct corelend_channel *channel)
{
	unsigned int cpus = plan_cpus(channel);
	enum spin spin = is_short_of_cpus(channel, load(pool->crowd), cpus) ? SPIN_NONE :
									      load(pool->within);

	return cpus && spin != SPIN_OWN && plan_stands(channel) ? spin : SPIN_OWN;
}
