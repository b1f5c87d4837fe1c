/* SPDX-License-Identifier: MIT */
/* A Q-learner in the paper's environment. It acts through an episode, and learns from its log. */
#ifndef CORELEND_SIM_PATHS_LEARNER_H
#define CORELEND_SIM_PATHS_LEARNER_H

#include "common/learn/dispatch/q_learning.h"
#include "tools/sim/paths/reward.h"

/**
 * struct path_learner - see above
 * @chooser: how it acts
 * @learn: how it learns from the episode that a scorer has reviewed
 * @release: frees its table
 * @rule: the parameters of its update
 * @table: its values, laid out as @chooser needs them
 * @exploration: the share of choices that explore; 0 while it is being scored
 * @random: for those
 * @best: for each decision of the episode, max Q of its state
 * @best_room: how many entries that has room for
 */
struct path_learner {
	struct chooser chooser;
	void (*learn)(struct path_learner *learner, const struct scorer *scorer);
	void (*release)(void *table);
	struct q_rule rule;
	void *table;
	double exploration;
	struct random random;
	float *best;
	uint32_t best_room;
};

/* shared_values.c: scores each prediction by itself, from one small table. */
struct path_learner path_learner_with_shared_values(double discount, struct random random);

/* joint_values.c: the paper's, whose state holds all the predictions together. */
struct path_learner path_learner_with_joint_values(const struct environment *environment,
						   double discount, struct random random);

void path_learner_release(struct path_learner *learner);

/* For a chooser, at each decision: what the best option is worth. */
void path_learner_note_state(struct path_learner *learner, const struct episode *episode,
			     float best);

/* Learns from the episode that @scorer has reviewed. */
void path_learner_learn(struct path_learner *learner, const struct scorer *scorer);

/* For a learner: updates @value by the @reward of an @option of that episode. */
void path_learner_update(const struct path_learner *learner, const struct scorer *scorer,
			 struct q_value *value, const struct option_taken *option, double reward);

/* All options start out worth this: a processor at work all the time, at no cost. */
#define OPTIMISTIC_REWARD 1.0F

/* 0 for 1, 1 for 2 and 3, and so on, but below @levels. */
static inline uint32_t doubling_level(uint32_t number, uint32_t levels)
{
	uint32_t level = 31 - __builtin_clz(number);

	return level < levels ? level : levels - 1;
}

#endif
