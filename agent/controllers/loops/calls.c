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

/* Loops that have gained get longer to do so again. */
#define TRIAL_TIME (300 * MILLISECOND)
#define GAINING_TIME (5 * SECOND)

/*
 * A wait also lasts for as many calls as it takes to commit one, or a loop's first job. The wait for
 * calls also ends if the program makes no more.
 */
#define LEAST_CALLS 8
#define LEAST_TRIAL_CALLS 32
#define QUIET_TIME (4 * SECOND)

static bool is_over(const struct call_trial *trial, uint64_t now_ns)
{
	uint64_t wait_ns = trial->saved_ns   ? GAINING_TIME :
			   trial->uses_loops ? TRIAL_TIME :
					       FIRST_PATIENCE << 2 * trial->returns;

	return now_ns - trial->since_ns >= wait_ns &&
	       (trial->calls - trial->since_calls >=
			(trial->uses_loops ? LEAST_TRIAL_CALLS : LEAST_CALLS) ||
		(!trial->uses_loops && now_ns - trial->called_ns >= QUIET_TIME));
}

void call_trial_step(struct call_trial *trial, const struct corelend_counts *totals,
		     int64_t saved_ns, uint64_t now_ns)
{
	if (!totals->calls || (totals->calls_committed && !trial->uses_loops))
		return;
	trial->since_ns = trial->since_ns ?: now_ns;
	if (totals->calls != trial->calls)
		trial->called_ns = now_ns;
	trial->calls = totals->calls;
	if (trial->uses_loops && saved_ns > trial->saved_ns) {
		trial->saved_ns = saved_ns;
	} else if (is_over(trial, now_ns)) {
		trial->returns = MIN(trial->returns + trial->uses_loops, MOST_RETURNS);
		trial->uses_loops = !trial->uses_loops;
		trial->saved_ns = 0;
	} else {
		return;
	}
	trial->since_ns = now_ns;
	trial->since_calls = totals->calls;
}

void call_trial_pause(struct call_trial *trial, const struct corelend_counts *totals)
{
	*trial = (struct call_trial){ .returns = trial->returns, .since_calls = totals->calls };
}
