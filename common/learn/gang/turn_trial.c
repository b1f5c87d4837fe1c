// SPDX-License-Identifier: MIT
#include "common/learn/gang/turn_trial.h"

#include <math.h>
#include <sys/param.h>

#include "common/units.h"

/* A measure with enough samples forgets over this time. It carries little to its next phase. */
#define ENOUGH_SAMPLES 32
#define MEMORY (300 * MILLISECOND)
#define CARRIED_OVER (20 * MILLISECOND)

/* The least on which running freely is judged. It is short, since a collapse loses all of it. */
#define SHORTEST_FREE (10 * MILLISECOND)
#define FEWEST_SAMPLES 8

/* Turns can lose clearly after the first time, and have to be ahead after a full trial. */
#define SHORTEST_TURNS (60 * MILLISECOND)
#define FULL_TRIAL (180 * MILLISECOND)
#define FULL_TRIAL_SAMPLES 20

/* With a smaller part of the time spent spinning, turns have too little to win. */
#define LEAST_WASTE 0.25

/*
 * With more spinning than this during turns, the processes may be waiting for each other, and both
 * measures be noise. Turns must then be ahead by so many standard errors more.
 */
#define MOST_WASTE 0.8
#define DOUBTFUL_ERRORS 2

/* A smaller gain is a tie. */
#define LEAST_GAIN 1.1

/* Turns are checked again after this times their gain, since a check loses that gain. */
#define RECHECK (300 * MILLISECOND)
#define MOST_GAIN_COUNTED 4

/* After a loss, turns wait for this, and for so many times the time that the trial surely lost. */
#define SHORTEST_RETRY (100 * MILLISECOND)
#define RETRY_PER_LOSS 64

/* Both waits double with each result that is the same, so many times. */
#define MOST_RECHECK_DOUBLINGS 3
#define MOST_RETRY_DOUBLINGS 6

static void scale(struct gang_measure *measure, double factor)
{
	measure->wall_ns *= factor;
	measure->cpu_ns *= factor;
	measure->samples *= factor;
	measure->spinning *= factor;
}

/* The part spent spinning, moved by so many standard errors. By Laplace's rule, never 0 or 1. */
static double waste(const struct gang_measure *measure, double errors)
{
	double count = measure->samples + 2, part = (measure->spinning + 1) / count;

	return part + errors * sqrt(part * (1 - part) / count);
}

/* Never quite 0, so that it can divide. */
static double cpus_used(const struct gang_measure *measure)
{
	return (measure->cpu_ns + 1) / (measure->wall_ns + MICROSECOND);
}

/* In CPUs, and moved by so many standard errors. */
static double useful(const struct gang_measure *measure, double errors)
{
	return cpus_used(measure) * (1 - waste(measure, -errors));
}

static bool turns_win(const struct turn_trial *trial, double errors)
{
	if (waste(&trial->turns, -errors) >= MOST_WASTE)
		errors -= DOUBTFUL_ERRORS;
	return useful(&trial->turns, errors) > LEAST_GAIN * useful(&trial->free, -errors);
}

static void enter(struct turn_trial *trial, bool on)
{
	struct gang_measure *measure = on ? &trial->turns : &trial->free;

	if (measure->wall_ns > CARRIED_OVER)
		scale(measure, CARRIED_OVER / measure->wall_ns);
	trial->on = on;
	trial->phase_ns = 0;
}

static void judge_free(struct turn_trial *trial)
{
	if (trial->phase_ns >= SHORTEST_FREE && trial->free.samples >= FEWEST_SAMPLES &&
	    waste(&trial->free, -1) >= LEAST_WASTE &&
	    (trial->phase_ns >= trial->retry_ns || turns_win(trial, -1)))
		enter(trial, true);
}

static void judge_turns(struct turn_trial *trial)
{
	double gain = turn_trial_gain(trial);
	uint64_t recheck_ns = RECHECK * MIN(MAX(gain, 1), MOST_GAIN_COUNTED);

	if (trial->phase_ns < SHORTEST_TURNS)
		return;
	if (!turns_win(trial, turn_trial_is_deciding(trial) ? 1 : 0)) {
		double lost = MAX(useful(&trial->free, -1) - useful(&trial->turns, 1), 0);
		double lost_ns = MIN(lost / cpus_used(&trial->free), 1) *
				 MIN(trial->phase_ns, FULL_TRIAL);

		/* Turns that had been winning were no trial: the programs have changed. */
		trial->retry_ns = SHORTEST_RETRY + (trial->wins ? 0 : RETRY_PER_LOSS * lost_ns);
		trial->retry_ns <<= MIN(trial->losses, MOST_RETRY_DOUBLINGS);
		trial->losses++;
		trial->wins = 0;
		enter(trial, false);
	} else if (trial->phase_ns >= recheck_ns << MIN(trial->wins, MOST_RECHECK_DOUBLINGS)) {
		trial->retry_ns = FULL_TRIAL;
		trial->wins++;
		trial->losses = 0;
		enter(trial, false);
	}
}

void turn_trial_step(struct turn_trial *trial, const struct gang_measure *tick)
{
	struct gang_measure *measure = trial->on ? &trial->turns : &trial->free;

	if (measure->samples > ENOUGH_SAMPLES)
		scale(measure, exp(-tick->wall_ns / MEMORY));
	measure->wall_ns += tick->wall_ns;
	measure->cpu_ns += tick->cpu_ns;
	measure->samples += tick->samples;
	measure->spinning += tick->spinning;
	trial->phase_ns += tick->wall_ns;
	(trial->on ? judge_turns : judge_free)(trial);
}

bool turn_trial_is_deciding(const struct turn_trial *trial)
{
	if (trial->on && trial->turns.samples < FULL_TRIAL_SAMPLES)
		return true;
	return trial->phase_ns < FULL_TRIAL;
}

/* That turns were no gain for other processes says nothing about this one. */
void turn_trial_add_process(struct turn_trial *trial)
{
	if (trial->losses && !trial->on)
		*trial = (struct turn_trial){ 0 };
}

enum gang_outcome turn_trial_outcome(const struct turn_trial *trial)
{
	if (!trial->on)
		return trial->losses ? GANG_NO_GAIN : GANG_LITTLE_WASTE;
	return trial->phase_ns >= SHORTEST_TURNS && turns_win(trial, -1) ? GANG_GAIN : GANG_TRYING;
}

double turn_trial_gain(const struct turn_trial *trial)
{
	return useful(&trial->turns, 0) / useful(&trial->free, 0);
}
