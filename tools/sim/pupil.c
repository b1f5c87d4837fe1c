// SPDX-License-Identifier: MIT
#include "tools/sim/pupil.h"

void pupil_release(struct pupil *pupil)
{
	pupil->release(pupil->table);
	free(pupil->best);
}

void pupil_note_state(struct pupil *pupil, const struct episode *episode, float best)
{
	RESERVE(pupil->best, episode->option_count, pupil->best_room);
	pupil->best[episode->option_count] = best;
}

/* Returns max Q at the first decision from @time on, or else at the last one. */
static float best_at(const struct pupil *pupil, const struct episode *episode, uint64_t time)
{
	uint32_t first = 0;

	for (uint32_t count = episode->option_count; count > 1; count -= count / 2)
		first += episode->options[first + count / 2 - 1].chosen < time ? count / 2 : 0;
	return pupil->best[first];
}

void pupil_learn(struct pupil *pupil, const struct judge *judge)
{
	pupil->rule.per_step = judge->reward == REWARD_SAVED;
	pupil->learn(pupil, judge);
}

void pupil_update(const struct pupil *pupil, const struct judge *judge, struct q_value *value,
		  const struct option_taken *option, double reward)
{
	const struct episode *episode = judge->episode;
	uint32_t steps = judge_steps(judge, option);
	uint64_t ended = option->chosen + steps +
			 (uint64_t)option->ways * episode->environment->cost;

	q_update(value, &pupil->rule, reward, steps, best_at(pupil, episode, ended));
}
