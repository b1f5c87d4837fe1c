/* SPDX-License-Identifier: MIT */
/*
 * Decides whether processes take turns, by comparing their useful work with and without: the CPU
 * time that they get, less the part in which they spin. Running freely wins a tie, and whichever
 * has lost is tried again at growing intervals.
 */
#ifndef CORELEND_COMMON_LEARN_GANG_TURN_TRIAL_H
#define CORELEND_COMMON_LEARN_GANG_TURN_TRIAL_H

#include <stdbool.h>
#include <stdint.h>

/* Why a process has or has not taken turns. */
enum gang_outcome {
	GANG_COMPUTES,
	GANG_NOT_64_BIT,
	GANG_REFUSED,
	GANG_FILTERED,
	GANG_NO_RIVAL,
	GANG_LITTLE_WASTE,
	GANG_TRYING,
	GANG_NO_GAIN,
	GANG_GAIN,
	GANG_OUTCOMES
};

/**
 * struct gang_measure - what the processes that spin did together over some time
 * @wall_ns: how long that was
 * @cpu_ns: how long their threads ran
 * @samples: how often a thread was looked at
 * @spinning: how often it was spinning then
 */
struct gang_measure {
	double wall_ns, cpu_ns, samples, spinning;
};

/**
 * struct turn_trial - zeroed to start. Its times count only ticks in which the processes do not fit
 * @on: the result: they take turns
 * @free: the recent past without turns
 * @turns: and with them
 * @phase_ns: how long @on has had its value
 * @retry_ns: how long they run freely before turns are tried without new evidence
 * @wins: how many times in a row turns have lasted until they were checked again
 * @losses: how many times in a row they have been ended as no gain
 */
struct turn_trial {
	bool on;
	struct gang_measure free, turns;
	uint64_t phase_ns, retry_ns;
	unsigned int wins, losses;
};

void turn_trial_step(struct turn_trial *trial, const struct gang_measure *tick);

/* Whether a decision is near, and so is worth a sample in every tick. */
bool turn_trial_is_deciding(const struct turn_trial *trial);

/* Call when one more process is seen to spin. */
void turn_trial_add_process(struct turn_trial *trial);

/* What holds now for a process that has a rival. */
enum gang_outcome turn_trial_outcome(const struct turn_trial *trial);

/* Useful work with turns over that without. */
double turn_trial_gain(const struct turn_trial *trial);

#endif
