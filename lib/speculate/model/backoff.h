/* SPDX-License-Identifier: MIT */
/* While there is nothing to gain, the runtime backs off: it lets calls pass unobserved. */
#ifndef CORELEND_SPECULATE_MODEL_BACKOFF_H
#define CORELEND_SPECULATE_MODEL_BACKOFF_H

#include "lib/speculate/model/job_sizing.h"

/* A commit costs about this, so no shorter call can gain. */
#define SHORTEST_CALL_NS (3 * MICROSECOND)

/* Observing again costs some 20 microseconds each time, so this keeps the loss under 0.5%. */
#define BACKOFF_NS (8 * MILLISECOND)

/* For calls that are too short to gain, even a coarse clock is read only this seldom. */
#define CALLS_BETWEEN_LOOKS 8

/**
 * struct backoff - all zeroes at first
 * @until_ns: calls go unobserved until then; 0 while they are observed
 * @began_at: the program's count of calls when that began
 * @skips: how many calls pass before the next look at the clock
 * @too_short: the calls were last found too short to gain
 * @observed: how many calls were observed since the last back-off
 * @observe_until: short calls do not bring on the next before @observed is this
 */
struct backoff {
	uint64_t until_ns;
	uint64_t began_at;
	uint32_t skips;
	bool too_short;
	uint64_t observed;
	uint64_t observe_until;
};

/* During a back-off, whether a call may pass without a look at the clock. */
static inline bool backoff_skips_clock(struct backoff *backoff)
{
	if (backoff->skips && --backoff->skips)
		return true;
	backoff->skips = backoff->too_short ? CALLS_BETWEEN_LOOKS : 0;
	return false;
}

/* @calls is how many the program has made. */
static inline void backoff_end(struct backoff *backoff, uint64_t calls)
{
	/* A few short calls say little if the others, or the code between them, took far longer. */
	bool were_longer = calls - backoff->began_at < BACKOFF_NS / (2 * SHORTEST_CALL_NS);

	backoff->observe_until = were_longer ? 2 * MOST_MEAN_CALLS : 0;
	backoff->until_ns = 0;
	backoff->observed = 0;
}

#endif
