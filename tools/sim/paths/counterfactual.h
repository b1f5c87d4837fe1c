/* SPDX-License-Identifier: MIT */
/* What an offer that was declined would have earned, once the program has run its paths. */
#ifndef CORELEND_SIM_PATHS_COUNTERFACTUAL_H
#define CORELEND_SIM_PATHS_COUNTERFACTUAL_H

#include "tools/sim/paths/reward.h"

/**
 * struct refusal - an offer that was declined
 * @offer: the offer
 * @position: how far the program was
 * @now: the time
 * @most_ways: how many processors it could have had
 * @taken_at: when other work next took each of them
 */
struct refusal {
	struct prediction offer;
	uint32_t position;
	uint64_t now;
	uint32_t most_ways;
	uint64_t taken_at[MOST_WAYS];
};

/* Notes the present moment of @episode. No choice may depend on it before the episode has ended. */
struct refusal counterfactual_note(const struct episode *episode, const struct prediction *offer);

/* The reward of splitting it @ways ways, all else being as in the episode that @scorer reviewed. */
double counterfactual_reward(const struct scorer *scorer, const struct refusal *refusal,
			     uint32_t ways);

#endif
