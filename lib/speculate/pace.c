// SPDX-License-Identifier: MIT
/*
 * The length of jobs grows while they commit and halves when one fails. The program's own share is
 * an integral controller, which settles where its waits for workers equal theirs for it.
 */
#include "lib/speculate/pace.h"

#include "lib/speculate/predictor.h"

/* The program plans only at calls of its own, so it keeps some. It needs no more than threefold. */
#define LEAST_OWN_SHARE (SHARE_ONE / 2)
#define GREATEST_OWN_SHARE (3 * SHARE_ONE)

/* What a whole job's wait changes. It is small because its effect shows only LANES jobs later. */
#define OWN_SHARE_STEP (SHARE_ONE / 32)

/* After this many failures in a row, each further one doubles the rest, up to 1,024 calls. */
#define FREE_MISSES 4
#define MOST_REST_DOUBLINGS 10

/* A head start covers waking a worker, and up to fetching some hundreds of pages one by one. */
#define SHORTEST_LEAD_NS (200 * MICROSECOND)
#define COLD_LEAD_NS (2 * MILLISECOND)
#define LONGEST_LEAD_NS (8 * MILLISECOND)
#define MOST_LEAD_CALLS 512

/* A job spans at most this part of the calls that tend to commit between two conflicts. */
#define SAFE_PART 6ULL

void pace_start(struct pace *pace)
{
	*pace = (struct pace){ .yield = SHARE_ONE, .longest = 2, .own_share = SHARE_ONE };
}

void pace_note_job(struct pace *pace, uint32_t committed, bool failed)
{
	pace->successes += !failed;
	if (!failed)
		pace->lead_ns = larger(pace->lead_ns - pace->lead_ns / 8, SHORTEST_LEAD_NS);
	pace->yield = share_update(pace->yield, !failed || committed > 1);
	pace->misses = failed && !committed ? pace->misses + 1 : 0;
	if (failed)
		pace->longest = larger(larger(pace->longest / 2, committed), 1);
	else
		pace->longest = smaller(
			smaller(pace->longest + pace->longest / 2, 4 * committed) + 1, MOST_CALLS);
	pace->undisturbed = smaller(pace->undisturbed + committed, SAFE_PART * MOST_CALLS);
	pace->longest = smaller(pace->longest,
				1 + larger(pace->safe_calls, pace->undisturbed) / SAFE_PART);
}

void pace_note_wait(struct pace *pace)
{
	pace->own_share = smaller(pace->own_share + OWN_SHARE_STEP, GREATEST_OWN_SHARE);
}

void pace_note_idleness(struct pace *pace, uint64_t job_ns, uint64_t idle_ns)
{
	uint64_t less = OWN_SHARE_STEP * smaller(idle_ns, job_ns) / (job_ns + 1);

	pace->own_share = larger(pace->own_share - less, LEAST_OWN_SHARE);
}

void pace_note_cold(struct pace *pace)
{
	pace->lead_ns = larger(pace->lead_ns, COLD_LEAD_NS);
}

void pace_note_late(struct pace *pace)
{
	pace->lead_ns = smaller(2 * pace->lead_ns, LONGEST_LEAD_NS);
}

/* The longer a job and its head start, the likelier that it spans the next update. */
void pace_note_conflict(struct pace *pace)
{
	pace->safe_calls = (3 * pace->safe_calls + pace->undisturbed + 3) / 4;
	pace->undisturbed = 0;
	pace->lead_ns = larger(pace->lead_ns / 2, SHORTEST_LEAD_NS);
}

void pace_note_understood(struct pace *pace)
{
	pace->guessing = false;
	pace->misses = 0;
	pace->yield = larger(pace->yield, SHARE_ONE / 2);
}

uint32_t pace_lead_calls(const struct pace *pace, uint64_t call_ns)
{
	uint64_t job_calls = call_ns ? smaller(pace->longest, (JOB_NS + call_ns - 1) / call_ns) : 1;

	return job_calls + (call_ns ? smaller(pace->lead_ns / call_ns, MOST_LEAD_CALLS) : 0);
}

/* While most attempts fail, running far ahead only wastes more. */
size_t pace_lanes(const struct pace *pace)
{
	return pace->yield >= SHARE_ONE / 2 ? LANES : pace->misses ? 1 : 2;
}

uint32_t pace_own_calls(struct pace *pace, uint32_t calls)
{
	uint32_t parts = pace->owed + calls * pace->own_share;

	pace->owed = parts % SHARE_ONE;
	return parts / SHARE_ONE;
}

uint32_t pace_rest(const struct pace *pace)
{
	return pace->misses < FREE_MISSES ?
		       0 :
		       1U << smaller(pace->misses - FREE_MISSES, MOST_REST_DOUBLINGS);
}
