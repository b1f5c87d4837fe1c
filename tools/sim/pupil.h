/* SPDX-License-Identifier: MIT */
/* A Q-learner in the paper's environment. It acts through an episode, and learns from its log. */
#ifndef CORELEND_SIM_PUPIL_H
#define CORELEND_SIM_PUPIL_H

#include "agent/dispatch/q_learning.h"
#include "tools/sim/reward.h"

/* An option that awaits its reward, and the value that is to learn from it. */
struct lesson {
	struct q_value *value;
	struct option_taken option;
};

/**
 * struct pupil - see above
 * @chooser: how it acts
 * @prepare: makes the policy for the next episodes from the values, if it has one apart from them
 * @rule: how it learns
 * @table: its values, laid out as @chooser needs them
 * @exploration: the share of choices that are made at random; 0 while it is being scored
 * @random: for those
 * @best: for each decision of the episode, max Q of its state
 * @best_room: how many entries that has room for
 * @lessons: the episode's
 * @lesson_count: their number
 * @lesson_room: how many entries that has room for
 */
struct pupil {
	struct chooser chooser;
	void (*prepare)(struct pupil *pupil);
	struct q_rule rule;
	void *table;
	double exploration;
	struct random random;
	float *best;
	uint32_t best_room;
	struct lesson *lessons;
	uint32_t lesson_count, lesson_room;
};

/* shared_values.c: scores each prediction by itself, from one small table. */
struct pupil pupil_with_shared_values(double discount, struct random random);

/* joint_values.c: the paper's, whose state holds all the predictions together. */
struct pupil pupil_with_joint_values(const struct environment *environment, double discount,
				     struct random random);

/* Must come before each episode of training, and with no @exploration before scoring. */
void pupil_prepare(struct pupil *pupil, double exploration);
void pupil_release(struct pupil *pupil);

/* For a chooser, at each decision: what the best option is worth. */
void pupil_note_state(struct pupil *pupil, const struct episode *episode, float best);

/* For a chooser: that it splits @offer @ways ways, or with none, leaves it. */
void pupil_note_option(struct pupil *pupil, const struct episode *episode, struct q_value *value,
		       const struct prediction *offer, uint32_t ways);

/* Learns from the episode that @judge has reviewed. */
void pupil_learn(struct pupil *pupil, const struct judge *judge);

/* All options start out worth this: a processor at work all the time, at no cost. */
#define OPTIMISTIC_REWARD 1.0F

/* 0 for 1, 1 for 2 and 3, and so on, but below @levels. */
static inline uint32_t doubling_level(uint32_t number, uint32_t levels)
{
	uint32_t level = 31 - __builtin_clz(number);

	return level < levels ? level : levels - 1;
}

#endif
