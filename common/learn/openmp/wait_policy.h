/* SPDX-License-Identifier: MIT */
/*
 * Whether a process with more threads than CPUs is faster limited or untuned. Limited, its threads
 * sleep when they wait, and teams that may be resized fit the CPUs. Pure.
 */
#ifndef CORELEND_COMMON_LEARN_OPENMP_WAIT_POLICY_H
#define CORELEND_COMMON_LEARN_OPENMP_WAIT_POLICY_H

#include <stdbool.h>
#include <stdint.h>

/**
 * struct wait_policy_totals - running totals of a process, or their growth over a window
 * @ns: the time
 * @cpu_ns: its CPU time
 * @waits: the regions, barriers and other waits that the runtime counts
 * @sleeps: how often its threads have slept, for whatever cause
 */
struct wait_policy_totals {
	uint64_t ns, cpu_ns, waits, sleeps;
};

/**
 * struct wait_policy_sample - taken at each round of a shortage
 * @totals: so far
 * @capacity: the CPUs that its quota and other OpenMP processes leave it
 * @threads: how many of its threads can run at once
 * @throttled: it has a quota, which may stop it for a part of each period
 * @limits_usually_win: so the first trial can wait, and a win of theirs is not confirmed
 */
struct wait_policy_sample {
	struct wait_policy_totals totals;
	double capacity;
	unsigned int threads;
	bool throttled, limits_usually_win;
};

enum wait_policy_verdict {
	WAIT_POLICY_UNMEASURED,
	WAIT_POLICY_LIMITED, /* that was faster */
	WAIT_POLICY_UNTUNED, /* limiting was not faster */
	WAIT_POLICY_RARE, /* limited: it waits too seldom for sleeping to cost it anything */
	WAIT_POLICY_UNCOUNTED, /* untuned: it sleeps often, in waits that give no measure of its speed */
};

enum wait_policy_stage {
	WAIT_POLICY_RESTING,
	WAIT_POLICY_TRYING_LIMITED,
	WAIT_POLICY_TRYING_UNTUNED,
};

/**
 * struct wait_policy - zeroed while there is no shortage
 * @verdict: what holds between trials, and why
 * @winner: of the last trial that compared the two
 * @stage: of the trial
 * @settling: the next sample still covers the stage before
 * @second_chance: untuned has lost one window of this trial
 * @doubted: it has lost one trial, and is kept until it loses the next
 * @began_ns: when the shortage did
 * @due_ns: when the next trial is, or when the present one is given up
 * @last: the latest sample
 * @window: what is being measured
 * @limited_ns: what the trial's limited window cost
 * @limited_waits: how many that had
 * @untuned_cpu_ns: the CPU time of a wait in the last untuned window
 * @false_alarms: trials running that came early, and changed nothing
 */
struct wait_policy {
	enum wait_policy_verdict verdict, winner;
	enum wait_policy_stage stage;
	bool settling, second_chance, doubted;
	uint64_t began_ns, due_ns;
	struct wait_policy_totals last, window;
	double limited_ns, limited_waits, untuned_cpu_ns;
	unsigned int false_alarms;
};

void wait_policy_step(struct wait_policy *policy, const struct wait_policy_sample *sample);

/* Whether the process is to run untuned until the next step. */
bool wait_policy_is_untuned(const struct wait_policy *policy);

/* Whether it is for the caller to say that, since nothing has been measured yet. */
static inline bool wait_policy_is_undecided(const struct wait_policy *policy)
{
	return policy->verdict == WAIT_POLICY_UNMEASURED && policy->stage == WAIT_POLICY_RESTING;
}

#endif
