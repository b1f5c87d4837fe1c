/* SPDX-License-Identifier: MIT */
/*
 * In a round the program runs some iterations itself, while each worker runs a later stretch:
 *
 *	program		|-----------------|
 *	worker 1		     warm-up |-------------|
 *	worker 2				   warm-up |------------- . . .
 *
 * The program parks where each job's warm-up ends. If the job is right the program takes its state,
 * and is then at or near the next job's start. It never waits for a job to end. The last worker
 * runs on until it is stopped, or the loop ends.
 */
#ifndef CORELEND_AGENT_LOOPS_RUNNER_ROUNDS_H
#define CORELEND_AGENT_LOOPS_RUNNER_ROUNDS_H

#include <math.h>

#include "agent/loops/runner/workers.h"
#include "common/units.h"

/* Time for a limit to be written before the program gets there. Also between two observations. */
#define LIMIT_MARGIN (100 * MICROSECOND)

#define LONGEST_JOB (512 * MILLISECOND)
#define EAGER_JOB (500 * MICROSECOND)

/* A loop is given up after so many failures in a row, or after fewer that have taken this long. */
#define MOST_FAILURES 6
#define FEWEST_FAILURES 2
#define FAILING_TIME (25 * MILLISECOND)

/**
 * struct rounds - the state while the program is in one loop
 * @states: the last two observations; the latest is at index (@observations - 1) % 2
 * @first: and the first two
 * @level: the loop
 * @slot: its counter
 * @observations: how many there have been since the loop was last seen to start afresh
 * @distances: at those, as from loop_distance()
 * @has_distance: both are known
 * @is_counted: they have shown that the loop lasts until this round's jobs
 * @is_fresh: no job has been checked since that fresh start
 * @fs_base: for the jobs
 * @gs_base: the same
 * @process: as at the last check
 * @workers: of this round's jobs, in order
 * @job_count: how many it has
 * @next_job: the first that the program has yet to reach
 * @is_planned: they have yet to be submitted
 * @has_cancelled: some workers are ending their jobs, and will be free in a moment
 * @speed: a worker's, as a part of the program's
 * @began_ns: when the runner took up the loop
 * @left_ns: when the program last left a park
 * @left_hits: and where it went on
 * @round_ns: when the last round ended
 * @stretch_ns: how long the program's own part of this one is
 * @option: the learner's for it
 * @free_workers: how many it could have had
 * @round_saved_ns: what has been saved since @round_ns
 * @judged_ns: when the gain was last judged
 * @judged_saved_ns: the loop's saving by then
 * @judged_jobs: and its committed jobs
 * @parks: since then
 */
struct rounds {
	struct corelend_loop_state states[2], first[2];
	struct level *level;
	int slot;
	uint64_t observations;
	int64_t distances[2];
	bool has_distance, is_counted, is_fresh;
	uint64_t fs_base, gs_base;
	struct process_state process;
	struct worker *workers[LOOP_WORKERS];
	size_t job_count, next_job;
	bool is_planned, has_cancelled;
	double speed;
	uint64_t began_ns, left_ns, left_hits, round_ns, stretch_ns;
	unsigned int option, free_workers;
	int64_t round_saved_ns;
	uint64_t judged_ns;
	int64_t judged_saved_ns;
	uint64_t judged_jobs;
	unsigned int parks;
};

extern struct rounds rounds;

/* The latest has an @age of 0. */
static inline struct corelend_loop_state *observation(unsigned int age)
{
	return &rounds.states[(rounds.observations + 1 + age) % 2];
}

static inline uint64_t iterations_in(double ns)
{
	return fmax(ceil(ns / rounds.level->iteration_ns), 1);
}

/* observe.c */

/* Ends the round's remaining jobs. */
void cancel_jobs(void);

void start_afresh(void);

/* False if the loop cannot be served as the program now is. */
bool observe(uint64_t now_ns);

/* Returns how many iterations the loop has from @hits on, or INT64_MAX if that is not known. */
int64_t iterations_left(uint64_t hits);

/* passes.c */

/* The program has parked at @hits with no earlier observation, so a new pass begins. */
void passes_begin(uint64_t hits);

/* The program's counter was at @hits then. */
void passes_advance(uint64_t hits, uint64_t now_ns);

/* A job has been committed, for which the program was parked so long. */
void passes_add_job(uint64_t iterations, uint64_t busy_ns, uint64_t cost_ns);

void passes_end(void);

/* Fills in the forecast, and notes what the rest of @outlook says of the pass. */
void passes_foresee(uint64_t hits, struct loop_outlook *outlook);

/* plan.c */

/* Returns the limit at which the program is to park next, if it goes on from @hits. */
uint64_t plan_round(uint64_t hits);

/* Once the program has gone on, so that it does not wait for the predictions. */
void submit_round(void);

/* commit.c */

void add_saving(int64_t saved_ns);

uint64_t count_iterations(const struct worker *worker);

/* Returns whether the program may take the job's state. It is then parked with signals blocked. */
bool check_job(struct worker *worker);

bool protect_inputs(struct worker *worker);

void note_success(const struct worker *worker);

bool commit_job(struct worker *worker, struct corelend_loop_counter counter, uint64_t iterations,
		bool protects);

#endif
