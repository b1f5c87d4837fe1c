// SPDX-License-Identifier: MIT
/*
 * Sleeping costs every region a wake-up or two, and spinning costs a time slice whenever a thread
 * has lost its CPU. With short regions and a light or passing neighbour the first is the greater, so
 * the load alone cannot decide. The way that starts more regions a second is kept. The other's rate
 * grows stale as the load and the program's phase move, so it is tried again, ever less often.
 */
#include "agent/teams/waits.h"

#include <sys/param.h>

#include "agent/units.h"

/* Several time slices, so that a window meets its part of the preemptions. */
#define WINDOW (30 * MILLISECOND)

/* Regions a second. Sleeping adds about 50 us to each, so below this it loses under 5%. */
#define LEAST_RATE 1000

/* Tries come 4, 16 and then 2 to this power of windows apart, when they cost under 3%. */
#define MOST_DOUBLINGS 5

void waits_step(struct waits *waits, uint64_t regions, uint64_t now_ns)
{
	uint64_t elapsed_ns = now_ns - waits->began_ns;
	bool is_first = !waits->began_ns, is_stale;
	double rate;

	if (!is_first && elapsed_ns < WINDOW)
		return;
	rate = is_first ? 0 : (double)(regions - waits->regions) * SECOND / elapsed_ns;
	waits->began_ns = now_ns;
	waits->regions = regions;
	if (!waits->spins && rate < LEAST_RATE)
		return;
	is_stale = ++waits->windows >= 1U << MIN(2 * waits->retries, MOST_DOUBLINGS);
	if (rate > waits->other_rate && !is_stale)
		return;
	waits->retries += is_stale;
	waits->spins = !waits->spins;
	waits->other_rate = rate;
	waits->windows = 0;
}
