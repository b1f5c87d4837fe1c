// SPDX-License-Identifier: MIT
/*
 * Each prediction has a state of its own, so the table does not grow with their number, and what is
 * learnt of one serves for all. Its options are to decline it, or to split it 1, 2, 4 or 8 ways. Of
 * the predictions that are not declined, the one with the most to gain over declining goes first.
 *
 * It learns from the predictions that it declines, and explores by declining. Each of those updates
 * all the options of its state, the splits in hindsight. Values that came from different moments
 * would differ by more than the options do, and hopeless predictions would take the processors.
 */
#include <math.h>
#include <sys/param.h>

#include "common/units.h"
#include "tools/sim/paths/counterfactual.h"
#include "tools/sim/paths/learner.h"

/* The shorter doublings of the size are halved, since the cost of dispatch weighs most there. */
#define DOUBLINGS 12
#define HALVED_DOUBLINGS 6
#define SIZE_LEVELS (DOUBLINGS + HALVED_DOUBLINGS)
#define LEAD_LEVELS 3
#define CONFIDENCE_LEVELS 13
#define OPTIONS (1 + SPLITS)
#define STATES (SPLITS * SIZE_LEVELS * CONFIDENCE_LEVELS * LEAD_LEVELS)

/* A prediction that is declined is offered again, so exploring holds for this many sizes. */
#define HELD_SIZES_SHIFT 3

/* Short predictions are declined at every step, and one in this many steps teaches enough. */
#define DECLINE_SPACING 64

#define PRIOR_VISITS 0.5
#define LEAST_STEP_SIZE 0.001

/* About the spread of a reward. A split must lead declining by its standard error. */
#define REWARD_SPREAD 0.3F

/*
 * A job keeps its processor from others, which the time saved on its own paths does not show. So it
 * pays rent: so many times what a step of a processor saves on average, idle steps included.
 */
#define RENT_FACTOR 2

/* That average is taken over about this many episodes. */
#define SAVING_EPISODES 64

/**
 * struct row - one state
 * @values: of declining, and of each split
 * @best: the option that the policy takes
 * @declined_until: keeps the paths of one declined prediction from being counted twice
 */
struct row {
	struct q_value values[OPTIONS];
	uint32_t best;
	uint32_t declined_until;
};

struct pending_update {
	struct row *row;
	struct refusal refusal;
};

/**
 * struct shared_table - the learner's memory
 * @rows: by state
 * @confidence_levels: by percentage
 * @saving: the share of their time that recent episodes saved
 * @updates: this episode's
 * @update_count: their number
 * @update_room: how many entries that has room for
 */
struct shared_table {
	struct row rows[STATES];
	uint8_t confidence_levels[101];
	double saving;
	struct pending_update *updates;
	uint32_t update_count, update_room;
};

/* Finer towards nought, where a long prediction can still be worth its cost. */
static uint8_t confidence_level(uint32_t percentage)
{
	static const uint8_t bounds[CONFIDENCE_LEVELS - 1] = { 2,  5,  10, 15, 20, 27,
							       35, 45, 55, 67, 80, 90 };
	uint8_t level = 0;

	while (level < ARRAY_SIZE(bounds) && percentage >= bounds[level])
		level++;
	return level;
}

static uint32_t size_level(uint32_t size)
{
	uint32_t level = doubling_level(size, DOUBLINGS);

	return level < HALVED_DOUBLINGS ? 2 * level + (2 * size >= 3U << level) :
					  level + HALVED_DOUBLINGS;
}

static uint32_t state_of(const struct shared_table *table, const struct prediction *offer,
			 uint32_t free_level)
{
	uint32_t state = free_level * SIZE_LEVELS + size_level(offer->size);

	state = state * CONFIDENCE_LEVELS +
		table->confidence_levels[(int)(100 * offer->confidence)];
	/* The lead: the share of it that one processor could finish before the program arrives. */
	return state * LEAD_LEVELS + (4 * offer->offset >= offer->size) +
	       (4 * offer->offset >= 3 * offer->size);
}

static bool explores(const struct path_learner *learner, const struct episode *episode,
		     const struct prediction *offer, uint32_t state)
{
	uint64_t stretch = episode->position >>
			   (doubling_level(offer->size, DOUBLINGS) + HELD_SIZES_SHIFT);
	struct random draw = random_fork(learner->random, stretch * STATES + state);

	return random_uniform(&draw) < learner->exploration;
}

static void note_refusal(struct shared_table *table, const struct episode *episode,
			 const struct prediction *offer, struct row *row)
{
	uint32_t start = episode->position + offer->offset;

	if (start < row->declined_until)
		return;
	row->declined_until = start + MAX(offer->size, DECLINE_SPACING);
	RESERVE(table->updates, table->update_count, table->update_room);
	table->updates[table->update_count++] =
		(struct pending_update){ row, counterfactual_note(episode, offer) };
}

static struct action choose(struct chooser *chooser, const struct episode *episode)
{
	struct path_learner *learner = (struct path_learner *)chooser;
	struct shared_table *table = learner->table;
	uint32_t free_level = doubling_level(episode->free, SPLITS);
	float best_value = 0, best_advantage = 0;
	struct action action = { 0 };

	for (uint32_t index = 0; index < episode->offer_count; index++) {
		const struct prediction *offer = &episode->offers[index];
		float value, advantage;
		struct row *row;
		uint32_t state;

		if (!offer->size)
			continue;
		state = state_of(table, offer, free_level);
		row = &table->rows[state];
		value = row->values[row->best].value;
		best_value = MAX(best_value, value);
		if (learner->exploration &&
		    (!row->best || explores(learner, episode, offer, state))) {
			note_refusal(table, episode, offer, row);
			continue;
		}
		advantage = (value - row->values[0].value) * (float)offer->size;
		if (advantage > best_advantage) {
			best_advantage = advantage;
			action = (struct action){ index, 1U << (row->best - 1) };
		}
	}
	if (learner->exploration)
		path_learner_note_state(learner, episode, best_value);
	return action;
}

/* The free processors and the size are in the state, so its updates all have the same options. */
static void apply_update(const struct path_learner *learner, const struct scorer *scorer,
			 const struct pending_update *pending_update, double rent)
{
	const struct refusal *refusal = &pending_update->refusal;
	struct option_taken option = { refusal->now, refusal->position + refusal->offer.offset,
				       .size = refusal->offer.size };
	struct row *row = pending_update->row;
	struct q_value *values = row->values;
	uint32_t count = 1;

	path_learner_update(learner, scorer, &values[0], &option, scorer_reward(scorer, &option));
	for (option.ways = 1; option.ways <= refusal->most_ways; option.ways *= 2)
		path_learner_update(learner, scorer, &values[count++], &option,
				    counterfactual_reward(scorer, refusal, option.ways) - rent);
	row->best = q_best(values, count);
	/* Whatever was lost on declined paths later, they could have been left for good. */
	if (values[row->best].value - REWARD_SPREAD / sqrtf((float)values->visits) <
	    MAX(values[0].value, 0))
		row->best = 0;
	row->declined_until = 0;
}

static void learn(struct path_learner *learner, const struct scorer *scorer)
{
	const struct episode *episode = scorer->episode;
	struct shared_table *table = learner->table;
	double saving = 1 - (double)episode->now / (episode->end - episode->first), rent = 0;

	table->saving += (saving - table->saving) / SAVING_EPISODES;
	if (scorer->reward == REWARD_SAVED && table->saving > 0)
		rent = RENT_FACTOR * table->saving / (episode->environment->cpus - 1);
	for (uint32_t index = 0; index < table->update_count; index++)
		apply_update(learner, scorer, &table->updates[index], rent);
	table->update_count = 0;
	learner->random = random_fork(learner->random, 0);
}

static void release(void *table)
{
	free(((struct shared_table *)table)->updates);
	free(table);
}

struct path_learner path_learner_with_shared_values(double discount, struct random random)
{
	struct shared_table *table = allocate(1, sizeof(*table));

	for (size_t state = 0; state < STATES; state++)
		for (size_t option = 0; option < OPTIONS; option++)
			table->rows[state].values[option].value = OPTIMISTIC_REWARD;
	for (uint32_t percentage = 0; percentage <= 100; percentage++)
		table->confidence_levels[percentage] = confidence_level(percentage);
	return (struct path_learner){ .chooser = { choose },
				      .learn = learn,
				      .release = release,
				      .rule = { discount, PRIOR_VISITS, LEAST_STEP_SIZE },
				      .table = table,
				      .random = random };
}
