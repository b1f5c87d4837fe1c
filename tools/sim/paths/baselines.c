// SPDX-License-Identifier: MIT
/*
 * The three heuristics differ in which offer they take first. Each passes over those whose expected
 * gain is below its threshold, without which any cost of dispatch would ruin it. The oracle is the
 * heuristic of best gain, told which pieces are right; with no length of piece, it picks the split
 * too. It is greedy, so it is a yardstick and not a strict bound.
 */
#include "tools/sim/paths/baselines.h"

#include <sys/param.h>

const char *const policy_names[POLICY_COUNT] = { "learner", "paper",	 "never", "random",
						 "largest", "confident", "gain",  "oracle" };

static struct action choose_never(struct chooser *chooser, const struct episode *episode)
{
	return (struct action){ 0 };
}

/* Any action, waiting and invalid ones included, as in the paper's last simulator. */
static struct action choose_random(struct chooser *chooser, const struct episode *episode)
{
	struct baseline *baseline = (struct baseline *)chooser;
	uint32_t splits = episode->environment->splits;
	uint32_t actions = episode->environment->prediction_index->count * splits;
	uint32_t action = random_uniform(&baseline->random) * (actions + 1);

	return action == actions ? (struct action){ 0 } :
				   (struct action){ action / splits, 1U << action % splits };
}

static uint32_t ways_for(const struct episode *episode, const struct prediction *offer,
			 uint32_t piece)
{
	uint32_t most = MIN(episode->free, 1U << (episode->environment->splits - 1)), ways = 1;

	while (piece && 2 * ways <= most && offer->size >= 2 * ways * piece)
		ways *= 2;
	return ways;
}

/* The program waits for whatever part of the first piece is unfinished when it gets there. */
static uint32_t steps_at_stake(const struct prediction *offer, uint32_t ways)
{
	uint32_t first = offer->size / ways;

	return offer->size - first + MIN(first, offer->offset);
}

static uint32_t steps_foreseen(const struct episode *episode, const struct prediction *offer,
			       uint32_t ways)
{
	uint32_t steps = 0;

	for (uint32_t index = 0; index < ways; index++) {
		struct prediction piece = episode_piece(offer, index, ways);

		if (episode_is_right(episode, &piece))
			steps += steps_at_stake(&piece, 1);
	}
	return steps;
}

static struct action choose_heuristic(struct chooser *chooser, const struct episode *episode)
{
	const struct setting *setting = &((struct baseline *)chooser)->setting;
	struct action best = { 0 };
	double best_rank = 0;

	for (uint32_t index = 0; index < episode->offer_count; index++) {
		const struct prediction *offer = &episode->offers[index];
		double gain, rank;
		uint32_t ways;

		if (!offer->size || offer->size * offer->confidence < setting->threshold)
			continue;
		ways = ways_for(episode, offer, setting->piece);
		gain = (double)offer->confidence * steps_at_stake(offer, ways);
		rank = setting->policy == POLICY_LARGEST   ? offer->size :
		       setting->policy == POLICY_CONFIDENT ? (double)offer->confidence :
							     gain;
		if (gain >= setting->threshold * ways && rank > best_rank) {
			best = (struct action){ index, ways };
			best_rank = rank;
		}
	}
	return best;
}

static struct action choose_oracle(struct chooser *chooser, const struct episode *episode)
{
	const struct setting *setting = &((struct baseline *)chooser)->setting;
	struct action best = { 0 };
	double best_surplus = 0;

	for (uint32_t index = 0; index < episode->offer_count; index++) {
		const struct prediction *offer = &episode->offers[index];

		if (offer->size <= setting->threshold)
			continue;
		for (uint32_t ways = ways_for(episode, offer, setting->piece ?: 1); ways;
		     ways = setting->piece ? 0 : ways / 2) {
			double surplus = offer->size - setting->threshold * ways;

			if (surplus > best_surplus)
				surplus -= offer->size - steps_foreseen(episode, offer, ways);
			if (surplus > best_surplus) {
				best = (struct action){ index, ways };
				best_surplus = surplus;
			}
		}
	}
	return best;
}

struct baseline baseline_start(struct setting setting, struct random random)
{
	struct baseline baseline = { { choose_heuristic }, setting, random };

	if (setting.policy == POLICY_NEVER)
		baseline.chooser.choose = choose_never;
	else if (setting.policy == POLICY_RANDOM)
		baseline.chooser.choose = choose_random;
	else if (setting.policy == POLICY_ORACLE)
		baseline.chooser.choose = choose_oracle;
	return baseline;
}
