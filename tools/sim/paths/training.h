/* SPDX-License-Identifier: MIT */
/* Trains, tunes and scores policies on portions of a path trace. */
#ifndef CORELEND_SIM_PATHS_TRAINING_H
#define CORELEND_SIM_PATHS_TRAINING_H

#include "tools/sim/paths/baselines.h"
#include "tools/sim/paths/reward.h"

/* A learner is scored after 1, 2, 4... episodes, and after the last. */
#define MOST_CHECKPOINTS 24

/* Enough for every threshold and piece of one heuristic. */
#define MOST_SETTINGS 64

/**
 * struct training - an experiment
 * @environment: the machine and the trace
 * @reward: what the learners are given
 * @others: see struct scorer
 * @discount: the paper's D
 * @portion: the paths of one episode, at most half of the trace
 * @episodes: how many a learner trains on
 * @tests: how many a policy is scored on
 *
 * The trace is cut into portions. Every other one is for training and tuning, and the rest for
 * scoring. Under one seed all policies are scored on the same portions and background load.
 */
struct training {
	struct environment environment;
	enum reward reward;
	double others;
	double discount;
	uint32_t portion;
	uint32_t episodes;
	uint32_t tests;
};

/**
 * struct path_score - how a policy did
 * @speedup: the paths that were run, over the steps that it took
 * @gross_work: the paths that other processors spared the program, for each step
 * @useful_work: the same, counting of each job only what it spared beyond the cost of its dispatch
 * @committed: the share of the jobs that were right
 * @invalid: the share of the decisions that were
 * @reward: the mean over the decisions; for REWARD_SAVED, the share of the time that was saved
 */
struct path_score {
	double speedup, gross_work, useful_work, committed, invalid, reward;
};

struct curve {
	size_t count;
	uint32_t episodes[MOST_CHECKPOINTS];
	struct path_score scores[MOST_CHECKPOINTS];
};

/* The paper's machine, for @prediction_index. */
struct training training_default(const struct prediction_index *prediction_index);

struct path_score training_score(const struct training *training, struct setting setting,
				 uint64_t seed);

/* Trains POLICY_LEARNER or POLICY_PAPER from nothing, and scores it. @curve may be NULL. */
struct path_score training_train(const struct training *training, enum policy policy, uint64_t seed,
				 struct curve *curve);

/* Lists every setting that is tried for a heuristic or the oracle, and returns their number. */
size_t training_settings(const struct training *training, enum policy policy,
			 struct setting settings[MOST_SETTINGS]);

/* The speed-up of @setting on training portions. */
double training_try(const struct training *training, struct setting setting, uint64_t seed);

/* Returns the setting that does best on them; of those with @threshold, unless that is NaN. */
struct setting training_tune(const struct training *training, enum policy policy, double threshold,
			     uint64_t seed);

#endif
