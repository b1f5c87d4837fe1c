// SPDX-License-Identifier: MIT
/* Chooses where each job of a round starts and ends. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "agent/loops/runner/machine.h"
#include "agent/loops/runner/rounds.h"
#include "common/clock.h"

/* The shortest warm-up, and the longest before they start again from that. */
#define LEAST_WARMUP (40 * MICROSECOND)
#define LONGEST_WARMUP (16 * MILLISECOND)
#define LONGEST_WARMUP_ITERATIONS 4
#define LARGEST_WARMUP_SHIFT 24

/* A job is at least so many warm-ups long: while they are on trial, and once they work. */
#define TRIAL_WARMUPS 3
#define STEADY_WARMUPS 12

static uint64_t choose_warmup(void)
{
	struct loop_values *values = &rounds.level->values;
	uint64_t least = iterations_in(LEAST_WARMUP);

	if (values->warmup_shift > LARGEST_WARMUP_SHIFT ||
	    least << values->warmup_shift >
		    MAX(iterations_in(LONGEST_WARMUP), LONGEST_WARMUP_ITERATIONS))
		values->warmup_shift = 0;
	return least << values->warmup_shift;
}

/* Returns how many iterations the program is to run itself, or 0 if too few are left. */
static uint64_t choose_stretch(uint64_t warmup, int64_t left, size_t workers)
{
	const struct level *level = rounds.level;
	bool is_steady = !level->failures && loop_best_share(&level->values) > 0 && !is_eager();
	uint64_t job_ns = loop_option_ns(loop_choose_option(&level->values)), stretch;
	double even;

	if (is_eager())
		job_ns = EAGER_JOB + arc4random_uniform(3 * EAGER_JOB);
	else if (level->failures > 1)
		job_ns = MIN(job_ns, 2 * SHORTEST_JOB);
	/* The last job of a loop whose end is not known is lost. */
	if (left == INT64_MAX)
		job_ns = MIN(job_ns, MAX((monotonic_ns() - rounds.began_ns) / 4, 2 * SHORTEST_JOB));
	stretch = MAX(iterations_in(MAX(job_ns, level->least_job_ns)),
		      warmup * (is_steady ? STEADY_WARMUPS : TRIAL_WARMUPS));
	/* So that the program and the workers reach the end together. */
	even = ((double)left + workers * warmup) / (1 + workers * rounds.speed);
	if (even < 1.5 * stretch)
		stretch = even;
	if (stretch < TRIAL_WARMUPS * warmup || (int64_t)stretch >= left ||
	    stretch * level->iteration_ns < 0.5 * (is_eager() ? EAGER_JOB : SHORTEST_JOB))
		return 0;
	return stretch;
}

static void fill_job(struct worker *worker, uint64_t start, uint64_t warmup, uint64_t end)
{
	struct corelend_loop_job *job = &worker->shared->job;
	const struct level *level = rounds.level;

	job->slot = rounds.slot;
	job->snapshot_hits = start;
	job->end_hits = end;
	job->fs_base = rounds.fs_base;
	job->gs_base = rounds.gs_base;
	job->stack = runner.stack;
	job->dead_red_zone = level->loop->dead_red_zone;
	job->flush = worker->loop != level->loop || (rounds.is_fresh && level->flushes);
	job->exact_count = MIN(level->exact_count, CORELEND_LOOP_EXACT_PAGES);
	memcpy(job->exact, level->exact, sizeof(job->exact));
	worker->loop = level->loop;
	job->start.hits = start - warmup;
}

uint64_t plan_round(uint64_t hits)
{
	uint64_t gap = iterations_in(LIMIT_MARGIN), warmup, stretch, length;
	int64_t left;
	size_t count;

	if (rounds.observations < 2)
		return hits + gap + (rounds.level->iteration_ns < SHORTEST_JOB);
	left = iterations_left(hits);
	count = workers_find_free(rounds.workers);
	rounds.job_count = rounds.next_job = 0;
	if (!count)
		return hits + iterations_in(SHORTEST_JOB);
	warmup = choose_warmup();
	stretch = left > 0 ? choose_stretch(warmup, left, count) : 0;
	if (!stretch) {
		start_afresh();
		return hits + (left == INT64_MAX ? 0 : MAX(left, 0)) + gap;
	}
	/* Until a job has worked, one says as much as many. */
	if (rounds.level->failures > 1 || !rounds.level->record.committed_jobs)
		count = 1;
	length = fmax(stretch * rounds.speed - warmup, 1);
	rounds.fs_base = runner.control.fs_base;
	rounds.gs_base = runner.control.gs_base;
	for (size_t index = 0; index < count; index++) {
		uint64_t start = hits + stretch + index * length;

		fill_job(rounds.workers[index], start, warmup,
			 index + 1 < count ? start + length : 0);
	}
	rounds.job_count = count;
	rounds.is_planned = true;
	rounds.stretch_ns = stretch * rounds.level->iteration_ns;
	return hits + stretch;
}

void submit_round(void)
{
	struct loop_record *record = &rounds.level->record;

	for (size_t index = 0; index < rounds.job_count; index++) {
		struct worker *worker = rounds.workers[index];
		struct corelend_loop_job *job = &worker->shared->job;

		machine_predict(&job->start, observation(1), observation(0), job->start.hits);
		job->protected = worker->protected;
		worker->protected = false;
		worker_submit(worker);
	}
	record->jobs += rounds.job_count;
	rounds.is_planned = false;
	rounds.round_ns = rounds.left_ns;
}
