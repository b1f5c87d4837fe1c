// SPDX-License-Identifier: MIT
/* From a process's totals to its recent averages and its states. Pure. */
#include "agent/observer/busy_process.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "common/units.h"

/* The weight of the past falls by a factor of e in this time. */
#define MEMORY (300 * MILLISECOND)

/* Five ticks. A shorter interval is left to grow. */
#define SHORTEST_INTERVAL (20 * MILLISECOND)

/*
 * No tick finds a process that sleeps, and few find one that is starved. So it is taken to sleep
 * after so long, and so many of its own gaps between ticks.
 */
#define QUIET_TIME (300 * MILLISECOND)
#define QUIET_GAPS 3
#define LONGEST_QUIET (10 * SECOND)

/* One that sleeps for less, as between its turns, stays in the list. */
#define SHORT_SLEEP SECOND

/* In threads; half of what it takes to be announced, so that a process does not come and go. */
#define LEAST_DEMAND 0.1

/* The part of its threads' time that they wait for a CPU: a fair half of one is well above it. */
#define WAITING_PART 0.25

/* The part of its run time, and three ticks: a lock that is contended now and then is below them. */
#define SPINNING_PART 0.125
#define LEAST_SPIN (10 * MILLISECOND)

/* A group runs in bursts, once in each period of its quota, so five of them show this much or more. */
#define QUOTA_PERIOD (500 * MILLISECOND)
#define USED_UP_PART 0.75

const char *const busy_state_names[] = { "starved", "throttled", "spinning" };

static bool waits(const struct busy_process *process)
{
	return process->waiting > WAITING_PART * (process->running + process->waiting);
}

static bool spins(double run_ns, double spin_ns)
{
	return spin_ns >= SPINNING_PART * run_ns && spin_ns >= LEAST_SPIN;
}

static void judge(struct busy_process *process)
{
	process->states = 0;
	if (waits(process))
		process->states = process->record.at_quota ? CORELEND_STATE_THROTTLED :
							     CORELEND_STATE_STARVED;
	if (process->record.has_just_spun || spins(process->running * process->record.elapsed,
						   process->spinning * process->record.elapsed))
		process->states |= CORELEND_STATE_SPINNING;
}

static void average(struct busy_process *process, const struct corelend_sched_sample *sample)
{
	struct busy_record *record = &process->record;
	double past;

	record->gap_ns = sample->time_ns - record->time_ns;
	past = record->elapsed * exp(-(double)record->gap_ns / MEMORY);
	record->elapsed = past + record->gap_ns;
	process->running =
		(past * process->running + saturating_delta(process->run_ns, sample->run_ns)) /
		record->elapsed;
	process->waiting =
		(past * process->waiting + saturating_delta(process->wait_ns, sample->wait_ns)) /
		record->elapsed;
	process->spinning =
		(past * process->spinning + saturating_delta(process->spin_ns, sample->spin_ns)) /
		record->elapsed;
	record->has_just_spun = spins(saturating_delta(process->run_ns, sample->run_ns),
				      saturating_delta(process->spin_ns, sample->spin_ns));
	process->threads = MAX(lround(process->running + process->waiting), 1);
	judge(process);
}

static void take_totals(struct busy_process *process, const struct corelend_sched_sample *sample)
{
	uint64_t longest_lead = 0;

	process->start_ns = sample->identity.start_ns;
	process->uid = sample->identity.uid;
	process->gid = sample->identity.gid;
	memcpy(process->name, sample->identity.name, sizeof(process->name) - 1);
	process->real_time = sample->flags & CORELEND_TICK_REAL_TIME;
	process->run_ns = sample->run_ns;
	process->wait_ns = sample->wait_ns;
	process->spin_ns = sample->spin_ns;
	process->spin_address = sample->spin_address;
	process->record.since_ns = sample->since_ns;
	process->record.time_ns = sample->time_ns;
	for (size_t index = 0; index < CORELEND_HOT_ADDRESSES; index++) {
		if (sample->hot[index].lead <= longest_lead)
			continue;
		longest_lead = sample->hot[index].lead;
		process->hot_address = sample->hot[index].address;
	}
}

bool busy_process_update(struct busy_process *process, const struct corelend_sched_sample *sample,
			 uint64_t now_ns)
{
	const struct busy_record *record = &process->record;
	uint64_t quiet_ns = saturating_delta(sample->time_ns, now_ns);

	if (sample->since_ns != record->since_ns) {
		*process = (struct busy_process){ .pid = process->pid };
		/* Until it has a gap of its own, its wait for each tick stands for one. */
		process->record.gap_ns = sample->wait_ns / MAX(sample->samples, 1);
		take_totals(process, sample);
	} else if (saturating_delta(record->time_ns, sample->time_ns) >= SHORTEST_INTERVAL) {
		average(process, sample);
		take_totals(process, sample);
		if (process->running + process->waiting < LEAST_DEMAND)
			return false;
	}
	if (quiet_ns < MIN(QUIET_TIME + QUIET_GAPS * record->gap_ns, LONGEST_QUIET))
		return true;
	process->running = process->waiting = process->spinning = 0;
	process->states = 0;
	return quiet_ns < SHORT_SLEEP;
}

bool busy_process_needs_quotas(const struct busy_process *process, uint64_t now_ns)
{
	return waits(process) && now_ns - process->record.quotas_ns >= QUOTA_PERIOD;
}

void busy_process_note_quotas(struct busy_process *process, const struct quotas *quotas,
			      uint64_t now_ns)
{
	struct busy_record *record = &process->record;

	record->at_quota = false;
	for (unsigned int level = 0; level < MIN(quotas->count, record->quotas.count); level++) {
		const struct quota *before = &record->quotas.levels[level];
		const struct quota *after = &quotas->levels[level];

		if (before->group == after->group && before->read_ns &&
		    after->read_ns > before->read_ns)
			record->at_quota |= saturating_delta(before->used_ns, after->used_ns) >=
					    USED_UP_PART * after->exact *
						    (after->read_ns - before->read_ns);
	}
	record->quotas = *quotas;
	record->quotas_ns = now_ns;
	judge(process);
}

struct busy_states busy_states(const struct busy_process *process)
{
	struct busy_states states = { "-" };
	char *end = states.text;

	for (size_t bit = 0; bit < ARRAY_SIZE(busy_state_names); bit++)
		if (process->states & 1U << bit)
			end = stpcpy(end == states.text ? end : stpcpy(end, ","),
				     busy_state_names[bit]);
	return states;
}

int busy_process_compare(const void *one, const void *other)
{
	const struct busy_process *first = *(const struct busy_process *const *)one;
	const struct busy_process *second = *(const struct busy_process *const *)other;

	/* By whole threads, so that the order of equals does not change with each update. */
	return (!first->states - !second->states) ?:
		       first->threads != second->threads ?
		       (first->threads < second->threads ? 1 : -1) :
		       first->pid - second->pid;
}
