/* SPDX-License-Identifier: MIT */
/* A Q-learner in the paper's environment. It acts through an episode, and learns from its log. */
#ifndef CORELEND_SIM_PUPIL_H
#define CORELEND_SIM_PUPIL_H

#include "agent/dispatch/q_learning.h"
#include "tools/sim/reward.h"

/**
 * struct pupil - see above
 * @chooser: how it acts
 * @learn: how it learns from the episode that a judge has reviewed
 * @release: frees its table
 * @rule: the parameters of its update
 * @table: its values, laid out as @chooser needs them
 * @exploration: the share of choices that explore; 0 while it is being scored
 * @random: for those
 * @best: for each decision of the episode, max Q of its state
 * @best_room: how many entries that has room for
 */
struct pupil {
	struct chooser chooser;
	void (*learn)(struct pupil *pupil, const struct judge *judge);
	void (*release)(void *table);
	struct q_rule rule;
	void *table;
	double exploration;
	struct random random;
	float *best;
	uint32_t best_room;
};

/* shared_values.c: scores each prediction by itself, from one small table. */
struct pupil pupil_with_shared_values(double discount, struct random random);

/* joint_values.c: the paper's, whose state holds all the predictions together. */
struct pupil pupil_with_joint_values(const struct environment *environment, double discount,
				     struct random random);

void pupil_release(struct pupil *pupil);

/* For a chooser, at each decision: what the best option is worth. */
void pupil_note_state(struct pupil *pupil, const struct episode *episode, float best);

/* Learns from the episode that @judge has reviewed. */
void pupil_learn(struct pupil *pupil, const struct judge *judge);

/* For a learner: updates @value by the @reward of an @option of that episode. */
void pupil_update(const struct pupil *pupil, const struct judge *judge, struct q_value *value,
		  const struct option_taken *option, double reward);

/* All options start out worth this: a processor at work all the time, at no cost. */
#define OPTIMISTIC_REWARD 1.0F

/* 0 for 1, 1 for 2 and 3, and so on, but below @levels. */
static inline uint32_t doubling_level(uint32_t number, uint32_t levels)
{
	uint32_t level = 31 - __builtin_clz(number);

	return level < levels ? level : levels - 1;
}

#endif
