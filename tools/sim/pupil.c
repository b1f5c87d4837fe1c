// SPDX-License-Identifier: MIT
#include "tools/sim/pupil.h"

void pupil_prepare(struct pupil *pupil, double exploration)
{
	pupil->exploration = exploration;
	if (pupil->prepare)
		pupil->prepare(pupil);
}

void pupil_release(struct pupil *pupil)
{
	free(pupil->table);
	free(pupil->best);
	free(pupil->lessons);
}

void pupil_note_state(struct pupil *pupil, const struct episode *episode, float best)
{
	RESERVE(pupil->best, episode->option_count, pupil->best_room);
	pupil->best[episode->option_count] = best;
}

void pupil_note_option(struct pupil *pupil, const struct episode *episode, struct q_value *value,
		       const struct prediction *offer, uint32_t ways)
{
	RESERVE(pupil->lessons, pupil->lesson_count, pupil->lesson_room);
	pupil->lessons[pupil->lesson_count++] = (struct lesson){
		value,
		{ episode->now, episode->position + offer->offset, offer->size, ways,
		  episode->job_count, ways > episode->free || ways > offer->size },
	};
}

/* Returns max Q at the first decision from @time on, or else at the last one. */
static float best_at(const struct pupil *pupil, const struct episode *episode, uint64_t time)
{
	uint32_t low = 0, high = episode->option_count - 1;

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if (episode->options[middle].chosen < time)
			low = middle + 1;
		else
			high = middle;
	}
	return pupil->best[low];
}

void pupil_learn(struct pupil *pupil, const struct judge *judge)
{
	const struct episode *episode = judge->episode;

	pupil->rule.per_step = judge->reward == REWARD_SAVED;
	for (uint32_t index = 0; index < pupil->lesson_count; index++) {
		const struct option_taken *option = &pupil->lessons[index].option;
		uint32_t steps = judge_steps(judge, option);
		uint64_t ended = option->chosen + steps +
				 (uint64_t)option->ways * episode->environment->cost;

		q_update(pupil->lessons[index].value, &pupil->rule, judge_reward(judge, option),
			 steps, best_at(pupil, episode, ended));
	}
	pupil->lesson_count = 0;
}
