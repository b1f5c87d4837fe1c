// SPDX-License-Identifier: MIT
/* Serves the parks of one loop for as long as that pays. */
#include "agent/loops/runner/rounds.h"

#include <sys/param.h>

#include "agent/loops/runner/control.h"
#include "common/clock.h"

/* Or when it has saved less than this share of the time, over so many parks. */
#define LEAST_SHARE 0.03
#define JUDGED_PARKS 24

/* A round that the end of a pass has cut to less than this is judged together with the next. */
#define SHORT_ROUND (16 * MILLISECOND)

/* Or when finding its remedies has cost the program this much, and no job has committed yet. */
#define LARGEST_TRIAL_LOSS (32 * MILLISECOND)

#define STALL_GRACE (20 * MILLISECOND)
#define MOST_STALLS 5

struct rounds rounds;

/*
 * A round counts from the end of the last, so that a loop pays for the time between its passes.
 * Its last commit is yet to be paid for, and counts against the next.
 */
static void end_round(uint64_t now_ns)
{
	struct level *level = rounds.level;
	double share = (double)rounds.round_saved_ns / (now_ns - rounds.round_ns);

	if (now_ns - rounds.round_ns < MIN(loop_option_ns(rounds.option) / 2, SHORT_ROUND))
		return;
	if (level->record.committed_jobs && !is_eager())
		loop_learn(&level->values, rounds.option, share / rounds.free_workers);
	rounds.round_saved_ns = 0;
	rounds.round_ns = now_ns;
}

/* Returns where the program goes on, and the limit at which it is to park next. */
static struct corelend_loop_counter plan_next_park(const struct worker *committed)
{
	uint64_t hits = committed ? committed->shared->answer.hits :
				    runner.control.counters[rounds.slot].hits;

	if (rounds.next_job == rounds.job_count)
		return (struct corelend_loop_counter){ hits, plan_round(hits, committed) };
	return (struct corelend_loop_counter){ hits, first_park(rounds.next_job) };
}

/* Returns the next limit, or 0 if that must be found afresh. */
static uint64_t serve_park(uint64_t parked_ns)
{
	struct corelend_loop_counter counter;
	bool has_job = rounds.next_job < rounds.job_count, protects = false, is_on_course = true;
	struct worker *worker = has_job ? rounds.workers[rounds.next_job++] : NULL;
	uint64_t iterations = 0, checked_ns;

	/* A new round is over as soon as the next job would be reached, and is likelier to work. */
	if (worker && !check_job(worker)) {
		worker = NULL;
		cancel_jobs();
	}
	if (worker) {
		iterations = count_iterations(worker);
		protects = protect_inputs(worker);
		note_success(worker);
		if (worker->shared->answer.ending == CORELEND_ENDING_EXIT)
			start_afresh();
	}
	checked_ns = monotonic_ns();
	add_saving(-(int64_t)(checked_ns - parked_ns));
	if (has_job) {
		rounds.is_fresh = !rounds.observations;
		if (rounds.next_job == rounds.job_count)
			end_round(checked_ns);
	}
	counter = plan_next_park(worker);
	if (worker) {
		/* Beforehand, since the program may exit as soon as it has the job's state. */
		passes_advance(counter.hits, checked_ns);
		is_on_course = commit_job(worker, counter, iterations, protects);
	} else {
		control_set_limit(rounds.slot, counter.limit);
	}
	if (!worker || !is_on_course)
		control_resume();
	rounds.left_ns = monotonic_ns();
	rounds.left_hits = counter.hits;
	add_saving(-(int64_t)(rounds.left_ns - checked_ns));
	if (worker && is_on_course)
		passes_add_job(iterations, worker->shared->answer.busy_ns,
			       rounds.left_ns - parked_ns);
	passes_advance(counter.hits, rounds.left_ns);
	if (rounds.is_planned && is_on_course)
		is_on_course = submit_round();
	return is_on_course ? counter.limit : 0;
}

static bool is_at_bridge(void)
{
	return rounds.next_job < rounds.job_count &&
	       rounds.workers[rounds.next_job]->shared->job.bridge_hits ==
		       runner.control.counters[rounds.slot].hits;
}

/* If it fails, the program runs those iterations itself. Returns the next limit. */
static uint64_t serve_bridge(uint64_t parked_ns)
{
	const struct worker *worker = rounds.workers[rounds.next_job];
	const struct corelend_loop_job *job = &worker->shared->job;
	int64_t cost_ns = 0;

	/* A job that is still in its warm-up would have next to nothing to commit. */
	if (__atomic_load_n(&worker->shared->answer.has_snapshot, __ATOMIC_RELAXED) &&
	    run_bridge(worker)) {
		cost_ns -= (job->snapshot_hits - job->bridge_hits) * rounds.level->iteration_ns;
	} else {
		control_set_limit(rounds.slot, job->snapshot_hits);
		control_resume();
	}
	cost_ns += monotonic_ns() - parked_ns;
	rounds.left_ns += cost_ns;
	add_saving(-cost_ns);
	return job->snapshot_hits;
}

static bool is_worth_going_on(uint64_t now_ns)
{
	struct level *level = rounds.level;
	double share;

	if (level->failures >= MOST_FAILURES ||
	    (level->failures >= FEWEST_FAILURES && !level->record.committed_jobs &&
	     now_ns > rounds.remedied_ns + FAILING_TIME))
		return false;
	if (!level->record.committed_jobs && !is_eager() &&
	    rounds.began_saved_ns - level->record.saved_ns > (int64_t)LARGEST_TRIAL_LOSS)
		return false;
	/* Iterations can grow shorter, as in a sieve. */
	if (level->iteration_ns < SHORTEST_ITERATION / 2.0 && !is_eager())
		return false;
	if (++rounds.parks < JUDGED_PARKS)
		return true;
	share = (double)(level->record.saved_ns - rounds.judged_saved_ns) /
		(now_ns - rounds.judged_ns);
	if (share < LEAST_SHARE &&
	    (level->record.outcome == LOOP_UNTRIED || level->record.outcome == LOOP_GAINED))
		level->record.outcome = level->record.committed_jobs ? LOOP_COSTLY : LOOP_TOO_SHORT;
	if (share < LEAST_SHARE &&
	    (!is_eager() || level->record.committed_jobs == rounds.judged_jobs))
		return false;
	rounds.parks = 0;
	rounds.judged_ns = now_ns;
	rounds.judged_saved_ns = level->record.saved_ns;
	rounds.judged_jobs = level->record.committed_jobs;
	return true;
}

/* A job is worth waiting for, above all if the loop is known not to end before it. */
static uint64_t choose_grace(void)
{
	const struct level *level = rounds.level;
	/* An outermost loop that has seemed to end, and has gone on, has uneven iterations. */
	uint64_t grace_ns = level->record.depth ? 0 : MIN(level->stalls, MOST_STALLS) * STALL_GRACE;

	if (rounds.next_job == rounds.job_count)
		return grace_ns;
	return grace_ns + rounds.stretch_ns / (rounds.is_counted ? 2 : 8);
}

/* A warm-up that has left the loop shows only that the program will. */
static bool has_failed_early(void)
{
	const struct corelend_loop_answer *answer;
	uint32_t ending;

	if (rounds.next_job || !rounds.job_count)
		return false;
	answer = &rounds.workers[0]->shared->answer;
	/* Pairs with the worker's store, after that of the flag. */
	ending = __atomic_load_n(&answer->ending, __ATOMIC_ACQUIRE);
	return ending != CORELEND_ENDING_NOT_YET && ending != CORELEND_ENDING_EXIT &&
	       ending != CORELEND_ENDING_FAULT && !answer->has_snapshot;
}

static uint64_t set_near_limit(void)
{
	uint64_t limit;

	start_afresh();
	rounds.left_ns = 0;
	control_read();
	limit = runner.control.counters[rounds.slot].hits + iterations_in(LIMIT_MARGIN);
	control_set_limit(rounds.slot, limit);
	return limit;
}

bool rounds_run(struct level *level)
{
	uint64_t limit = 0, now_ns = monotonic_ns();
	bool is_worth = true;

	rounds.level = level;
	rounds.slot = level->loop->slot;
	/* That was for a worker which had yet to fetch its pages. */
	level->least_job_ns = 0;
	rounds.speed = 1;
	rounds.delay_ns = 0;
	rounds.began_ns = rounds.remedied_ns = rounds.judged_ns = rounds.round_ns = now_ns;
	rounds.round_saved_ns = 0;
	rounds.began_saved_ns = rounds.judged_saved_ns = level->record.saved_ns;
	rounds.judged_jobs = level->record.committed_jobs;
	rounds.parks = 0;
	rounds.process = obstacles_check();
	overlays_invalidate();
	while (is_worth && !rounds.process.obstacle) {
		enum arrival arrival;

		limit = limit ?: set_near_limit();
		arrival = control_await(rounds.slot, limit, level->iteration_ns, choose_grace(),
					rounds.next_job < rounds.job_count && rounds.is_counted,
					has_failed_early);
		if (arrival == ARRIVAL_NEVER) {
			level->stalls++;
			break;
		}
		if (arrival == ARRIVAL_MOOT)
			abandon_job(rounds.workers[rounds.next_job++]);
		now_ns = monotonic_ns();
		if (arrival == ARRIVAL_PARKED && is_at_bridge()) {
			limit = serve_bridge(now_ns);
			continue;
		}
		if (arrival == ARRIVAL_PARKED && !observe(now_ns)) {
			control_resume();
			level->record.outcome = level->record.outcome ?: LOOP_OTHER_STACK;
			is_worth = false;
			break;
		}
		limit = arrival == ARRIVAL_PARKED ? serve_park(now_ns) : 0;
		is_worth = is_worth_going_on(now_ns);
		level_publish(level);
		if (rounds.next_job == rounds.job_count)
			workers_update();
		if (level_has_better(level))
			break;
	}
	control_set_limit(rounds.slot, 0);
	start_afresh();
	passes_end();
	if (control_read())
		control_resume();
	return is_worth;
}
