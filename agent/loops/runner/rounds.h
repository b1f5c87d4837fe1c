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
#include <sys/param.h>

#include "agent/loops/runner/workers.h"
#include "common/units.h"

/* Time for a limit to be written before the program gets there. Also between two observations. */
#define LIMIT_MARGIN (100 * MICROSECOND)

/* A loop's exit test may be off by so many iterations. */
#define PASS_MARGIN 2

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
 * @first_distance_change: between the first two
 * @reuses_steps: the first of those is made up, from an earlier pass
 * @has_distance: both are known
 * @is_counted: they have shown that the loop lasts until this round's jobs
 * @is_fresh: no job has been checked since that fresh start
 * @fs_base: for the jobs
 * @gs_base: the same
 * @open_descriptors: the same
 * @process: as at the last check
 * @workers: of this round's jobs, in order
 * @job_count: how many it has
 * @next_job: the first that the program has yet to reach
 * @is_planned: they have yet to be submitted
 * @plan: for that; a worker's last job stays as it is until it has been committed
 * @plan.start: the first job's snapshot
 * @plan.length: from there to the next
 * @plan.warmup: before each
 * @plan.bridge: the same, or 0
 * @access_count: the loop's, when they were submitted
 * @has_cancelled: some workers are ending their jobs, and will be free in a moment
 * @speed: a worker's, as a part of the program's
 * @delay_ns: from submitting a round to its first snapshot
 * @submitted_ns: when the last was
 * @began_ns: when the runner took up the loop
 * @remedied_ns: or last took up a remedy for it
 * @left_ns: when the program last left a park
 * @left_hits: and where it went on
 * @round_ns: when the last round ended
 * @stretch_ns: how long the program's own part of this one is
 * @option: the learner's for it
 * @free_workers: how many it could have had
 * @round_saved_ns: what has been saved since @round_ns
 * @began_saved_ns: the loop's saving at @began_ns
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
	int64_t distances[2], first_distance_change;
	bool reuses_steps, has_distance, is_counted, is_fresh;
	uint64_t fs_base, gs_base, open_descriptors;
	struct process_state process;
	struct worker *workers[LOOP_WORKERS];
	size_t job_count, next_job, access_count;
	bool is_planned, has_cancelled;
	struct round_plan {
		uint64_t start, length, warmup, bridge;
	} plan;
	double speed, delay_ns;
	uint64_t submitted_ns, began_ns, remedied_ns, left_ns, left_hits, round_ns, stretch_ns;
	unsigned int option, free_workers;
	int64_t round_saved_ns, began_saved_ns;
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

static inline uint64_t observations_needed(void)
{
	return rounds.level->has_curves ? 3 : 2;
}

static inline uint64_t iterations_in(double ns)
{
	return fmax(ceil(ns / rounds.level->iteration_ns), 1);
}

/* A worker's count is not trusted. */
static inline size_t count_conflicts(const struct corelend_loop_answer *answer)
{
	return MIN(answer->conflict_count, CORELEND_LOOP_CONFLICTS);
}

/* observe.c */

/* Ends the round's remaining jobs. */
void cancel_jobs(void);

void start_afresh(void);

/* False if the loop cannot be served as the program now is. */
bool observe(uint64_t now_ns);

/* A job has been right, or has been predicted wrongly. */
void observe_success(void);
void observe_failure(void);

/* Whether the next pass will probably need only one observation. */
bool knows_steps(void);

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

/*
 * Returns the limit at which the program is to park next, if it goes on from @hits.
 * It @commits a job first, or not.
 */
uint64_t plan_round(uint64_t hits, bool commits);

/* Once the program has gone on, so that it does not wait for the predictions. */
bool submit_round(void);

/* Where the program is to park first for that job of the round. */
static inline uint64_t first_park(size_t job)
{
	return rounds.plan.start + job * rounds.plan.length - rounds.plan.bridge;
}

/* Fills in a job but for its start, its end and its reserves. */
void describe_job(struct worker *worker);

/* Adds the remedies to a job whose start is filled in, and submits it. False without an overlay. */
bool submit_job(struct worker *worker, bool defers_totals);

/* commit.c */

void add_saving(int64_t saved_ns);

uint64_t count_iterations(const struct worker *worker);

/* Afterwards nothing of the parked program can run until it is resumed. */
bool hold_program(void);

/* Has the worker check its job against a program that is held. True if that may be committed. */
bool verify_job(struct worker *worker, uint64_t timeout_ns);

/* Returns whether the program may take the job's state. It is then parked with signals blocked. */
bool check_job(struct worker *worker);

/* For one that has ended before its snapshot. */
void abandon_job(struct worker *worker);

bool protect_inputs(struct worker *worker);

void note_success(const struct worker *worker);

/* False unless the program has taken all of it. */
bool commit_job(struct worker *worker, struct corelend_loop_counter counter, uint64_t iterations,
		bool protects);

/* synchronous.c; both are for a parked program, and leave it parked if they return false */

/* Has the helper take the program to that job's snapshot, where it parks again. */
bool run_bridge(const struct worker *worker);

/* After a commit has stopped: gives the program the job's state at the call that has failed. */
bool repeat_job(struct worker *worker);

/* diagnose.c */

/* @reg names the register that differed, if one did. */
void diagnose(struct corelend_loop_worker *worker, const char *reg);

/* remedies.c */

/* For a job that has failed, in a register or otherwise. Returns whether any is new. */
bool remedies_take(struct level *level, struct corelend_loop_answer *answer, bool is_register);

/* For good. */
void remedies_drop_totals(struct remedies *remedies);

/* Returns false if that has displaced another. */
bool remedies_add_exact(struct level *level, uintptr_t page);

/*
 * The program stands still during a bridge. So that fails on pages which it has kept, or else on
 * totals, whose pages it has had no warm-up to move.
 */
void remedies_after_bridge(const struct corelend_loop_worker *helper);

/* A job that has not reached its snapshot in time still shows what the loop calls. */
void remedies_after_delay(const struct corelend_loop_answer *answer);

/* A job that is right may still have ended for want of a remedy, or have had one in vain. */
void remedies_after_success(const struct corelend_loop_worker *worker);

/* For a later run, of those that do not depend on where anything is mapped. */
void remedies_store(struct level *level);

/* Before the loop's first job, while the program is parked. */
void remedies_recall(struct level *level);

/* overlays.c */

/* The program's C library, if the loop's jobs take over its functions; or NULL. */
const struct libc *overlays_libc(void);

/* The remedies or the program's code have changed. */
void overlays_invalidate(void);

/* Drops the remedies that cannot be built. False if even the loop's exits cannot be. */
bool overlays_prepare(bool defers_totals);

void overlays_give(struct worker *worker);

/* reserves.c; each job of a round has one, and another for its bridge */

bool reserves_suffice(size_t jobs);

/* For a program that is held, and has no job to commit. */
bool reserves_renew(size_t jobs);

struct corelend_reserve reserves_get(size_t job, bool is_bridge);
void reserves_replace(struct corelend_reserve old, struct corelend_reserve new);

/* descriptors.c */

/* Also tells the commit how to wait for room. */
bool descriptors_allow_commit(struct corelend_loop_worker *job);

/* A bit for each of the first. */
uint64_t descriptors_in_use(void);

#endif
