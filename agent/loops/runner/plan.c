// SPDX-License-Identifier: MIT
/* Chooses where each job of a round starts and ends. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "agent/loops/runner/libc.h"
#include "agent/loops/runner/machine.h"
#include "agent/loops/runner/rounds.h"
#include "common/clock.h"

/* The shortest warm-up, and the longest before they start again from that. */
#define LEAST_WARMUP (40 * MICROSECOND)
#define LONGEST_WARMUP (16 * MILLISECOND)
#define LONGEST_WARMUP_ITERATIONS 4
#define LARGEST_WARMUP_SHIFT 24
/* With fewer, no job would fit in a pass. */
#define WARMUPS_PER_PASS 8

#define LONGEST_FIRST_JOB (8 * MILLISECOND)

static uint64_t choose_warmup(void)
{
	struct loop_values *values = &rounds.level->values;
	double longest_ns = fmin(LONGEST_WARMUP, level_pass_ns(rounds.level) / WARMUPS_PER_PASS);
	uint64_t least = iterations_in(LEAST_WARMUP);

	if (values->warmup_shift > LARGEST_WARMUP_SHIFT ||
	    least << values->warmup_shift >
		    MAX(iterations_in(longest_ns), LONGEST_WARMUP_ITERATIONS))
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
		.delay_ns = rounds.delay_ns,
		.left = left,
		.elapsed_ns = monotonic_ns() - rounds.began_ns,
		.least_job_ns = level->least_job_ns,
		.longest_job_ns = level->attempts > 1 ? 2 * LOOP_SHORTEST_JOB :
				  level->most_job_ns  ?:
							LONGEST_JOB,
		.workers = workers,
		.is_steady = !level->attempts && has_gained && !is_eager(),
	};

	passes_foresee(hits, &outlook);
	/* What an earlier run has learnt includes only some remedies. */
	if (!level->record.committed_jobs)
		outlook.longest_job_ns = MIN(outlook.longest_job_ns, LONGEST_FIRST_JOB);
	/* Until a job has worked, one says as much as many. */
	if (level->attempts > 1 || !(level->record.committed_jobs || has_gained))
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

void describe_job(struct worker *worker)
{
	struct corelend_loop_job *job = &worker->shared->job;
	const struct level *level = rounds.level;

	memset(job, 0, offsetof(struct corelend_loop_job, start));
	job->slot = rounds.slot;
	job->fs_base = rounds.fs_base;
	job->gs_base = rounds.gs_base;
	job->open_descriptors = rounds.open_descriptors;
	job->stack = runner.stack;
	job->dead_red_zone = level->loop->dead_red_zone;
	job->flush = !level_is_in_nest(worker->level) || (rounds.is_fresh && level->flushes);
	job->is_same_loop = worker->level == level;
	job->exact_count = MIN(level->exact_count, CORELEND_LOOP_EXACT_PAGES);
	memcpy(job->exact, level->exact, sizeof(job->exact));
	worker->level = level;
}

/* A bridge is the second half of the warm-up, by when that should be right. */
static uint64_t choose_bridge(uint64_t warmup, struct loop_prediction chosen)
{
	uint64_t bridge = rounds.level->remedies.bridges ? (warmup + 1) / 2 : 0;

	return bridge < chosen.stretch && (chosen.workers == 1 || bridge < chosen.length) ? bridge :
											    0;
}

/* The allocator may run only when no job that has read its state is still to be committed. */
static bool has_reserves(size_t jobs, bool commits)
{
	if (reserves_suffice(jobs))
		return true;
	if (commits)
		return false;
	if (hold_program() && reserves_renew(jobs))
		return true;
	rounds.level->failures++;
	return false;
}

uint64_t plan_round(uint64_t hits, bool commits)
{
	uint64_t end_hits = rounds.level->remedies.frame_array.end_hits;
	uint64_t gap = iterations_in(LIMIT_MARGIN), warmup;
	struct loop_prediction chosen;
	int64_t left;
	size_t count;

	if (!rounds.level->record.jobs && rounds.level->values.remedies)
		remedies_recall(rounds.level);
	if (hits < end_hits) {
		rounds.remedied_ns = monotonic_ns() +
				     (end_hits - hits) * rounds.level->iteration_ns;
		return end_hits;
	}
	if (rounds.observations < observations_needed()) {
		rounds.has_cancelled = false;
		if (!rounds.observations && knows_steps())
			return hits + 1;
		/* An odd number, for machine_predict(). Over one iteration, any change is a step. */
		gap += rounds.level->iteration_ns < LOOP_SHORTEST_JOB;
		return hits + ((gap + 2UL * MIN(rounds.level->attempts, 2)) | 1);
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
		return hits + (left == INT64_MAX ? 0 : MAX(left, 0)) +
		       (knows_steps() ? PASS_MARGIN : gap);
	}
	rounds.fs_base = runner.control.fs_base;
	rounds.gs_base = runner.control.gs_base;
	if (!has_reserves(chosen.workers, commits))
		return hits + gap;
	if (rounds.level->remedies.reads_files)
		rounds.open_descriptors = descriptors_in_use();
	rounds.plan = (struct round_plan){ hits + chosen.stretch, chosen.length, warmup,
					   choose_bridge(warmup, chosen) };
	rounds.job_count = chosen.workers;
	rounds.is_counted = left != INT64_MAX;
	rounds.is_planned = true;
	rounds.stretch_ns = chosen.stretch * rounds.level->iteration_ns;
	return first_park(0);
}

static void add_totals(struct corelend_loop_job *job, const struct totals *totals)
{
	uintptr_t pointer = rounds.level->plain_stack + CORELEND_LOOP_STUB_STACK;

	job->placeholder = runner.placeholder;
	machine_set_placeholders(&job->start.machine, totals->parts, job->placeholder);
	for (size_t index = 0; index < totals->frame_count; index++) {
		uintptr_t start = pointer + totals->frame[index].offset;

		job->frame_totals[index] =
			(struct corelend_loop_range){ start, start + totals->frame[index].size };
	}
}

/* The write pointer of one on the stack is left to the program, as a total is. */
static void add_streams(struct corelend_loop_job *job, const struct remedies *remedies)
{
	struct corelend_loop_range *last = &job->frame_totals[CORELEND_LOOP_FRAME_TOTALS - 1];

	job->streams = remedies->streams;
	if (!remedies->stack_stream || last->start)
		return;
	job->stack_stream = remedies->stack_stream;
	last->start = job->stack_stream + CORELEND_STREAM_POINTER;
	last->end = last->start + sizeof(char *);
}

bool submit_job(struct worker *worker, bool defers_totals)
{
	const struct remedies *remedies = &rounds.level->remedies;
	struct corelend_loop_job *job = &worker->shared->job;
	const struct libc *libc;

	if (!overlays_prepare(defers_totals))
		return false;
	overlays_give(worker);
	libc = overlays_libc();
	if (libc)
		job->libc = libc->addresses;
	if (defers_totals && remedies->totals.deferral_count)
		add_totals(job, &remedies->totals);
	job->writes = remedies->defers_calls && !remedies->ends_at_writes;
	if (libc && job->writes)
		add_streams(job, remedies);
	job->reads_files = remedies->reads_files;
	job->moves_pages = remedies->defers_calls || job->placeholder || remedies->opener_count ||
			   remedies->access_count;
	memcpy(job->openers, remedies->openers, sizeof(job->openers));
	job->protected = worker->protected;
	worker->protected = false;
	worker_submit(worker);
	return true;
}

bool submit_round(void)
{
	struct level *level = rounds.level;

	rounds.is_planned = false;
	rounds.submitted_ns = monotonic_ns();
	rounds.access_count = level->remedies.access_count;
	if (!overlays_prepare(true)) {
		level->record.outcome = LOOP_NO_SITE;
		level->failures = MOST_FAILURES;
		rounds.job_count = 0;
		return false;
	}
	for (size_t index = 0; index < rounds.job_count; index++) {
		struct corelend_loop_job *job = &rounds.workers[index]->shared->job;

		describe_job(rounds.workers[index]);
		job->snapshot_hits = first_park(index) + rounds.plan.bridge;
		job->bridge_hits = rounds.plan.bridge ? first_park(index) : 0;
		job->end_hits = index + 1 < rounds.job_count ? first_park(index + 1) : 0;
		machine_predict(&job->start, rounds.first, observation(1), observation(0),
				job->snapshot_hits - rounds.plan.warmup);
		job->reserve = reserves_get(index, false);
		job->bridge_reserve = reserves_get(index, true);
		submit_job(rounds.workers[index], true);
	}
	level->record.jobs += rounds.job_count;
	/* So that it is ready by then. */
	if (level->remedies.bridges)
		workers_find_helper();
	return true;
}
