// SPDX-License-Identifier: MIT
/* One tick: feeds the trial, plans the turns, and has threads held, released and sampled. */
#include <sched.h>
#include <sys/param.h>

#include "agent/gang/tracer/tracer.h"
#include "common/cpus.h"

/* While a collapse may be under way. */
#define FAST_TICK (2500 * MICROSECOND)

/* While fewer than two processes have threads enough to need turns. */
#define IDLE_TICK (25 * MILLISECOND)

/* In so many turns the tracer moves once. */
#define TURNS_PER_MOVE 3

/* Samples that decide nothing soon are this far apart. */
#define SAMPLE_PERIOD (25 * MILLISECOND)

/* Each sample that shows computing puts the next one off by this much more, up to a limit. */
#define BACK_OFF (1 * MILLISECOND)
#define LONGEST_BACK_OFF (200 * MILLISECOND)

/* Processes beyond these run freely. */
#define MOST_MEMBERS GANG_RECORDS

static void measure(uint64_t elapsed_ns)
{
	struct process *process;

	tracer.measure.wall_ns = elapsed_ns;
	for_each_process(process) {
		if (process->member.spins)
			tracer.measure.cpu_ns += process->ran_ns;
		if (process->held)
			process->record->held_ns += elapsed_ns;
	}
	if (tracer.contended)
		turn_trial_step(&tracer.trial, &tracer.measure);
	tracer.measure = (struct gang_measure){ 0 };
}

/* Returns how many @members there are. */
static size_t plan(struct gang_member **members, uint64_t elapsed_ns)
{
	struct process *process;
	size_t count = 0;

	for_each_process(process)
		if ((process->member.spins || process->member.width) && count < MOST_MEMBERS)
			members[count++] = &process->member;
		else
			process->member.waits = false;
	tracer.contended = gang_plan_turns(members, count, elapsed_ns);
	return count;
}

static void record_trial(struct process *process, bool has_rival, uint64_t now_ns)
{
	const struct turn_trial *trial = &tracer.trial;
	struct gang_record *record = process->record;
	enum gang_outcome outcome = turn_trial_outcome(trial);

	if (has_rival) {
		process->rival_ns = now_ns;
		record_outcome(record, outcome);
		if (record->outcome == outcome)
			record->gain_percent = 100 * turn_trial_gain(trial);
	}
	record->takes_turns = (trial->on || trial->wins) &&
			      now_ns - process->rival_ns < GANG_RIVAL_MEMORY;
}

/* Returns whether a turn has begun. Threads are stopped first, so that their CPUs are idle. */
static bool carry_out(uint64_t now_ns)
{
	struct process *process;
	struct thread *thread;
	bool began = false;

	for_each_process(process) {
		if (!tracer.trial.on || !process->member.waits)
			continue;
		process->held = true;
		for_each_thread(thread, process)
			hold_interrupt(thread, now_ns);
	}
	for_each_process(process) {
		if (tracer.trial.on && process->member.waits)
			continue;
		if (process->held) {
			process->record->turns++;
			process->sampled_ns = now_ns;
			began = true;
		}
		if (process->held || process->stopped)
			hold_release(process);
	}
	return began;
}

static bool sample_thread(struct thread *thread, uint64_t now_ns)
{
	if (!hold_interrupt(thread, now_ns))
		return false;
	thread->wants_sample = true;
	/* So that the others come first next time. */
	TAILQ_REMOVE(&thread->process->threads, thread, link);
	TAILQ_INSERT_TAIL(&thread->process->threads, thread, link);
	return true;
}

/*
 * Only one, since threads that are released together then run together, and would hide a collapse.
 *
 * During a turn, the tracer has taken the CPU of one thread, and the others may be spinning only
 * because they wait for that one. It alone is still where it was when the tick came.
 */
static void sample_one_thread(struct process *process, bool in_turn, uint64_t now_ns)
{
	unsigned int own_cpu = sched_getcpu();
	struct thread *thread;

	if (in_turn)
		for_each_thread(thread, process)
			if (thread->cpu == own_cpu && sample_thread(thread, now_ns))
				return;
	for_each_thread(thread, process)
		if (sample_thread(thread, now_ns))
			return;
}

static uint64_t sample_period(const struct process *process)
{
	uint64_t back_off_ns = MIN(process->calm_samples * BACK_OFF, LONGEST_BACK_OFF);

	if (!process->member.spins)
		return saturating_delta(GANG_SHORTEST_TICK, back_off_ns);
	if (tracer.contended)
		return turn_trial_is_deciding(&tracer.trial) ? 0 : SAMPLE_PERIOD;
	return MAX(back_off_ns, 4 * SAMPLE_PERIOD);
}

/* Returns whether the process may be about to be seen spinning. */
static bool watch(struct process *process, uint64_t now_ns)
{
	bool competes = tracer.contended && process->member.spins && process->member.width;

	if (!competes && (process->member.width < 2 || !process_is_starved(process)))
		return false;
	tracer.needed_ns = now_ns;
	if (!sample_prepare(process))
		return false;
	process->record->threads = MAX(process->record->threads, process->busy);
	process->unsampled_ns += process->ran_ns;
	if (!process->held && now_ns - process->sampled_ns > sample_period(process)) {
		process->sampled_ns = now_ns;
		sample_one_thread(process, competes && tracer.trial.on, now_ns);
	}
	return !process->member.spins && sample_period(process) < GANG_SHORTEST_TICK;
}

/* The tracer would otherwise stay on one CPU, and always sample the same thread of each process. */
static void move_to_next_cpu(void)
{
	struct corelend_cpus allowed, next = { 0 };
	unsigned int cpu;

	tracer.turns_here = 0;
	if (cpus_get_affinity(0, &allowed))
		return;
	cpu = cpus_next(&allowed, sched_getcpu() + 1);
	cpus_add(&next, cpu < CORELEND_MAX_CPUS ? cpu : cpus_next(&allowed, 0));
	cpus_set_affinity(0, &next);
	cpus_set_affinity(0, &allowed);
}

static uint64_t next_tick(bool urgent, uint64_t now_ns)
{
	const struct process *process;
	unsigned int threaded = 0;

	for_each_process(process)
		threaded += !TAILQ_EMPTY(&process->threads) &&
			    TAILQ_NEXT(TAILQ_FIRST(&process->threads), link);
	if (threaded < 2)
		return IDLE_TICK;
	if (urgent ||
	    (tracer.contended && !tracer.trial.on && turn_trial_is_deciding(&tracer.trial)))
		return FAST_TICK;
	return MAX(gang_tick(now_ns - tracer.changed_ns),
		   tracer.contended ? 0 : 2 * GANG_SHORTEST_TICK);
}

uint64_t tick(uint64_t now_ns)
{
	uint64_t elapsed_ns = now_ns - tracer.ticked_ns;
	struct gang_member *members[MOST_MEMBERS];
	struct process *process;
	size_t count;
	bool urgent = !elapsed_ns; /* the first tick can only see which threads there are */

	tracer.ticked_ns = now_ns;
	tree_update(now_ns, elapsed_ns);
	measure(elapsed_ns);
	count = plan(members, elapsed_ns);
	tracer.turns_here += carry_out(now_ns);
	for_each_process(process) {
		urgent |= watch(process, now_ns);
		if (process->member.spins)
			record_trial(process, gang_has_rival(members, count, &process->member),
				     now_ns);
	}
	if (tracer.turns_here >= TURNS_PER_MOVE)
		move_to_next_cpu();
	return next_tick(urgent, now_ns);
}
