/* SPDX-License-Identifier: MIT */
/* Tunes workloads whose every cell is known, and scores the outcome. */
#ifndef CORELEND_TOOLS_REPLAY_H
#define CORELEND_TOOLS_REPLAY_H

#include "tools/eval/method.h"

#define MOST_CHECKPOINTS 64

/**
 * struct rules - how a workload is tuned
 * @checkpoints: after how many trials to score, ascending
 * @checkpoint_count: how many of those
 * @passive: trials are drawn at random, and the answer is the column that is predicted best
 * @stop: the method's stop rule may end the search before a checkpoint
 * @minimize: the KPI is a time, so that errors are those of the speeds' inverses
 * @noise: the standard deviation of a reading's logarithm
 */
struct rules {
	size_t checkpoints[MOST_CHECKPOINTS], checkpoint_count;
	bool passive, stop, minimize;
	double noise;
};

/**
 * struct tally - sums at one checkpoint
 * @workloads: how many were tuned
 * @distance: their distances from the optimum, as shares of it
 * @trials: their trials
 * @predictions: how many untried cells were predicted
 * @error: their absolute errors, as shares of the truth
 */
struct tally {
	size_t workloads;
	double distance;
	size_t trials, predictions;
	double error;
};

/**
 * replay() - train on some rows, and tune each of the others
 * @recipe: whose method has a controller
 * @rules: how
 * @training: to learn from
 * @tests: to tune. A missing cell cannot be tried, and a row that ranks nothing is left out
 * @random: every recipe that is given the same stream meets the same noise and passive trials
 * @tallies: added to; one for each checkpoint
 */
void replay(const struct recipe *recipe, const struct rules *rules, const struct dataset *training,
	    const struct dataset *tests, struct random random, struct tally *tallies);

#endif
