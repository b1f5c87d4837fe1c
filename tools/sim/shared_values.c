// SPDX-License-Identifier: MIT
/*
 * Each prediction has a state of its own, so the table does not grow with their number, and what is
 * learnt of one serves for all. Its options are to decline it, or to split it 1, 2, 4 or 8 ways. Of
 * the predictions that are not declined, the one with the most to gain over declining goes first.
 */
#include <math.h>
#include <sys/param.h>

#include "agent/units.h"
#include "tools/sim/pupil.h"

#define SIZE_LEVELS 12
#define LEAD_LEVELS 3
#define CONFIDENCE_LEVELS 8
#define OPTIONS (1 + SPLITS)
#define STATES (SPLITS * SIZE_LEVELS * CONFIDENCE_LEVELS * LEAD_LEVELS)

/* A prediction that is declined is offered again, so a random choice holds for this many sizes. */
#define HELD_SIZES_SHIFT 3

/* Short predictions are declined at every step, and one in this many steps teaches enough. */
#define DECLINE_SPACING 64

/* A way to dispatch that has been tried this often is tried half as often. */
#define AMPLE_VISITS 16.0

#define PRIOR_VISITS 0.5
#define LEAST_STEP_SIZE 0.001

/* About the spread of a reward. Once exploring ends, a value must lead by its standard error. */
#define REWARD_SPREAD 0.3F

/**
 * struct row - one state
 * @values: of declining, and of each split
 * @best: the policy for this episode, by how many splits are possible
 * @chances: of taking each option instead, if it is drawn, in 65536ths
 * @declined_until: keeps the paths of one declined prediction from being counted twice
 */
struct row {
	struct q_value values[OPTIONS];
	uint8_t best[SPLITS];
	uint16_t chances[OPTIONS];
	uint32_t declined_until;
};

struct shared_table {
	struct row rows[STATES];
	uint8_t confidence_levels[101];
};

/* Finer towards nought, where a long prediction can still be worth its cost. */
static uint8_t confidence_level(uint32_t percentage)
{
	static const uint8_t bounds[CONFIDENCE_LEVELS - 1] = { 2, 5, 10, 20, 35, 55, 80 };
	uint8_t level = 0;

	while (level < ARRAY_SIZE(bounds) && percentage >= bounds[level])
		level++;
	return level;
}

static uint32_t state_of(const struct shared_table *table, const struct prediction *offer,
			 uint32_t free_level)
{
	uint32_t state = free_level * SIZE_LEVELS + doubling_level(offer->size, SIZE_LEVELS);

	state = state * CONFIDENCE_LEVELS +
		table->confidence_levels[(int)(100 * offer->confidence)];
	/* The lead: the share of it that one processor could finish before the program arrives. */
	return state * LEAD_LEVELS + (4 * offer->offset >= offer->size) +
	       (4 * offer->offset >= 3 * offer->size);
}

static void publish(struct row *row, double exploration)
{
	struct q_value values[OPTIONS];

	/* Whatever was lost on declined paths later, they could have been left for good. */
	row->values[0].value = MAX(row->values[0].value, 0);
	row->declined_until = 0;
	for (uint32_t option = 0; option < OPTIONS; option++) {
		/* Declining's worth depends on the rest of the policy, so it never settles. */
		uint32_t visits = option ? row->values[option].visits : 0;

		values[option] = row->values[option];
		if (option && !exploration)
			values[option].value -= REWARD_SPREAD / sqrtf((float)visits);
		row->chances[option] = UINT16_MAX * exploration * AMPLE_VISITS /
				       (AMPLE_VISITS + visits);
	}
	for (uint32_t splits = 1; splits <= SPLITS; splits++)
		row->best[splits - 1] = q_best(values, 1 + splits);
}

static void prepare(struct pupil *pupil)
{
	struct shared_table *table = pupil->table;

	pupil->random = random_fork(pupil->random, 0);
	for (size_t state = 0; state < STATES; state++)
		publish(&table->rows[state], pupil->exploration);
}

static uint32_t pick_option(const struct pupil *pupil, const struct episode *episode,
			    const struct prediction *offer, uint32_t state, uint32_t splits)
{
	const struct row *row = &((struct shared_table *)pupil->table)->rows[state];
	uint64_t stretch = episode->position >>
			   (doubling_level(offer->size, SIZE_LEVELS) + HELD_SIZES_SHIFT);
	uint64_t draw = (pupil->random.state + stretch * STATES + state) * 0x9e3779b97f4a7c15;
	uint32_t option;

	draw = (draw ^ draw >> 32) * 0xbf58476d1ce4e5b9;
	option = (draw >> 48) * (1 + splits) >> 16;
	return (uint16_t)(draw >> 32) < row->chances[option] ? option : row->best[splits - 1];
}

static void note_decline(struct pupil *pupil, const struct episode *episode,
			 const struct prediction *offer, struct row *row)
{
	uint32_t start = episode->position + offer->offset - episode->first;

	if (start < row->declined_until)
		return;
	row->declined_until = start + MAX(offer->size, DECLINE_SPACING);
	pupil_note_option(pupil, episode, &row->values[0], offer, 0);
}

static struct action choose(struct chooser *chooser, const struct episode *episode)
{
	struct pupil *pupil = (struct pupil *)chooser;
	struct shared_table *table = pupil->table;
	uint32_t free_level = doubling_level(episode->free, SPLITS);
	uint32_t most_splits = MIN(free_level + 1, episode->environment->splits);
	float best_value = 0, best_advantage = -INFINITY;
	struct q_value *taken = NULL;
	struct action action = { 0 };

	for (uint32_t index = 0; index < episode->environment->atlas->count; index++) {
		const struct prediction *offer = &episode->offers[index];
		uint32_t state, option, splits;
		struct row *row;
		float advantage;

		if (!offer->size)
			continue;
		state = state_of(table, offer, free_level);
		row = &table->rows[state];
		splits = 1 + doubling_level(offer->size, most_splits);
		option = pick_option(pupil, episode, offer, state, splits);
		best_value = MAX(best_value, row->values[row->best[splits - 1]].value);
		if (!option) {
			if (pupil->exploration)
				note_decline(pupil, episode, offer, row);
			continue;
		}
		advantage = (row->values[option].value - row->values[0].value) * (float)offer->size;
		if (advantage > best_advantage) {
			best_advantage = advantage;
			taken = &row->values[option];
			action = (struct action){ index, 1U << (option - 1) };
		}
	}
	if (pupil->exploration)
		pupil_note_state(pupil, episode, best_value);
	if (pupil->exploration && taken)
		pupil_note_option(pupil, episode, taken, &episode->offers[action.offer],
				  action.ways);
	return action;
}

struct pupil pupil_with_shared_values(double discount, struct random random)
{
	struct shared_table *table = allocate(1, sizeof(*table));

	for (size_t state = 0; state < STATES; state++)
		for (size_t option = 0; option < OPTIONS; option++)
			table->rows[state].values[option].value = OPTIMISTIC_REWARD;
	for (uint32_t percentage = 0; percentage <= 100; percentage++)
		table->confidence_levels[percentage] = confidence_level(percentage);
	return (struct pupil){ .chooser = { choose },
			       .rule = { discount, PRIOR_VISITS, LEAST_STEP_SIZE },
			       .prepare = prepare,
			       .table = table,
			       .random = random };
}
