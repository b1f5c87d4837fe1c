// SPDX-License-Identifier: MIT
/*
 * Each call is checked by itself, against all that it has read. A loop's job is checked once, at a
 * cost that follows what changed. So loops get a trial where no call has ever committed, and stay in
 * use while they save time.
 */
#include "agent/controllers/loops/calls.h"

#include <sys/param.h>

#include "common/units.h"

/* The first trial comes after this time. Each further one waits four times as long. */
#define FIRST_PATIENCE (60 * MILLISECOND)
#define MOST_RETURNS 8

#define TRIAL_TIME (300 * MILLISECOND)

/* Calls need so many to be predicted. Long calls, and loops that have gained, get more time. */
#define LEAST_CALLS 8
#define LONG_WAIT_FACTOR 16

void call_trial_step(struct call_trial *trial, const struct corelend_counts *totals,
		     int64_t saved_ns, uint64_t now_ns)
{
	uint64_t wait_ns = trial->uses_loops ? TRIAL_TIME : FIRST_PATIENCE << 2 * trial->returns;

	if (!totals->calls || (totals->calls_committed && !trial->uses_loops))
		return;
	trial->since_ns = trial->since_ns ?: now_ns;
	if (totals->calls - trial->since_calls < LEAST_CALLS || trial->saved_ns)
		wait_ns *= LONG_WAIT_FACTOR;
	if (trial->uses_loops && saved_ns > trial->saved_ns) {
		trial->saved_ns = saved_ns;
	} else if (now_ns - trial->since_ns >= wait_ns) {
		trial->returns = MIN(trial->returns + trial->uses_loops, MOST_RETURNS);
		trial->uses_loops = !trial->uses_loops;
		trial->saved_ns = 0;
	} else {
		return;
	}
	trial->since_ns = now_ns;
	trial->since_calls = totals->calls;
}
