// SPDX-License-Identifier: MIT
/* Records the program's state at each park. */
#include <string.h>
#include <sys/param.h>
#include <sys/uio.h>

#include "agent/loops/runner/control.h"
#include "agent/loops/runner/machine.h"
#include "agent/loops/runner/rounds.h"

#define FEW_STEPS 8
#define FEWEST_TIMED 3

/* Steps that have failed are used again only after further commits, and twice as many each time. */
#define LONGEST_STEP_BACKOFF 256

/**
 * struct steps - the first two observations of a pass in which a job has been right
 * @states: those two
 * @level: whose, or NULL
 * @distance_change: from one to the other
 */
static struct steps {
	struct corelend_loop_state states[2];
	const struct level *level;
	int64_t distance_change;
} steps;

void cancel_jobs(void)
{
	if (rounds.is_planned)
		rounds.job_count = 0;
	rounds.has_cancelled |= rounds.next_job < rounds.job_count;
	while (rounds.next_job < rounds.job_count)
		worker_cancel(rounds.workers[rounds.next_job++]);
	rounds.is_planned = false;
}

void start_afresh(void)
{
	cancel_jobs();
	rounds.observations = 0;
	rounds.is_fresh = true;
}

static void read_images(struct corelend_loop_state *state)
{
	uintptr_t stack = state->machine.registers[REG_RSP] & ~(PAGE_BYTES - 1);
	struct iovec remote[CORELEND_LOOP_IMAGES] = { 0 };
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
	rounds.has_distance = loop_distance(runner.program, level->loop, registers,
					    &rounds.distances[1]);
	return true;
}

/* Over a few iterations, any value seems to change by equal steps. */
static bool replaces_latest(uint64_t hits)
{
	return rounds.observations >= observations_needed() &&
	       hits - observation(0)->hits < FEW_STEPS &&
	       hits - observation(0)->hits < observation(0)->hits - observation(1)->hits;
}

void observe_success(void)
{
	struct level *level = rounds.level;

	if (rounds.reuses_steps) {
		level->step_backoff = 0;
	} else if (level->record.committed_jobs >= level->step_retry && !level->has_curves) {
		steps.level = level;
		memcpy(steps.states, rounds.first, sizeof(steps.states));
		steps.distance_change = rounds.first_distance_change;
	}
}

void observe_failure(void)
{
	struct level *level = rounds.level;

	if (!rounds.reuses_steps)
		return;
	level->step_backoff = MIN(2 * level->step_backoff + 2, LONGEST_STEP_BACKOFF);
	level->step_retry = level->record.committed_jobs + level->step_backoff;
	steps.level = NULL;
	start_afresh();
}

bool knows_steps(void)
{
	return steps.level == rounds.level && !rounds.level->has_curves;
}

/* A short pass cannot spare a second park. So the one before its first is made up. */
static bool reuse_steps(const struct corelend_loop_state *state)
{
	const struct corelend_loop_state *old = &steps.states[1];

	if (!knows_steps() || old->image_count != state->image_count ||
	    old->machine.registers[REG_RSP] != state->machine.registers[REG_RSP] ||
	    memcmp(old->addresses, state->addresses, old->image_count * sizeof(*old->addresses)) !=
		    0)
		return false;
	rounds.first[1] = *state;
	rounds.first[0] = steps.states[0];
	machine_shift(&rounds.first[0], old, &rounds.first[1]);
	memcpy(rounds.states, rounds.first, sizeof(rounds.states));
	rounds.distances[0] = rounds.distances[1] - steps.distance_change;
	rounds.observations = ARRAY_SIZE(rounds.first);
	return true;
}

/*
 * The runner may see a park late, and a commit ends in the middle of an iteration. Both count for
 * much if the next park follows closely.
 */
static bool can_time(uint64_t hits)
{
	return !rounds.level->record.committed_jobs ||
	       hits - rounds.left_hits >= MAX(iterations_in(LOOP_SHORTEST_JOB / 2.0), FEWEST_TIMED);
}

bool observe(uint64_t now_ns)
{
	uint64_t hits = runner.control.counters[rounds.slot].hits;
	bool has_ended = rounds.observations >= 2 && iterations_left(hits) < -PASS_MARGIN;
	bool replaces = replaces_latest(hits);
	struct corelend_loop_state *state, *last;
	struct level *level = rounds.level;

	if (replaces)
		rounds.observations--;
	else
		rounds.distances[0] = rounds.distances[1];
	state = observation(1);
	last = observation(0);
	state->hits = hits;
	state->machine = runner.control.machine;
	read_images(state);
	if (!machine_complete(&state->machine) || !is_at_site(state))
		return false;
	if (rounds.left_ns && state->hits > rounds.left_hits && can_time(state->hits) &&
	    (!rounds.next_job || rounds.next_job == rounds.job_count))
		level->iteration_ns = (double)(now_ns - rounds.left_ns) /
				      (state->hits - rounds.left_hits);
	if (rounds.observations &&
	    (has_ended || state->hits <= last->hits ||
	     state->machine.registers[REG_RSP] != last->machine.registers[REG_RSP])) {
		rounds.states[0] = *state;
		start_afresh();
		replaces = false;
	}
	if (rounds.observations < ARRAY_SIZE(rounds.first) && !replaces)
		rounds.first[rounds.observations] = *state;
	if (rounds.observations == 1 && !replaces)
		rounds.first_distance_change = (uint64_t)rounds.distances[1] - rounds.distances[0];
	if (!rounds.observations++) {
		passes_begin(state->hits);
		rounds.reuses_steps = reuse_steps(&rounds.first[0]);
	}
	return true;
}

int64_t iterations_left(uint64_t hits)
{
	int64_t span = observation(0)->hits - observation(1)->hits;
	int64_t change = (uint64_t)rounds.distances[1] - rounds.distances[0];
	double left;

	if (!rounds.has_distance || !change || change % span)
		return INT64_MAX;
	left = -(double)rounds.distances[1] * span / change;
	if (left < 0 || left > 0x1p62)
		return INT64_MAX;
	return (int64_t)left - (int64_t)(hits - observation(0)->hits);
}
