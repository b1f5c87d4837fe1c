// SPDX-License-Identifier: MIT
/*
 * The paper's learner. Its state is the free processors with the size and confidence of every
 * prediction, and its action names a prediction and a split. Most of those states never occur, so
 * the table holds the ones that do. Nothing tells it that a choice is invalid but the penalty.
 *
 * Source: Yost, "Speculative Distribution of Sub-Threads Across Processors", sections 2.2 and 3.3.
 */
#include "tools/sim/paths/learner.h"

/* Each size level is four times as long as the last. */
#define SIZE_LEVELS 5
#define CONFIDENCE_LEVELS 3

/* Once half of these are taken, all further states share one. */
#define SLOTS (1 << 17)

#define PRIOR_VISITS 0.5
#define LEAST_STEP_SIZE 0.004

/*
 * @states has a hash of each slot's state, or 0. Action 0 of each row of @values is to wait.
 * @chosen has the place in @values of each option of the episode, and room for @chosen_room.
 */
struct joint_table {
	uint32_t actions, taken;
	uint32_t *chosen;
	uint32_t chosen_room;
	uint64_t states[SLOTS];
	struct q_value values[];
};

static uint64_t hash_state(const struct episode *episode)
{
	uint64_t hash = doubling_level(episode->free, SPLITS);

	for (uint32_t index = 0; index < episode->environment->prediction_index->count; index++) {
		const struct prediction *offer = episode_offer(episode, index);

		if (offer->size)
			hash += SPLITS *
				(1 + doubling_level(offer->size, 2 * SIZE_LEVELS) / 2 +
				 SIZE_LEVELS * (uint32_t)(offer->confidence * CONFIDENCE_LEVELS));
		hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15 + 1;
	}
	return hash | 1;
}

static struct q_value *find_row(struct joint_table *table, uint64_t state)
{
	size_t slot = (state >> 32) % SLOTS;
	struct q_value *row;

	while (table->states[slot] && table->states[slot] != state)
		slot = (slot + 1) % SLOTS;
	row = &table->values[slot * table->actions];
	if (table->states[slot])
		return row;
	if (table->taken >= SLOTS / 2 && state != 1)
		return find_row(table, 1);
	table->taken++;
	table->states[slot] = state;
	for (uint32_t action = 0; action < table->actions; action++)
		row[action].value = OPTIMISTIC_REWARD;
	return row;
}

static struct action choose(struct chooser *chooser, const struct episode *episode)
{
	struct path_learner *learner = (struct path_learner *)chooser;
	struct joint_table *table = learner->table;
	struct q_value *row = find_row(table, hash_state(episode));
	uint32_t best = q_best(row, table->actions), taken = best;
	uint32_t splits = episode->environment->splits;
	struct action action = { 0 };

	/* Values change only between episodes, so an untried action is drawn at random. */
	if (learner->exploration &&
	    (!row[best].visits ||
	     random_uniform(&learner->random) * table->actions < learner->exploration))
		taken = random_uniform(&learner->random) * table->actions;
	if (taken)
		action = (struct action){ (taken - 1) / splits, 1U << (taken - 1) % splits };
	if (learner->exploration) {
		path_learner_note_state(learner, episode, row[best].value);
		RESERVE(table->chosen, episode->option_count, table->chosen_room);
		table->chosen[episode->option_count] = row + taken - table->values;
	}
	return action;
}

static void learn(struct path_learner *learner, const struct scorer *scorer)
{
	struct joint_table *table = learner->table;

	for (uint32_t index = 0; index < scorer->episode->option_count; index++) {
		const struct option_taken *option = &scorer->episode->options[index];

		path_learner_update(learner, scorer, &table->values[table->chosen[index]], option,
				    scorer_reward(scorer, option));
	}
}

static void release(void *table)
{
	free(((struct joint_table *)table)->chosen);
	free(table);
}

struct path_learner path_learner_with_joint_values(const struct environment *environment,
						   double discount, struct random random)
{
	uint32_t actions = 1 + environment->prediction_index->count * environment->splits;
	struct joint_table *table =
		allocate(1, sizeof(*table) + sizeof(*table->values) * SLOTS * actions);

	table->actions = actions;
	return (struct path_learner){ .chooser = { choose },
				      .learn = learn,
				      .release = release,
				      .rule = { discount, PRIOR_VISITS, LEAST_STEP_SIZE },
				      .table = table,
				      .random = random };
}
