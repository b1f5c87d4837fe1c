// SPDX-License-Identifier: MIT
/*
 * Every loop that a sample shows is hooked, so that its counter gives the length of its iterations.
 * The learner picks among those that have been seen to repeat. A hook that is reached often is taken
 * out unless it is the one in use, and a loop that does not pay is left alone for longer each time.
 */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "agent/loops/runner/control.h"
#include "agent/loops/runner/patch.h"
#include "agent/loops/runner/workers.h"
#include "common/clock.h"
#include "common/cpus.h"
#include "common/process.h"

/* A hook that is not in use stays only if it is reached less often than this. */
#define IDLE_HOOK_ITERATION (5 * MICROSECOND)
#define LONGEST_ITERATION (200 * MILLISECOND)

/* A loop must run for this long each time that it is entered. */
#define SHORTEST_LOOP (3 * MILLISECOND)

/* Counters are first read this long after hooking, and then at a part of the time since. */
#define FIRST_READING (150 * MICROSECOND)
#define HITS_TO_TIME 2

/* Samples get rarer while they bring nothing. */
#define SHORTEST_REST (500 * MICROSECOND)
#define LONGEST_REST (250 * MILLISECOND)
#define EAGER_REST (2 * MILLISECOND)
#define FRUITLESS_PER_REST 16

/*
 * Stops and parks may cost the program this much at first, and then one part in so many of its
 * time. What has been saved counts too, up to a limit.
 */
#define FIRST_ALLOWANCE (3 * MILLISECOND)
#define TIME_PER_ALLOWANCE 150
#define LARGEST_ALLOWANCE (10 * MILLISECOND)

/* A loop that has had its first commit may go on, whatever finding its remedies has cost. */
#define COMMIT_ALLOWANCE (8 * MILLISECOND)

/* A stop, and what a new hook in a short loop costs until it is taken out. */
#define STOP_COST (80 * MICROSECOND)
#define HOOK_COST FIRST_READING

/*
 * Reading code slows a program that shares a core or a cache with the runner. So a sample that gives
 * no loop to try is followed by a rest of this many times its CPU time, beyond what any takes.
 */
#define REST_PER_CPU_TIME 4
#define FREE_CPU_TIME MILLISECOND

/* While the program sleeps, a hook that would slow it cannot be taken out. */
#define REST_WITH_HOOKS (10 * MILLISECOND)

/* The loan is given back for a rest this long. */
#define REST_WITHOUT_LOAN (100 * MILLISECOND)

/* Workers take cache and memory bandwidth, so a loop also rests for a multiple of its trial. */
#define BACKOFF_PER_TRIAL 24
#define FIRST_BACKOFF (250 * MILLISECOND)
#define MOST_BACKOFFS 8
#define EAGER_BACKOFF (10 * MILLISECOND)

/*
 * A line table takes 25 ns for each byte of its compilation unit. A unit of the first size is read
 * at once, and a larger one when that takes a twentieth of the loop's time so far.
 */
#define SMALL_UNIT_BYTES (256 * 1024UL)
#define TIME_PER_UNIT_BYTE 500

/* Taking hooks out needs the program to be running. It is asked so often, a millisecond apart. */
#define REMOVAL_ATTEMPTS 100

/* The latest sample, outermost first, and the loop that each counter is hooked to. */
static struct level *nest[CORELEND_LOOP_SLOTS], *hooked[CORELEND_LOOP_SLOTS];
static size_t nest_size;

/* Whose each of the agent's records is. */
static struct level *recorded[LOOP_RECORDS];

/* Up to when the time has been given to a nest. */
static uint64_t timed_ns;

/* What may yet be spent. */
static int64_t allowance_ns = FIRST_ALLOWANCE;

static void describe(struct level *level)
{
	struct loop_record *record = &level->record;

	if (record->time_ns < level->describe_ns)
		return;
	level->describe_ns = loop_describe(runner.program, level->loop,
					   SMALL_UNIT_BYTES + record->time_ns / TIME_PER_UNIT_BYTE,
					   record->function, record->source, LOOP_TEXT_SIZE) ?
				     UINT64_MAX :
				     2 * record->time_ns + SECOND;
}

static bool claim_record(struct level *level)
{
	struct loops_page *page = runner.page;
	size_t place = MIN(page->record_count, LOOP_RECORDS - 1);

	for (size_t index = 0; page->record_count >= LOOP_RECORDS && index < LOOP_RECORDS; index++)
		if (recorded[index]->record.time_ns < recorded[place]->record.time_ns)
			place = index;
	if (recorded[place] && recorded[place]->record.time_ns >= level->record.time_ns)
		return false;
	if (recorded[place])
		recorded[place]->published = NULL;
	describe(level);
	recorded[place] = level;
	level->published = &page->records[place];
	*level->published = level->record;
	/* The record before the count; pairs with the agent's load. */
	__atomic_store_n(&page->record_count, MAX(page->record_count, place + 1), __ATOMIC_RELEASE);
	return true;
}

static void charge_time(uint64_t now_ns)
{
	for (size_t index = 0; index < nest_size; index++) {
		nest[index]->record.time_ns += now_ns - timed_ns;
		if (nest[index]->published)
			nest[index]->published->time_ns = nest[index]->record.time_ns;
	}
	timed_ns = now_ns;
}

void level_publish(struct level *level)
{
	charge_time(monotonic_ns());
	if (level->published || claim_record(level)) {
		describe(level);
		*level->published = level->record;
	}
	if (!is_eager())
		loop_policy_put(&runner.page->policy, &level->values);
}

static void back_off(struct level *level, uint64_t now_ns)
{
	level->retry_ns = now_ns + (is_eager() ? EAGER_BACKOFF : FIRST_BACKOFF << level->backoffs);
	level->backoffs = MIN(level->backoffs + 1, MOST_BACKOFFS);
	level->failures = level->attempts = 0;
}

/* What the store has may arrive after the first sample. */
static void recall(struct level *level, uint64_t now_ns)
{
	static bool has_policy;

	if (!has_policy && __atomic_load_n(&runner.page->has_policy, __ATOMIC_ACQUIRE)) {
		struct loop_policy learnt = runner.page->policy;

		has_policy = true;
		runner.page->policy = runner.page->stored_policy;
		for (size_t index = 0; index < LOOP_POLICY_LOOPS; index++)
			if (learnt.loops[index].key)
				loop_policy_put(&runner.page->policy, &learnt.loops[index]);
	}
	if (level->record.jobs || level->backoffs || is_eager())
		return;
	level->values = loop_policy_get(&runner.page->policy, level->loop->key);
	if (loop_has_failed(&level->values))
		back_off(level, now_ns);
}

/* Returns 0 or a negative errno. */
static int sample(void)
{
	struct loop *loops[CORELEND_LOOP_SLOTS];
	int count = program_sample(runner.program, loops, ARRAY_SIZE(loops));
	uint64_t now_ns = monotonic_ns();

	allowance_ns -= count < 0 ? 0 : STOP_COST;
	for (nest_size = 0; (int)nest_size < count; nest_size++) {
		struct level *level = loops[nest_size]->state ?: calloc(1, sizeof(*level));

		if (!level)
			break;
		if (!level->loop)
			level->is_early = process_cpu_ns(runner.pid) < LOOP_EARLY_TIME;
		level->loop = loops[nest_size];
		level->loop->state = nest[nest_size] = level;
		level->record.depth = nest_size;
		level->record.key = level->values.key = level->loop->key;
		if (!level->loop->site)
			level->record.outcome = LOOP_NO_SITE;
		recall(level, now_ns);
	}
	charge_time(now_ns);
	return MIN(count, 0);
}

bool level_is_in_nest(const struct level *level)
{
	for (size_t index = 0; index < nest_size; index++)
		if (nest[index] == level)
			return true;
	return false;
}

static bool may_place(void)
{
	return !obstacles_check().obstacle;
}

static int apply(const struct patch *patches, size_t count)
{
	int error = count ? patch_apply(runner.program, patches, count, may_place) : 0;
	uint64_t now_ns = monotonic_ns();

	if (!count || !control_read())
		return 0;
	if (error != -EAGAIN || patches[count - 1].slot >= 0)
		allowance_ns -= STOP_COST + (patches[count - 1].slot < 0 ? 0 : HOOK_COST);
	for (int slot = 0; slot < CORELEND_LOOP_SLOTS; slot++)
		if (hooked[slot] && hooked[slot]->loop->slot != slot)
			hooked[slot] = NULL;
	for (const struct patch *patch = patches; patch < patches + count; patch++) {
		struct level *level = patch->loop->state;

		/* Once, it may have been in a stub or a brief handler. */
		if (patch->slot >= 0 &&
		    (!patch->loop->site || (error == -EXDEV && level->failures++))) {
			if (level->record.outcome == LOOP_UNTRIED)
				level->record.outcome = patch->loop->site ? LOOP_OTHER_STACK :
									    LOOP_NO_SITE;
			back_off(level, now_ns);
			level_publish(level);
		}
		if (patch->slot < 0 || patch->loop->slot != patch->slot)
			continue;
		hooked[patch->slot] = level;
		level->failures = 0;
		level->hooked_ns = now_ns;
		level->hooked_hits = runner.control.counters[patch->slot].hits;
	}
	return error;
}

/* Takes out the hooks that @stays rejects. */
static int unhook(bool (*stays)(const struct level *level, const void *context),
		  const void *context)
{
	struct patch patches[CORELEND_LOOP_SLOTS];
	size_t count = 0;

	for (int slot = 0; slot < CORELEND_LOOP_SLOTS; slot++)
		if (hooked[slot] && !(stays && stays(hooked[slot], context)))
			patches[count++] = (struct patch){ hooked[slot]->loop, -1, 0 };
	return apply(patches, count);
}

/* A loop within one whose iterations are short is itself over too soon. */
static bool is_candidate(size_t index, uint64_t now_ns)
{
	const struct level *level = nest[index];

	for (size_t outer = 0; outer < index; outer++)
		if (nest[outer]->iteration_ns && nest[outer]->iteration_ns < SHORTEST_LOOP)
			return false;
	return level->loop->site && now_ns >= level->retry_ns;
}

/* Returns whether any loop of the nest is hooked. */
static bool hook_nest(uint64_t now_ns)
{
	struct patch patches[2 * CORELEND_LOOP_SLOTS];
	size_t count = 0;
	bool has_any = false;
	int slot = 0;

	for (int used = 0; used < CORELEND_LOOP_SLOTS; used++)
		if (hooked[used] && !level_is_in_nest(hooked[used]))
			patches[count++] = (struct patch){ hooked[used]->loop, -1, 0 };
	for (size_t index = 0; index < nest_size; index++) {
		if (nest[index]->loop->slot >= 0 || !is_candidate(index, now_ns))
			continue;
		while (slot < CORELEND_LOOP_SLOTS && hooked[slot])
			slot++;
		if (slot == CORELEND_LOOP_SLOTS)
			break;
		patches[count++] = (struct patch){ nest[index]->loop, slot,
						   runner.code + slot * CORELEND_LOOP_ENTRY_BYTES };
		slot++;
	}
	apply(patches, count);
	for (size_t index = 0; index < nest_size; index++)
		has_any |= nest[index]->loop->slot >= 0;
	return has_any;
}

/* By @runner.control. Returns 0 if it has not been seen to repeat. */
static double time_iteration(const struct level *level, uint64_t now_ns)
{
	uint64_t hits = level->loop->slot < 0 ?
				0 :
				saturating_delta(level->hooked_hits,
						 runner.control.counters[level->loop->slot].hits);

	return hits < HITS_TO_TIME ? 0 : (double)(now_ns - level->hooked_ns) / hits;
}

static bool is_ready(size_t index, uint64_t now_ns)
{
	double iteration_ns = time_iteration(nest[index], now_ns);

	return is_candidate(index, now_ns) && iteration_ns >= SHORTEST_ITERATION &&
	       iteration_ns <= LONGEST_ITERATION;
}

/*
 * Among those that are ready, and the one that is in use, which may be NULL. The trial of that has
 * begun, however long its iterations are.
 */
static struct level *find_best(const struct level *in_use, uint64_t now_ns)
{
	struct level *best = NULL;

	for (size_t index = 0; index < nest_size; index++)
		if ((nest[index] == in_use || is_ready(index, now_ns)) &&
		    (!best ||
		     loop_prefers_inner(&best->values, &nest[index]->values,
					best == in_use ? 0 : time_iteration(best, now_ns))))
			best = nest[index];
	return best;
}

double level_pass_ns(const struct level *level)
{
	size_t depth = level->record.depth;

	return depth && depth < nest_size && nest[depth - 1]->iteration_ns ?
		       nest[depth - 1]->iteration_ns :
		       INFINITY;
}

bool level_has_better(const struct level *level)
{
	return find_best(level, monotonic_ns()) != level;
}

/* Reads the counters, and returns the loop to try, or NULL. */
static struct level *choose(uint64_t now_ns)
{
	bool has_ready = false;

	for (size_t index = 0; index < nest_size; index++) {
		struct level *level = nest[index];
		double iteration_ns = time_iteration(level, now_ns);

		if (!iteration_ns)
			continue;
		level->iteration_ns = iteration_ns;
		if (is_ready(index, now_ns)) {
			has_ready = true;
		} else if (now_ns >= level->retry_ns && !has_ready) {
			if (level->record.outcome == LOOP_UNTRIED)
				level->record.outcome = iteration_ns > LONGEST_ITERATION ?
								LOOP_TOO_LONG :
								LOOP_TOO_SHORT;
			back_off(level, now_ns);
			level_publish(level);
		}
	}
	return find_best(NULL, now_ns);
}

static bool is_chosen_or_idle(const struct level *level, const void *chosen)
{
	uint64_t now_ns = monotonic_ns();
	double iteration_ns = time_iteration(level, now_ns);

	return level == chosen || (now_ns >= level->retry_ns &&
				   (!iteration_ns || iteration_ns >= IDLE_HOOK_ITERATION));
}

static void try_level(struct level *level)
{
	uint64_t began_ns = monotonic_ns();
	bool had_commits = level->record.committed_jobs, is_first = !level->record.saved_ns;

	if (!rounds_run(level)) {
		if (!level->record.committed_jobs && !is_eager())
			loop_learn(&level->values, 0, 0);
		back_off(level, monotonic_ns());
		if (!level->record.committed_jobs && !is_eager())
			level->retry_ns += BACKOFF_PER_TRIAL * (monotonic_ns() - began_ns);
	} else if (level->record.committed_jobs && !had_commits) {
		allowance_ns += COMMIT_ALLOWANCE;
	} else if (is_first && level_has_better(level)) {
		/* Or a rest would take the hooks out before the better loop has had its trial. */
		allowance_ns -= level->record.saved_ns;
	}
	level_publish(level);
	/* Its counter has skipped what the workers did. */
	if (level->loop->slot >= 0) {
		level->hooked_ns = monotonic_ns();
		level->hooked_hits = runner.control.counters[level->loop->slot].hits;
	}
}

/* Returns whether a loop was tried, and sets *@cpu_ns to what finding the nest took. */
static bool serve_nest(uint64_t rest_ns, uint64_t *cpu_ns)
{
	uint64_t began_ns = monotonic_ns(), now_ns = began_ns, used_ns = thread_cpu_ns();
	struct level *chosen = NULL;
	bool has_hooks = !obstacles_check().obstacle && !sample() && hook_nest(monotonic_ns());

	*cpu_ns = thread_cpu_ns() - used_ns;
	if (!has_hooks)
		return false;
	while (!chosen && now_ns - began_ns < MAX(rest_ns, 2 * SHORTEST_LOOP) &&
	       runner_has_loan() && runner_sleep(MAX(FIRST_READING, (now_ns - began_ns) / 4)) &&
	       control_read()) {
		now_ns = monotonic_ns();
		chosen = choose(now_ns);
		unhook(is_chosen_or_idle, chosen);
	}
	if (chosen)
		try_level(chosen);
	return chosen;
}

/*
 * The agent must know on which CPU our time was spent, or it takes that time for other work's.
 * The last CPU's worker is the last to be given a job.
 */
static void move_to_last_cpu(const struct corelend_cpus *lent)
{
	struct corelend_cpus only = { 0 };
	unsigned int last = 0;

	for_each_cpu_in(cpu, lent)
		last = cpu;
	cpus_add(&only, last);
	cpus_set_affinity(0, &only);
}

/* False if the runner is to end. */
static bool await_loan(void)
{
	uint64_t began_ns = monotonic_ns();

	runner.page->wanted_workers = LOOP_WORKERS;
	do {
		struct corelend_cpus lent = runner.page->lent;

		if (!cpus_equal(&lent, &runner.lent) && cpus_count(&lent))
			move_to_last_cpu(&lent);
		runner.lent = lent;
		workers_update();
		if (cpus_count(&lent))
			return !runner.ending;
		unhook(NULL, NULL);
		timed_ns = monotonic_ns();
	} while (runner_sleep(
		MIN(SHORTEST_REST + (monotonic_ns() - began_ns) / 8, REST_WITHOUT_LOAN)));
	return false;
}

/* Returns how long to rest so that the allowance is kept to. */
static uint64_t settle_allowance(int64_t saved_ns)
{
	static uint64_t settled_ns;
	uint64_t now_ns = monotonic_ns();

	allowance_ns += saved_ns + (int64_t)(now_ns - (settled_ns ?: now_ns)) / TIME_PER_ALLOWANCE;
	allowance_ns = MIN(allowance_ns, LARGEST_ALLOWANCE);
	settled_ns = now_ns;
	return is_eager() || allowance_ns > 0 ? 0 : -allowance_ns * TIME_PER_ALLOWANCE;
}

/* In pieces, so that the end of the lease is noticed. */
static void rest(uint64_t ns)
{
	for (uint64_t piece_ns; ns; ns -= piece_ns) {
		piece_ns = MIN(ns, LONGEST_REST);
		if (!runner_sleep(piece_ns))
			return;
	}
}

void levels_run(void)
{
	uint64_t gained_ns = timed_ns = monotonic_ns();

	while (await_loan()) {
		uint64_t began_ns = monotonic_ns(), owed_ns, cpu_ns;
		uint64_t rest_ns = MIN((began_ns - gained_ns) / FRUITLESS_PER_REST,
				       is_eager() ? EAGER_REST : LONGEST_REST);
		int64_t saved_ns = runner.page->saved_ns;
		bool has_tried = serve_nest(MIN(rest_ns, REST_WITHOUT_LOAN), &cpu_ns);

		saved_ns = runner.page->saved_ns - saved_ns;
		if (saved_ns > 0)
			gained_ns = monotonic_ns();
		/* After one loop of a nest, another may be ready. */
		rest_ns = has_tried ? 0 :
				      MAX(saturating_delta(monotonic_ns() - began_ns, rest_ns),
					  SHORTEST_REST);
		owed_ns = settle_allowance(saved_ns);
		if (!has_tried && !is_eager())
			owed_ns = MAX(owed_ns,
				      REST_PER_CPU_TIME * saturating_delta(FREE_CPU_TIME, cpu_ns));
		rest_ns = MAX(rest_ns, owed_ns);
		if (!rest_ns)
			continue;
		if (unhook(is_chosen_or_idle, NULL) == -EAGAIN)
			rest_ns = MIN(rest_ns, REST_WITH_HOOKS);
		if (rest_ns >= REST_WITHOUT_LOAN)
			runner.page->wanted_workers = 0;
		rest(rest_ns);
	}
	/* A program that has gone fails the reading, and ends this again. */
	runner.ending = false;
	for (int attempt = 0;
	     attempt < REMOVAL_ATTEMPTS && control_read() && unhook(NULL, NULL) == -EAGAIN;
	     attempt++)
		usleep(1000);
}
