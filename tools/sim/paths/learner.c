// SPDX-License-Identifier: MIT
#include "tools/sim/paths/learner.h"

void path_learner_release(struct path_learner *path_learner)
{
	path_learner->release(path_learner->table);
	free(path_learner->best);
}

void path_learner_note_state(struct path_learner *path_learner, const struct episode *episode,
			     float best)
{
	RESERVE(path_learner->best, episode->option_count, path_learner->best_room);
	path_learner->best[episode->option_count] = best;
}

/* Returns max Q at the first decision from @time on, or else at the last one. */
static float best_at(const struct path_learner *path_learner, const struct episode *episode,
		     uint64_t time)
{
	uint32_t first = 0;

	for (uint32_t count = episode->option_count; count > 1; count -= count / 2)
		first += episode->options[first + count / 2 - 1].chosen < time ? count / 2 : 0;
	return path_learner->best[first];
}

void path_learner_learn(struct path_learner *path_learner, const struct judge *judge)
{
	path_learner->rule.per_step = judge->reward == REWARD_SAVED;
	path_learner->learn(path_learner, judge);
}

void path_learner_update(const struct path_learner *path_learner, const struct judge *judge,
			 struct q_value *value, const struct option_taken *option, double reward)
{
	const struct episode *episode = judge->episode;
	uint32_t steps = judge_steps(judge, option);
	uint64_t ended = option->chosen + steps +
			 (uint64_t)option->ways * episode->environment->cost;

	q_update(value, &path_learner->rule, reward, steps, best_at(path_learner, episode, ended));
}
