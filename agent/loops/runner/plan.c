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

_Static_assert(LOOP_EXITS == CORELEND_LOOP_EXITS, "a job has room for a loop's exits");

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

/* Also notes the option, for end_round(). */
static struct loop_prediction choose_prediction(uint64_t hits, uint64_t warmup, int64_t left,
						unsigned int workers)
{
	const struct level *level = rounds.level;
	bool has_gained = loop_best_share(&level->values) > 0;
	struct loop_prediction predictions[LOOP_OPTIONS];
	struct loop_outlook outlook = {
		.iteration_ns = level->iteration_ns,
		.speed = rounds.speed,
		.warmup = warmup,
		.left = left,
		.elapsed_ns = monotonic_ns() - rounds.began_ns,
		.least_job_ns = level->least_job_ns,
		.longest_job_ns = level->failures > 1 ? 2 * LOOP_SHORTEST_JOB : LONGEST_JOB,
		.workers = workers,
		.is_steady = !level->failures && has_gained && !is_eager(),
	};

	passes_foresee(hits, &outlook);
	/* Until a job has worked, one says as much as many. */
	if (level->failures > 1 || !(level->record.committed_jobs || has_gained))
		outlook.workers = 1;
	if (is_eager()) {
		outlook.longest_job_ns = EAGER_JOB + arc4random_uniform(3 * EAGER_JOB);
		outlook.least_job_ns = MAX(outlook.least_job_ns, outlook.longest_job_ns);
	}
	loop_predict(&outlook, predictions);
	rounds.option = loop_choose(&level->values, predictions);
	rounds.free_workers = outlook.workers;
	return predictions[rounds.option];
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
	job->flush = !level_is_in_nest(worker->level) || (rounds.is_fresh && level->flushes);
	job->exact_count = MIN(level->exact_count, CORELEND_LOOP_EXACT_PAGES);
	memcpy(job->exact, level->exact, sizeof(job->exact));
	memcpy(job->exits, level->loop->exits, sizeof(job->exits));
	worker->level = level;
	job->start.hits = start - warmup;
}

uint64_t plan_round(uint64_t hits)
{
	uint64_t gap = iterations_in(LIMIT_MARGIN), warmup;
	struct loop_prediction chosen;
	int64_t left;
	size_t count;

	if (rounds.observations < 2) {
		rounds.has_cancelled = false;
		/* An odd number, for machine_predict(). */
		return hits + ((gap + (rounds.level->iteration_ns < LOOP_SHORTEST_JOB)) | 1);
	}
	left = iterations_left(hits);
	count = rounds.has_cancelled ? 0 : workers_find_free(rounds.workers);
	rounds.has_cancelled = false;
	rounds.job_count = rounds.next_job = 0;
	if (!count)
		return hits + iterations_in(LOOP_SHORTEST_JOB);
	warmup = choose_warmup();
	chosen = choose_prediction(hits, warmup, left, count);
	if (!chosen.stretch) {
		start_afresh();
		return hits + (left == INT64_MAX ? 0 : MAX(left, 0)) + gap;
	}
	rounds.fs_base = runner.control.fs_base;
	rounds.gs_base = runner.control.gs_base;
	for (size_t index = 0; index < chosen.workers; index++) {
		uint64_t start = hits + chosen.stretch + index * chosen.length;

		fill_job(rounds.workers[index], start, warmup,
			 index + 1 < chosen.workers ? start + chosen.length : 0);
	}
	rounds.job_count = chosen.workers;
	rounds.is_counted = left != INT64_MAX;
	rounds.is_planned = true;
	rounds.stretch_ns = chosen.stretch * rounds.level->iteration_ns;
	return hits + chosen.stretch;
}

void submit_round(void)
{
	struct loop_record *record = &rounds.level->record;

	for (size_t index = 0; index < rounds.job_count; index++) {
		struct worker *worker = rounds.workers[index];
		struct corelend_loop_job *job = &worker->shared->job;

		machine_predict(&job->start, rounds.first, observation(1), observation(0),
				job->start.hits);
		job->protected = worker->protected;
		worker->protected = false;
		worker_submit(worker);
	}
	record->jobs += rounds.job_count;
	rounds.is_planned = false;
}
