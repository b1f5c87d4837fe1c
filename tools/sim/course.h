/* SPDX-License-Identifier: MIT */
/* Trains, tunes and scores policies on portions of a path trace. */
#ifndef CORELEND_SIM_COURSE_H
#define CORELEND_SIM_COURSE_H

#include "tools/sim/baselines.h"
#include "tools/sim/reward.h"

/* A learner is scored after 1, 2, 4... episodes, and after the last. */
#define MOST_CHECKPOINTS 24

/* Enough for every threshold and piece of one heuristic. */
#define MOST_SETTINGS 64

/**
 * struct course - an experiment
 * @environment: the machine and the trace
 * @reward: what the learners are given
 * @others: see struct judge
 * @discount: the paper's D
 * @portion: the paths of one episode, at most half of the trace
 * @episodes: how many a learner trains on
 * @tests: how many a policy is scored on
 *
 * The trace is cut into portions. Every other one is for training and tuning, and the rest for
 * scoring. Under one seed all policies are scored on the same portions and background load.
 */
struct course {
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

/* The paper's machine, for @atlas. */
struct course course_default(const struct atlas *atlas);

struct path_score course_score(const struct course *course, struct setting setting, uint64_t seed);

/* Trains POLICY_LEARNER or POLICY_PAPER from nothing, and scores it. @curve may be NULL. */
struct path_score course_train(const struct course *course, enum policy policy, uint64_t seed,
			       struct curve *curve);

/* Lists every setting that is tried for a heuristic or the oracle, and returns their number. */
size_t course_settings(const struct course *course, enum policy policy,
		       struct setting settings[MOST_SETTINGS]);

/* The speed-up of @setting on training portions. */
double course_rehearse(const struct course *course, struct setting setting, uint64_t seed);

/* Returns the setting that does best on them; of those with @threshold, unless that is NaN. */
struct setting course_tune(const struct course *course, enum policy policy, double threshold,
			   uint64_t seed);

#endif
