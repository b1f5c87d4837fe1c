// SPDX-License-Identifier: MIT
/*
 * In a round the program runs some iterations itself, while each worker runs a later stretch:
 *
 *	program		|-----------------|
 *	worker 1		     warm-up |-------------|
 *	worker 2				   warm-up |------------- . . .
 *
 * The program parks where each job's warm-up ends. If the job is right the program takes its state,
 * and is then at or near the next job's start. It never waits for a job to end. The last worker runs
 * on until it is stopped, also out of the loop.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/uio.h>

#include "agent/loops/runner/control.h"
#include "agent/loops/runner/machine.h"
#include "agent/loops/runner/workers.h"
#include "common/clock.h"
#include "common/cpus.h"

/* Time for a limit to be written before the program gets there. Also between two observations. */
#define LIMIT_MARGIN (100 * MICROSECOND)

/* The shortest warm-up, and the longest before they start again from that. */
#define LEAST_WARMUP (40 * MICROSECOND)
#define LONGEST_WARMUP (16 * MILLISECOND)
#define LONGEST_WARMUP_ITERATIONS 4
#define LARGEST_WARMUP_SHIFT 24

/* A job is at least so many warm-ups long: while they are on trial, and once they work. */
#define TRIAL_WARMUPS 2
#define STEADY_WARMUPS 12

/* A commit costs the program a good part of the first. */
#define SHORTEST_JOB MILLISECOND
#define LONGEST_JOB (512 * MILLISECOND)
#define EAGER_JOB (500 * MICROSECOND)

/* The program waits for a check for this long, or for this part of its own stretch. */
#define CHECK_TIME (3 * MILLISECOND)
#define CHECK_FRACTION 3
#define LONGEST_CHECK (60 * MILLISECOND)

/* A loop is given up after so many failures in a row, or after fewer that have taken this long. */
#define MOST_FAILURES 6
#define FEWEST_FAILURES 2
#define FAILING_TIME (25 * MILLISECOND)

/* Or when it has saved less than this share of the time, over so many parks. */
#define LEAST_SHARE 0.03
#define JUDGED_PARKS 24

/* An outer loop is tried unless each worker saves this share. */
#define GOOD_SHARE 0.8

/* To check and commit a written page, with a margin. A few are the stack's. */
#define PAGE_COST (10 * MICROSECOND)
#define FEW_PAGES 8

/* Less than this is compared sooner than it is looked up. */
#define LEAST_PROTECTED_BYTES (512 * 1024UL)

/**
 * struct rounds - the state while the program is in one loop
 * @level: that loop
 * @slot: its counter
 * @states: the last two observations; the latest is at index (@observations - 1) % 2
 * @observations: how many there have been since the loop was last seen to start afresh
 * @distances: at those, as from loop_distance()
 * @has_distance: both are known
 * @is_fresh: no job has been checked since that fresh start
 * @fs_base: for the jobs
 * @gs_base: the same
 * @process: as at the last check
 * @workers: of this round's jobs, in order
 * @job_count: how many it has
 * @next_job: the first that the program has yet to reach
 * @is_planned: they have yet to be submitted
 * @speed: a worker's, as a part of the program's
 * @began_ns: when the runner took up the loop
 * @left_ns: when the program last left a park
 * @left_hits: and where it went on
 * @round_ns: when this round began
 * @stretch_ns: how long the program's own part of it is
 * @round_saved_ns: what it has saved so far
 * @judged_ns: when the gain was last judged
 * @judged_saved_ns: the loop's saving by then
 * @judged_jobs: and its committed jobs
 * @parks: since then
 */
static struct rounds {
	struct level *level;
	int slot;
	struct corelend_loop_state states[2];
	uint64_t observations;
	int64_t distances[2];
	bool has_distance, is_fresh;
	uint64_t fs_base, gs_base;
	struct process_state process;
	struct worker *workers[LOOP_WORKERS];
	size_t job_count, next_job;
	bool is_planned;
	double speed;
	uint64_t began_ns, left_ns, left_hits, round_ns, stretch_ns;
	int64_t round_saved_ns;
	uint64_t judged_ns;
	int64_t judged_saved_ns;
	uint64_t judged_jobs;
	unsigned int parks;
} rounds;

/* Grows whenever a page that was written is protected again, which hides that from other workers. */
static uint64_t protections;

static struct corelend_loop_state *observation(unsigned int age)
{
	return &rounds.states[(rounds.observations + 1 + age) % 2];
}

static uint64_t iterations_in(double ns)
{
	return fmax(ceil(ns / rounds.level->iteration_ns), 1);
}

static void cancel_jobs(void)
{
	while (rounds.next_job < rounds.job_count)
		worker_cancel(rounds.workers[rounds.next_job++]);
	rounds.is_planned = false;
}

static void start_afresh(void)
{
	cancel_jobs();
	rounds.observations = 0;
	rounds.is_fresh = true;
}

static void read_images(struct corelend_loop_state *state)
{
	uintptr_t stack = state->machine.registers[REG_RSP] & ~(PAGE_BYTES - 1);
	struct iovec remote[CORELEND_LOOP_IMAGES];
	size_t count = 0;
	ssize_t bytes;

	for (; count < STACK_IMAGES && stack < runner.stack.end; stack += PAGE_BYTES)
		state->addresses[count++] = stack;
	for (size_t index = 0; index < rounds.level->watched_count; index++)
		state->addresses[count++] = rounds.level->watched[index];
	for (size_t index = 0; index < count; index++)
		remote[index] = (struct iovec){ (void *)state->addresses[index], PAGE_BYTES };
	bytes = process_vm_readv(runner.pid,
				 &(struct iovec){ state->images, sizeof(state->images) }, 1, remote,
				 count, 0);
	state->image_count = MAX(bytes, 0) / PAGE_BYTES;
	if (state->image_count < count)
		rounds.level->watched_count = 0;
}

/*
 * Workers ignore the stack below its pointer, and the registers that the loop's site does not use.
 * So the program must be at that site, and not in a coroutine or a signal handler.
 */
static bool is_at_site(const struct corelend_loop_state *state)
{
	struct level *level = rounds.level;
	uintptr_t pointer = state->machine.registers[REG_RSP], site = 0;
	size_t offset = (pointer + sizeof(site)) - state->addresses[0];
	gregset_t registers;

	if (offset + sizeof(site) <= MIN(state->image_count, STACK_IMAGES) * PAGE_BYTES)
		memcpy(&site, (const char *)state->images + offset, sizeof(site));
	if (site != level->loop->site)
		return false;
	memcpy(registers, state->machine.registers, sizeof(registers));
	registers[REG_RSP] += CORELEND_LOOP_STUB_STACK;
	registers[REG_RIP] = site;
	if (pointer != level->plain_stack || !rounds.observations) {
		if ((pointer < runner.stack.start && !control_find_stack()) ||
		    !program_stack_is_plain(runner.program, registers))
			return false;
		level->plain_stack = pointer;
	}
	rounds.distances[0] = rounds.distances[1];
	rounds.has_distance = loop_distance(runner.program, level->loop, registers,
					    &rounds.distances[1]);
	return true;
}

/* False if the loop cannot be served as the program now is. */
static bool observe(uint64_t now_ns)
{
	struct corelend_loop_state *state = observation(1), *last = observation(0);
	struct level *level = rounds.level;

	state->hits = runner.control.counters[rounds.slot].hits;
	state->machine = runner.control.machine;
	read_images(state);
	if (!machine_complete(&state->machine) || !is_at_site(state))
		return false;
	if (rounds.left_ns && state->hits > rounds.left_hits &&
	    (!rounds.next_job || rounds.next_job == rounds.job_count))
		level->iteration_ns = (double)(now_ns - rounds.left_ns) /
				      (state->hits - rounds.left_hits);
	/* A job that stops at a limit has the program park there again. */
	if (rounds.observations && state->hits <= last->hits) {
		*last = *state;
		return true;
	}
	if (rounds.observations &&
	    state->machine.registers[REG_RSP] != last->machine.registers[REG_RSP]) {
		rounds.states[0] = *state;
		start_afresh();
	}
	rounds.observations++;
	return true;
}

/* Returns how many iterations the loop has from @hits on, or INT64_MAX if that is not known. */
static int64_t iterations_left(uint64_t hits)
{
	int64_t steps = observation(0)->hits - observation(1)->hits;
	int64_t change = (uint64_t)rounds.distances[1] - rounds.distances[0];
	double left;

	if (!rounds.has_distance || !change || change % steps)
		return INT64_MAX;
	left = -(double)rounds.distances[1] * steps / change;
	if (left < 0 || left > INT64_MAX / 2)
		return INT64_MAX;
	return (int64_t)left - (int64_t)(hits - observation(0)->hits);
}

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
	    stretch * level->iteration_ns < (is_eager() ? EAGER_JOB : SHORTEST_JOB) / 2)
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
	job->has_threads = rounds.process.has_threads;
	job->exact_count = MIN(level->exact_count, CORELEND_LOOP_EXACT_PAGES);
	memcpy(job->exact, level->exact, sizeof(job->exact));
	worker->loop = level->loop;
	job->start.hits = start - warmup;
}

/* Returns the limit at which the program is to park next, if it goes on from @hits. */
static uint64_t plan_round(uint64_t hits)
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

/* Once the program has gone on, so that it does not wait for the predictions. */
static void submit_round(void)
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

static void add_saving(int64_t saved_ns)
{
	rounds.round_saved_ns += saved_ns;
	rounds.level->record.saved_ns += saved_ns;
	runner.page->saved_ns += saved_ns;
}

static uint64_t count_iterations(const struct worker *worker)
{
	const struct corelend_loop_worker *shared = worker->shared;

	return shared->answer.has_snapshot ?
		       saturating_delta(shared->job.snapshot_hits, shared->answer.hits) :
		       0;
}

/* Stops the program in earnest: nothing of it can run or change until it is resumed. */
static bool hold_program(const struct worker *worker)
{
	rounds.process = obstacles_check();
	return !rounds.process.obstacle && rounds.process.is_running &&
	       rounds.process.has_threads <= worker->shared->job.has_threads && control_block() &&
	       runner.control.fs_base == rounds.fs_base &&
	       runner.control.gs_base == rounds.gs_base &&
	       runner.control.machine.registers[REG_RSP] == (greg_t)rounds.level->plain_stack &&
	       machine_complete(&runner.control.machine);
}

static void note_failure(struct worker *worker, bool is_answered, const char *reg)
{
	const struct corelend_loop_answer *answer = &worker->shared->answer;
	struct level *level = rounds.level;

	/* Later jobs of a round fail whenever the loop ends sooner than was thought. */
	if (rounds.next_job > 1)
		return;
	if (!is_answered || (!answer->has_snapshot && answer->ending == CORELEND_ENDING_ASKED)) {
		level->failures += level->least_job_ns == LONGEST_JOB;
		level->least_job_ns = MIN(3 * rounds.stretch_ns, LONGEST_JOB);
		return;
	}
	if (rounds.is_fresh && answer->conflict_count && level->record.committed_jobs)
		level->flushes = true;
	if (diagnose(level, answer, reg))
		start_afresh();
}

/* As with a loop that only fills memory. The iteration at which the worker stopped counts too. */
static bool costs_more_than_it_saves(const struct worker *worker)
{
	uint64_t pages = worker->shared->answer.change_bytes / PAGE_BYTES;

	return !is_eager() && pages > FEW_PAGES &&
	       pages * PAGE_COST > (count_iterations(worker) + 1) * rounds.level->iteration_ns;
}

/* Returns whether the program may take the job's state. It is then parked with signals blocked. */
static bool check_job(struct worker *worker)
{
	struct corelend_loop_answer *answer = &worker->shared->answer;
	uint64_t timeout_ns = MIN(CHECK_TIME + rounds.stretch_ns / CHECK_FRACTION, LONGEST_CHECK);
	const char *reg = NULL;
	bool is_answered;

	if (observation(0)->hits != worker->shared->job.snapshot_hits || !hold_program(worker)) {
		worker_cancel(worker);
		return false;
	}
	is_answered = worker_check(worker,
				   worker->protections == protections &&
					   !rounds.process.has_pinned_pages,
				   timeout_ns);
	if (is_answered && answer->has_snapshot) {
		if (answer->ending != CORELEND_ENDING_UNUSABLE)
			worker->protections = protections;
		rounds.level->record.dispatched += count_iterations(worker);
		runner.page->dispatched += count_iterations(worker);
		machine_complete(&answer->snapshot);
		reg = machine_difference(&runner.control.machine, &answer->snapshot,
					 rounds.level->loop);
	}
	if (is_answered && answer->is_valid && !reg && costs_more_than_it_saves(worker)) {
		rounds.level->record.outcome = LOOP_COSTLY;
		rounds.level->failures = MOST_FAILURES;
		return false;
	}
	/* Less than an iteration is worth a commit only if it is the loop's last. */
	if (is_answered && answer->is_valid && !reg &&
	    (count_iterations(worker) || answer->ending == CORELEND_ENDING_ASKED))
		return true;
	note_failure(worker, is_answered, reg);
	return false;
}

static bool protect_inputs(struct worker *worker)
{
	const struct corelend_loop_answer *answer = &worker->shared->answer;
	size_t count = MIN(answer->reused_count, CORELEND_LOOP_REUSED_RANGES), bytes = 0;

	for (size_t index = 0; index < count; index++)
		bytes += answer->reused[index].end - answer->reused[index].start;
	if (bytes < (is_eager() ? 1 : LEAST_PROTECTED_BYTES) || rounds.process.has_filter ||
	    rounds.process.has_pinned_pages)
		return false;
	/* The pages that this worker trusts were found unwritten in this same park. */
	if (answer->reused_were_written)
		worker->protections = ++protections;
	return protect_ranges(answer->reused, count);
}

static void note_success(const struct worker *worker)
{
	struct level *level = rounds.level;
	uint64_t iterations = count_iterations(worker), busy_ns = worker->shared->answer.busy_ns;
	double worth_ns = iterations * level->iteration_ns;

	add_saving(fmin(worth_ns, busy_ns));
	level->record.outcome = LOOP_GAINED;
	level->record.committed_jobs++;
	level->failures = level->backoffs = 0;
	level->least_job_ns /= 2;
	if (iterations > 1 && busy_ns)
		rounds.speed += (fmin(worth_ns / busy_ns, 1) - rounds.speed) / 2;
}

/* Its last commit is yet to be paid for, and counts against the next round. */
static void end_round(void)
{
	struct level *level = rounds.level;

	if (level->record.committed_jobs && !is_eager())
		loop_learn(&level->values, rounds.stretch_ns,
			   (double)rounds.round_saved_ns / (monotonic_ns() - rounds.round_ns));
	rounds.round_saved_ns = 0;
}

/* Returns where the program goes on, and the limit at which it is to park next. */
static struct corelend_loop_counter plan_next_park(const struct worker *committed)
{
	uint64_t hits = committed ? committed->shared->answer.hits :
				    runner.control.counters[rounds.slot].hits;

	if (rounds.next_job == rounds.job_count)
		return (struct corelend_loop_counter){ hits, plan_round(hits) };
	return (struct corelend_loop_counter){
		hits, rounds.workers[rounds.next_job]->shared->job.snapshot_hits
	};
}

static bool commit(struct worker *worker, struct corelend_loop_counter counter, uint64_t iterations,
		   bool protects)
{
	struct loop_record *record = &rounds.level->record;

	/* Beforehand, since the program may exit as soon as it has the job's state. */
	record->committed += iterations;
	runner.page->committed += iterations;
	if (control_commit(worker->shared, rounds.slot, counter)) {
		/* Only now is it known that the program stayed parked while they were protected. */
		worker->protected = protects;
		return true;
	}
	if (!runner.ending) {
		record->committed_jobs--;
		record->committed -= iterations;
		runner.page->committed -= iterations;
		add_saving(-(int64_t)(iterations * rounds.level->iteration_ns));
	}
	return false;
}

/* Returns the next limit, or 0 if that must be found afresh. */
static uint64_t serve_park(uint64_t parked_ns)
{
	struct corelend_loop_counter counter;
	bool has_job = rounds.next_job < rounds.job_count, protects = false, is_on_course = true;
	struct worker *worker = has_job ? rounds.workers[rounds.next_job++] : NULL;
	uint64_t iterations = 0, checked_ns;

	if (worker && !check_job(worker))
		worker = NULL;
	if (worker) {
		iterations = count_iterations(worker);
		protects = protect_inputs(worker);
		note_success(worker);
	}
	checked_ns = monotonic_ns();
	add_saving(-(int64_t)(checked_ns - parked_ns));
	if (has_job) {
		rounds.is_fresh = !rounds.observations;
		if (rounds.next_job == rounds.job_count)
			end_round();
	}
	counter = plan_next_park(worker);
	if (worker)
		is_on_course = commit(worker, counter, iterations, protects);
	else
		control_set_limit(rounds.slot, counter.limit);
	if (!worker || !is_on_course)
		control_resume();
	rounds.left_ns = monotonic_ns();
	rounds.left_hits = counter.hits;
	add_saving(-(int64_t)(rounds.left_ns - checked_ns));
	if (rounds.is_planned && is_on_course)
		submit_round();
	return is_on_course ? counter.limit : 0;
}

static bool is_worth_going_on(uint64_t now_ns)
{
	struct level *level = rounds.level;
	double share;

	if (level->failures >= MOST_FAILURES ||
	    (level->failures >= FEWEST_FAILURES && !level->record.committed_jobs &&
	     now_ns - rounds.began_ns > FAILING_TIME))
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
	if (rounds.next_job == rounds.job_count)
		return 0;
	return rounds.stretch_ns / (rounds.has_distance ? 2 : 8);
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
	rounds.speed = 1;
	rounds.began_ns = rounds.judged_ns = now_ns;
	rounds.judged_saved_ns = level->record.saved_ns;
	rounds.judged_jobs = level->record.committed_jobs;
	rounds.parks = 0;
	rounds.process = obstacles_check();
	while (is_worth && !rounds.process.obstacle) {
		enum arrival arrival;

		limit = limit ?: set_near_limit();
		arrival = control_await(rounds.slot, limit, level->iteration_ns, choose_grace());
		if (arrival == ARRIVAL_NEVER)
			break;
		now_ns = monotonic_ns();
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
		if (loop_best_share(&level->values) < GOOD_SHARE * cpus_count(&runner.lent) &&
		    level_has_outer(level))
			break;
	}
	control_set_limit(rounds.slot, 0);
	start_afresh();
	if (control_read())
		control_resume();
	return is_worth;
}
