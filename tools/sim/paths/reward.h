/* SPDX-License-Identifier: MIT */
/* What the options of a finished episode earned. */
#ifndef CORELEND_SIM_PATHS_REWARD_H
#define CORELEND_SIM_PATHS_REWARD_H

#include "tools/sim/paths/episode.h"

enum reward {
	REWARD_SAVED, /* the share of the time of the option's paths that was saved */
	REWARD_TOTAL, /* equation 2.4.2 */
	REWARD_DISCOUNTED, /* equation 2.4.3 */
	REWARD_COSTED, /* equation 2.4.4 */
	REWARD_COUNT
};

extern const char *const reward_names[REWARD_COUNT];

/* A change in how many processors run a right prediction, and the integral of that until then. */
struct turn {
	uint64_t time, integral;
	int32_t processors;
};

/**
 * struct scorer - rewards the options of one episode at a time
 * @reward: which reward
 * @others: the paper's d, the weight of what other options' processors do
 * @episode: the episode
 * @turns: for the paper's rewards, in order of time
 * @turn_count: their number
 * @saved: for REWARD_SAVED, the net steps saved on the paths before each position of the episode
 */
struct scorer {
	enum reward reward;
	double others;
	const struct episode *episode;
	struct turn *turns;
	size_t turn_count;
	double *saved;
};

/* Turns to an episode that has just been run. */
void scorer_review(struct scorer *scorer, const struct episode *episode);
void scorer_release(struct scorer *scorer);

/* The paper's T: the steps of the option's longest piece, or for REWARD_SAVED of all its paths. */
uint32_t scorer_steps(const struct scorer *scorer, const struct option_taken *option);

double scorer_reward(const struct scorer *scorer, const struct option_taken *option);

/* The paper's reward, with P_own as @own. The episode's log holds @logged of that within T. */
double scorer_by_equation(const struct scorer *scorer, const struct option_taken *option,
			  double own, double logged);

/* For REWARD_SAVED: the net steps that were saved on @size paths from the position @start on. */
static inline double scorer_saved(const struct scorer *scorer, uint32_t start, uint32_t size)
{
	const double *before = &scorer->saved[start - scorer->episode->first];

	return before[size] - before[0];
}

#endif
