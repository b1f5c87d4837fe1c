// SPDX-License-Identifier: MIT
/*
 * Running further ahead saves waiting, and longer jobs save overhead, but a disturbance wastes all
 * that was run ahead. So both grow with the time that tends to pass between two disturbances.
 */
#include "lib/speculate/pace.h"

#include "lib/speculate/predictor.h"

/* What a job costs its worker and the program, whatever its length. */
#define JOB_OVERHEAD_NS (30 * MICROSECOND)

/* Slack grows by each wait and shrinks by this part of the work, so waits settle at that part. */
#define SLACK_DECAY_PART 128
#define LONGEST_SLACK_NS (32 * MILLISECOND)

/*
 * A job that waits its turn costs little to cancel, so all of the slack goes on the queue. One that
 * is done early is wasted, so only this much goes on the margin, in jobs and as a part of the calm.
 */
#define MARGIN_JOBS 2ULL
#define MARGIN_PART 16

/* Besides the slack, a worker holds this many jobs' worth, which lasts until the next plan. */
#define QUEUED_JOBS 2

/* The program plans only at calls of its own, so it keeps one after so many jobs a worker. */
#define ROUND_JOBS 2

/* Strides are not trusted, nor is the forecast walked, further than this many calls at a step. */
#define LONGEST_GAP (4ULL * MOST_CALLS)

/* An overlap scores so many successes. The first step waits for tracking by the byte to be tried. */
#define OVERLAP_SCORE 4
#define FIRST_OVERLAPS 3
#define FURTHER_OVERLAPS 2

/* A job is between these multiples of its rehearsal, which is of no use beyond so many calls. */
#define LEAST_REHEARSED_PART 4
#define GREATEST_REHEARSED_PART 16
#define MOST_REHEARSED 16

/* Rehearsing ends after so many jobs that it did not help. Each vain try makes the next rarer. */
#define MOST_NEEDLESS 3
#define MOST_VAIN_TRIES 6

/* A worker's speed is taken over about so many jobs, none of which counts as slower than this. */
#define SPEED_JOBS 8
#define GREATEST_SLOWDOWN 3

/* Starting a worker takes the program about four times this: see pace_may_grow(). */
#define GROWTH_NS (250 * MICROSECOND)

/* After so many commits without a disturbance, nothing is left to grow. */
#define LONGEST_CALM (1U << 20)

/* After this many failures in a row, each further one doubles the rest, up to 1,024 calls. */
#define FREE_MISSES 4
#define MOST_REST_DOUBLINGS 10

/* A head start covers waking a worker, and up to fetching some hundreds of pages one by one. */
#define SHORTEST_LEAD_NS (100 * MICROSECOND)
#define COLD_LEAD_NS (2 * MILLISECOND)
#define LONGEST_LEAD_NS (8 * MILLISECOND)

/* A worker is waited for this many mean calls, since calls are uneven and it has a head start. */
#define PATIENCE_CALLS 2
#define PATIENCE_NS (20 * MICROSECOND)

/* So many failures that teach something count as start-up costs. Commits earn further ones. */
#define MOST_LESSONS 12

/* The mean of calls is taken over about this long, and no fewer than these. */
#define MEAN_NS (16 * MILLISECOND)
#define FEWEST_MEAN_CALLS 8

uint64_t pace_mean_call(uint64_t mean_ns, uint64_t timed, uint64_t elapsed_ns)
{
	uint64_t calls = smaller(timed, larger(MEAN_NS / (mean_ns + 1), FEWEST_MEAN_CALLS));

	calls = smaller(calls, MOST_MEAN_CALLS);
	/* One call that was preempted or blocked may no more than treble the mean. */
	if (mean_ns)
		elapsed_ns = smaller(elapsed_ns, 2 * calls * mean_ns);
	return ((calls - 1) * mean_ns + elapsed_ns) / calls ?: 1;
}

void pace_start(struct pace *pace)
{
	*pace = (struct pace){ .yield = SHARE_ONE };
}

void pace_note_job(struct pace *pace, uint32_t committed, uint64_t call_ns, bool failed)
{
	pace->successes += !failed;
	pace->lessons -= !failed && pace->lessons && !(pace->successes % MOST_LESSONS);
	pace->committed_ns += committed * call_ns;
	if (committed)
		pace->overlaps = pace->rehearsed && pace->overlaps ? pace->overlaps - 1 : 0;
	else if (failed)
		pace_note_rehearsal(pace, false);
	if (!failed)
		pace->lead_ns = larger(pace->lead_ns - pace->lead_ns / 8, SHORTEST_LEAD_NS);
	pace->yield = share_update(pace->yield, !failed || committed > 1);
	pace->misses = failed && !committed ? pace->misses + 1 : 0;
	pace->undisturbed = smaller(pace->undisturbed + committed, LONGEST_CALM);
	pace->slack_ns -= smaller(pace->slack_ns, committed * call_ns / SLACK_DECAY_PART);
}

bool pace_note_mishap(struct pace *pace, const struct mishap *mishap)
{
	bool mispredicted = mishap->failure == CORELEND_FAILURE_MISPREDICTED;

	if (mishap->failure == CORELEND_FAILURE_LATE)
		pace_note_late(pace);
	pace->guessing = mispredicted && mishap->confidence < SHARE_ONE / 2;
	if (mishap->lesson && pace->lessons < MOST_LESSONS) {
		pace->lessons++;
		return false;
	}
	pace_note_job(pace, mishap->committed, mishap->call_ns, true);
	if (mispredicted || mishap->failure == CORELEND_FAILURE_CONFLICT)
		pace_note_disturbance(pace);
	return true;
}

void pace_note_speed(struct pace *pace, uint64_t worker_ns, uint64_t serial_ns)
{
	pace->worker_ns += smaller(worker_ns, GREATEST_SLOWDOWN * serial_ns) -
			   pace->worker_ns / SPEED_JOBS;
	pace->serial_ns += serial_ns - pace->serial_ns / SPEED_JOBS;
}

void pace_note_wait(struct pace *pace, uint64_t waited_ns)
{
	pace->slack_ns = smaller(pace->slack_ns + waited_ns, LONGEST_SLACK_NS);
}

void pace_note_cold(struct pace *pace)
{
	pace->lead_ns = larger(pace->lead_ns, COLD_LEAD_NS);
}

void pace_note_late(struct pace *pace)
{
	pace->lead_ns = smaller(2 * pace->lead_ns, LONGEST_LEAD_NS);
}

void pace_note_disturbance(struct pace *pace)
{
	pace->safe_calls = (3 * pace->safe_calls + pace->undisturbed + 3) / 4;
	pace->undisturbed = 0;
	pace->lead_ns = larger(pace->lead_ns / 2, SHORTEST_LEAD_NS);
}

bool pace_note_overlap(struct pace *pace)
{
	uint32_t overlaps = pace->rehearsed ? FURTHER_OVERLAPS :
					      FIRST_OVERLAPS << 2 * pace->vain_tries;

	pace->overlaps += OVERLAP_SCORE;
	if (pace->overlaps <= (overlaps - 1) * OVERLAP_SCORE)
		return false;
	pace->overlaps = 0;
	pace->needless = 0;
	pace->vain_tries += pace->rehearsed == MOST_REHEARSED && pace->vain_tries < MOST_VAIN_TRIES;
	pace->rehearsed = pace->rehearsed < MOST_REHEARSED ? 2 * pace->rehearsed ?: 1 : 0;
	return true;
}

void pace_note_rehearsal(struct pace *pace, bool used)
{
	pace->needless = used ? 0 : pace->needless + 1;
	if (pace->needless >= MOST_NEEDLESS)
		pace->rehearsed = 0;
}

void pace_note_understood(struct pace *pace)
{
	pace->guessing = false;
	pace->misses = 0;
	pace->yield = SHARE_ONE;
}

/*
 * With n workers, one more saves the work that is left over n squared. That work is taken to be four
 * times what has committed, so a loop that never commits pays for one worker only.
 */
bool pace_may_grow(const struct pace *pace, size_t started)
{
	return pace->committed_ns >= started * started * GROWTH_NS;
}

/*
 * A disturbance wastes about one job, so overhead and waste are least together when a job is the
 * geometric mean of its overhead and the calm. While most attempts fail, few are made at once.
 */
struct stride pace_stride(const struct pace *pace, uint64_t call_ns)
{
	uint64_t calm_calls = larger(pace->safe_calls, pace->undisturbed);
	uint64_t slowdown = pace->worker_ns * SHARE_ONE / (pace->serial_ns + 1), worker_ns;
	uint64_t overhead_ns = JOB_OVERHEAD_NS + pace->rehearsed * call_ns;
	uint64_t calls = larger(LEAST_REHEARSED_PART * (uint64_t)pace->rehearsed, 1);
	uint64_t most = larger(GREATEST_REHEARSED_PART * (uint64_t)pace->rehearsed,
			       JOB_NS / call_ns);

	while (calls < smaller(most, MOST_CALLS) &&
	       calls * (calls + 1) * call_ns < overhead_ns * (calm_calls + 1))
		calls++;
	worker_ns = call_ns * larger(slowdown, SHARE_ONE) / SHARE_ONE;
	return (struct stride){
		.calls = calls,
		.serial_ns = call_ns,
		.call_ns = worker_ns,
		.rehearsed = pace->rehearsed,
		.job_ns = (calls + pace->rehearsed) * worker_ns,
		.margin_ns =
			smaller(pace->slack_ns,
				smaller(calm_calls / MARGIN_PART, MARGIN_JOBS * calls) * call_ns),
		.queue_ns = QUEUED_JOBS * calls * worker_ns +
			    smaller(pace->slack_ns, calm_calls * call_ns / 2),
		.lanes = pace->yield >= SHARE_ONE / 2 ? LANES - !!pace->rehearsed :
			 pace->misses		      ? 1 :
							2,
	};
}

uint64_t pace_gap(struct pace *pace, const struct stride *stride, uint64_t start_ns,
		  uint64_t own_calls, size_t workers)
{
	uint64_t ready_ns = start_ns + stride->job_ns + stride->margin_ns;
	uint64_t needed = (ready_ns + stride->serial_ns / 2) / stride->serial_ns;
	uint64_t gap = smaller(needed - smaller(needed, own_calls), LONGEST_GAP);

	gap = larger(gap, stride->rehearsed);
	if (!gap && pace->round >= ROUND_JOBS * workers)
		gap = 1;
	pace->round = gap ? 1 : pace->round + 1;
	return gap;
}

uint64_t pace_patience(const struct pace *pace, uint64_t call_ns, int64_t credit_ns, bool exact)
{
	if (pace->misses > 1 || !exact)
		return call_ns / 2 + PATIENCE_NS;
	/* Running a long call again is worse than waiting for a worker that was last right. */
	return PATIENCE_CALLS * call_ns + PATIENCE_NS +
	       (pace->successes && !pace->misses && credit_ns > 0 ? credit_ns / 2 : 0);
}

uint32_t pace_rest(const struct pace *pace)
{
	return pace->misses < FREE_MISSES ?
		       0 :
		       1U << smaller(pace->misses - FREE_MISSES, MOST_REST_DOUBLINGS);
}
