// SPDX-License-Identifier: MIT
/*
 * Running further ahead saves waiting, and longer jobs save overhead, but a disturbance wastes all
 * that was run ahead. So both grow with the clean run: the time that tends to pass between two
 * disturbances.
 */
#include "lib/speculate/model/job_sizing.h"

#include "lib/speculate/model/predictor.h"

/* What a job costs its worker and the program, whatever its length. */
#define JOB_OVERHEAD_NS (30 * MICROSECOND)

/* Slack grows by each wait and shrinks by this part of the work, so waits settle at that part. */
#define SLACK_DECAY_PART 128
#define LONGEST_SLACK_NS (32 * MILLISECOND)

/*
 * A job that waits its turn costs little to cancel, so all of the slack goes on the queue. One that
 * is done early is wasted, so only this much goes on the margin, in jobs and as a part of the clean
 * run.
 */
#define MARGIN_JOBS 2ULL
#define MARGIN_PART 16

/* Besides the slack, a worker holds this many jobs' worth, which lasts until it is given more. */
#define QUEUED_JOBS 2

/* Only the program's own calls submit jobs, so it keeps one after so many jobs a worker. */
#define ROUND_JOBS 2

/* Strides are not trusted, nor is the forecast walked, further than this many calls at a step. */
#define LONGEST_GAP (4ULL * MOST_JOB_CALLS)

/* An overlap scores so many successes. The first warm-up waits until byte tracking is tried. */
#define OVERLAP_SCORE 4
#define FIRST_OVERLAPS 3
#define FURTHER_OVERLAPS 2

/* A job is between these multiples of its warm-up, which is of no use beyond so many calls. */
#define SHORTEST_JOB_WARMUPS 4
#define LONGEST_JOB_WARMUPS 16
#define MOST_WARMUP_CALLS 16

/* Warm-ups end after so many jobs that they did not help. Each failed try delays the next. */
#define MOST_NEEDLESS 3
#define MOST_FAILED_WARMUPS 6

/* A worker's speed is taken over about so many jobs, none of which counts as slower than this. */
#define SPEED_JOBS 8
#define GREATEST_SLOWDOWN 3

/* Starting a worker takes the program about four times this: see job_sizing_may_grow(). */
#define GROWTH_NS (250 * MICROSECOND)

/* After so many commits without a disturbance, nothing is left to grow. */
#define LONGEST_CLEAN_RUN (1U << 20)

/* After this many failures in a row, each further one doubles the pause, up to 1,024 calls. */
#define FREE_MISSES 4
#define MOST_PAUSE_DOUBLINGS 10

/* A head start covers waking a worker, and up to fetching some hundreds of pages one by one. */
#define SHORTEST_LEAD_NS (100 * MICROSECOND)
#define COLD_LEAD_NS (2 * MILLISECOND)
#define LONGEST_LEAD_NS (8 * MILLISECOND)

/* A worker is waited for this many mean calls, since calls are uneven and it has a head start. */
#define PATIENCE_CALLS 2
#define PATIENCE_NS (20 * MICROSECOND)

/* So many failures that the runtime adapts to count as start-up costs. Commits earn more. */
#define MOST_ADAPTATIONS 12

/* The mean of calls is taken over about this long, and no fewer than these. */
#define MEAN_NS (16 * MILLISECOND)
#define FEWEST_MEAN_CALLS 8

uint64_t job_sizing_mean_call(uint64_t mean_ns, uint64_t timed, uint64_t elapsed_ns)
{
	uint64_t calls = smaller(timed, larger(MEAN_NS / (mean_ns + 1), FEWEST_MEAN_CALLS));

	calls = smaller(calls, MOST_MEAN_CALLS);
	/* One call that was preempted or blocked may no more than treble the mean. */
	if (mean_ns)
		elapsed_ns = smaller(elapsed_ns, 2 * calls * mean_ns);
	return ((calls - 1) * mean_ns + elapsed_ns) / calls ?: 1;
}

void job_sizing_start(struct job_sizing *sizing)
{
	*sizing = (struct job_sizing){ .yield = SHARE_ONE };
}

void job_sizing_note_job(struct job_sizing *sizing, uint32_t committed, uint64_t call_ns,
			 bool failed)
{
	sizing->successes += !failed;
	sizing->adaptations -= !failed && sizing->adaptations &&
			       !(sizing->successes % MOST_ADAPTATIONS);
	sizing->committed_ns += committed * call_ns;
	if (committed)
		sizing->overlaps = sizing->warmup_calls && sizing->overlaps ? sizing->overlaps - 1 :
									      0;
	else if (failed)
		job_sizing_note_warmup(sizing, false);
	if (!failed)
		sizing->lead_ns = larger(sizing->lead_ns - sizing->lead_ns / 8, SHORTEST_LEAD_NS);
	sizing->yield = share_update(sizing->yield, !failed || committed > 1);
	sizing->misses = failed && !committed ? sizing->misses + 1 : 0;
	sizing->undisturbed = smaller(sizing->undisturbed + committed, LONGEST_CLEAN_RUN);
	sizing->slack_ns -= smaller(sizing->slack_ns, committed * call_ns / SLACK_DECAY_PART);
}

bool job_sizing_note_failure(struct job_sizing *sizing, const struct job_failure *failed)
{
	bool mispredicted = failed->failure == CORELEND_FAILURE_MISPREDICTED;

	if (failed->failure == CORELEND_FAILURE_LATE)
		job_sizing_note_late(sizing);
	sizing->guessing = mispredicted && failed->confidence < SHARE_ONE / 2;
	if (failed->adapted && sizing->adaptations < MOST_ADAPTATIONS) {
		sizing->adaptations++;
		return false;
	}
	job_sizing_note_job(sizing, failed->committed, failed->call_ns, true);
	if (mispredicted || failed->failure == CORELEND_FAILURE_CONFLICT)
		job_sizing_note_disturbance(sizing);
	return true;
}

void job_sizing_note_speed(struct job_sizing *sizing, uint64_t worker_ns, uint64_t serial_ns)
{
	sizing->worker_ns += smaller(worker_ns, GREATEST_SLOWDOWN * serial_ns) -
			     sizing->worker_ns / SPEED_JOBS;
	sizing->serial_ns += serial_ns - sizing->serial_ns / SPEED_JOBS;
}

void job_sizing_note_wait(struct job_sizing *sizing, uint64_t waited_ns)
{
	sizing->slack_ns = smaller(sizing->slack_ns + waited_ns, LONGEST_SLACK_NS);
}

void job_sizing_note_cold(struct job_sizing *sizing)
{
	sizing->lead_ns = larger(sizing->lead_ns, COLD_LEAD_NS);
}

void job_sizing_note_late(struct job_sizing *sizing)
{
	sizing->lead_ns = smaller(2 * sizing->lead_ns, LONGEST_LEAD_NS);
}

void job_sizing_note_disturbance(struct job_sizing *sizing)
{
	sizing->safe_calls = (3 * sizing->safe_calls + sizing->undisturbed + 3) / 4;
	sizing->undisturbed = 0;
	sizing->lead_ns = larger(sizing->lead_ns / 2, SHORTEST_LEAD_NS);
}

bool job_sizing_note_overlap(struct job_sizing *sizing)
{
	uint32_t overlaps = sizing->warmup_calls ? FURTHER_OVERLAPS :
						   FIRST_OVERLAPS << 2 * sizing->failed_warmups;

	sizing->overlaps += OVERLAP_SCORE;
	if (sizing->overlaps <= (overlaps - 1) * OVERLAP_SCORE)
		return false;
	sizing->overlaps = 0;
	sizing->needless = 0;
	sizing->failed_warmups += sizing->warmup_calls == MOST_WARMUP_CALLS &&
				  sizing->failed_warmups < MOST_FAILED_WARMUPS;
	sizing->warmup_calls = sizing->warmup_calls < MOST_WARMUP_CALLS ?
				       2 * sizing->warmup_calls ?: 1 :
				       0;
	return true;
}

void job_sizing_note_warmup(struct job_sizing *sizing, bool used)
{
	sizing->needless = used ? 0 : sizing->needless + 1;
	if (sizing->needless >= MOST_NEEDLESS)
		sizing->warmup_calls = 0;
}

void job_sizing_note_understood(struct job_sizing *sizing)
{
	sizing->guessing = false;
	sizing->misses = 0;
	sizing->yield = SHARE_ONE;
}

/*
 * With n workers, one more saves the work that is left over n squared. That work is taken to be
 * four times what has committed, so a loop that never commits pays for one worker only.
 */
bool job_sizing_may_grow(const struct job_sizing *sizing, size_t started)
{
	return sizing->committed_ns >= started * started * GROWTH_NS;
}

/*
 * A disturbance wastes about one job, so overhead and waste are least together when a job is the
 * geometric mean of its overhead and the clean run. While most jobs fail, few are queued at once.
 */
struct job_size job_sizing_size(const struct job_sizing *sizing, uint64_t call_ns)
{
	uint64_t clean_calls = larger(sizing->safe_calls, sizing->undisturbed);
	uint64_t slowdown = sizing->worker_ns * SHARE_ONE / (sizing->serial_ns + 1), worker_ns;
	uint64_t overhead_ns = JOB_OVERHEAD_NS + sizing->warmup_calls * call_ns;
	uint64_t calls = larger(SHORTEST_JOB_WARMUPS * (uint64_t)sizing->warmup_calls, 1);
	uint64_t most = larger(LONGEST_JOB_WARMUPS * (uint64_t)sizing->warmup_calls,
			       JOB_NS / call_ns);

	while (calls < smaller(most, MOST_JOB_CALLS) &&
	       calls * (calls + 1) * call_ns < overhead_ns * (clean_calls + 1))
		calls++;
	worker_ns = call_ns * larger(slowdown, SHARE_ONE) / SHARE_ONE;
	return (struct job_size){
		.calls = calls,
		.serial_ns = call_ns,
		.call_ns = worker_ns,
		.warmup_calls = sizing->warmup_calls,
		.job_ns = (calls + sizing->warmup_calls) * worker_ns,
		.margin_ns =
			smaller(sizing->slack_ns,
				smaller(clean_calls / MARGIN_PART, MARGIN_JOBS * calls) * call_ns),
		.queue_ns = QUEUED_JOBS * calls * worker_ns +
			    smaller(sizing->slack_ns, clean_calls * call_ns / 2),
		.most_jobs = sizing->yield >= SHARE_ONE / 2 ?
				     MOST_QUEUED_JOBS - !!sizing->warmup_calls :
			     sizing->misses ? 1 :
					      2,
	};
}

uint64_t job_sizing_gap(struct job_sizing *sizing, const struct job_size *size, uint64_t start_ns,
			uint64_t own_calls, size_t workers)
{
	uint64_t ready_ns = start_ns + size->job_ns + size->margin_ns;
	uint64_t needed = (ready_ns + size->serial_ns / 2) / size->serial_ns;
	uint64_t gap = smaller(needed - smaller(needed, own_calls), LONGEST_GAP);

	gap = larger(gap, size->warmup_calls);
	if (!gap && sizing->round >= ROUND_JOBS * workers)
		gap = 1;
	sizing->round = gap ? 1 : sizing->round + 1;
	return gap;
}

uint64_t job_sizing_patience(const struct job_sizing *sizing, uint64_t call_ns, int64_t credit_ns,
			     bool exact)
{
	if (sizing->misses > 1 || !exact)
		return call_ns / 2 + PATIENCE_NS;
	/* Running a long call again is worse than waiting for a worker that was last right. */
	return PATIENCE_CALLS * call_ns + PATIENCE_NS +
	       (sizing->successes && !sizing->misses && credit_ns > 0 ? credit_ns / 2 : 0);
}

uint32_t job_sizing_pause(const struct job_sizing *sizing)
{
	return sizing->misses < FREE_MISSES ?
		       0 :
		       1U << smaller(sizing->misses - FREE_MISSES, MOST_PAUSE_DOUBLINGS);
}
