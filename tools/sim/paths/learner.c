// SPDX-License-Identifier: MIT
#include "tools/sim/paths/learner.h"

void path_learner_release(struct path_learner *learner)
{
	learner->release(learner->table);
	free(learner->best);
}

void path_learner_note_state(struct path_learner *learner, const struct episode *episode,
			     float best)
{
	RESERVE(learner->best, episode->option_count, learner->best_room);
	learner->best[episode->option_count] = best;
}

/* Returns max Q at the first decision from @time on, or else at the last one. */
static float best_at(const struct path_learner *learner, const struct episode *episode,
		     uint64_t time)
{
	uint32_t first = 0;

	for (uint32_t count = episode->option_count; count > 1; count -= count / 2)
		first += episode->options[first + count / 2 - 1].chosen < time ? count / 2 : 0;
	return learner->best[first];
}

void path_learner_learn(struct path_learner *learner, const struct scorer *scorer)
{
	learner->rule.per_step = scorer->reward == REWARD_SAVED;
	learner->learn(learner, scorer);
}

void path_learner_update(const struct path_learner *learner, const struct scorer *scorer,
			 struct q_value *value, const struct option_taken *option, double reward)
{
	const struct episode *episode = scorer->episode;
	uint32_t steps = scorer_steps(scorer, option);
	uint64_t ended = option->chosen + steps +
			 (uint64_t)option->ways * episode->environment->cost;

	q_update(value, &learner->rule, reward, steps, best_at(learner, episode, ended));
}
