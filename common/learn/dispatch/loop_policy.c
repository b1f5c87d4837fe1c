// SPDX-License-Identifier: MIT
/*
 * A long job spreads its fixed costs, and a short one loses less to a rare dependence. A loop is a
 * state, each prediction is an option, and the reward is the share of the time that it saved. An
 * option leaves the loop as it found it, so nothing is carried from one to the next.
 *
 * Source: Yost, "Speculative Distribution of Sub-Threads Across Processors", section 2.4.
 */
#include "common/learn/dispatch/loop_policy.h"

#include <math.h>
#include <stddef.h>
#include <sys/param.h>

#include "common/units.h"

/* Lengths start here, and grow by this many at a time while they do no worse, or all do poorly. */
#define FIRST_LENGTH 2
#define FIRST_STEP 2
#define POOR_SHARE 0.2

/*
 * A share is noisy, and the fixed costs are certain. So each doubling counts as this much better.
 */
#define LENGTH_BONUS 0.05

/* One round in this many tries a neighbour of the best option. */
#define ROUNDS_PER_TRIAL 8

/* A job of more than the sure length must be this likely to be reached. */
#define SURE_LENGTH 1
#define LEAST_CONFIDENCE 0.8

/*
 * Until it has had so many rounds, a loop is expected to save these shares. An outer one lasts
 * longer. An inner one is used if it is better by the margin.
 */
#define PROVING_ROUNDS 8
#define OUTER_SHARE 0.65
#define INNER_SHARE 0.4
#define LEVEL_MARGIN 0.05

/* A trial takes several iterations. With long ones it costs much, and the inner loop lasts too. */
#define LONG_ITERATION (25 * MILLISECOND)
#define LONG_OUTER_SHARE 0.3

/* A worker saves at most the time for which it runs, which may have begun before the round. */
#define LARGEST_SHARE 2

static const struct q_rule rule = { .least_step_size = 0.25 };

static uint64_t count_visits(const struct loop_values *values)
{
	uint64_t visits = 0;

	for (unsigned int option = 0; option < LOOP_OPTIONS; option++)
		visits += values->options[option].visits;
	return visits;
}

static bool is_possible(const struct loop_values *values)
{
	for (unsigned int option = 0; option < LOOP_OPTIONS; option++)
		if (!(fabsf(values->options[option].value) <= LARGEST_SHARE))
			return false;
	return true;
}

struct loop_values loop_policy_get(const struct loop_policy *policy, uint64_t key)
{
	for (size_t index = 0; index < LOOP_POLICY_LOOPS; index++)
		if (policy->loops[index].key == key && is_possible(&policy->loops[index]))
			return policy->loops[index];
	return (struct loop_values){ .key = key };
}

void loop_policy_put(struct loop_policy *policy, const struct loop_values *values)
{
	struct loop_values *place = policy->loops;

	for (size_t index = 1; index < LOOP_POLICY_LOOPS && place->key != values->key; index++)
		if (policy->loops[index].key == values->key ||
		    count_visits(&policy->loops[index]) < count_visits(place))
			place = &policy->loops[index];
	*place = *values;
}

double loop_best_share(const struct loop_values *values)
{
	return values->options[q_best(values->options, LOOP_OPTIONS)].value;
}

bool loop_has_failed(const struct loop_values *values)
{
	return count_visits(values) && loop_best_share(values) <= 0;
}

bool loop_policy_gains_early(const struct loop_policy *policy)
{
	for (size_t index = 0; index < LOOP_POLICY_LOOPS; index++)
		if (policy->loops[index].remedies & LOOP_IS_EARLY &&
		    loop_best_share(&policy->loops[index]) >= POOR_SHARE)
			return true;
	return false;
}

static bool is_usable(const struct loop_prediction *predictions, unsigned int option)
{
	return option % LOOP_LENGTHS <= SURE_LENGTH ||
	       predictions[option].confidence >= LEAST_CONFIDENCE;
}

/* Returns the option of that length with the same split, or the longest usable one below it. */
static unsigned int with_length(const struct loop_prediction *predictions, unsigned int option,
				unsigned int length)
{
	option += MIN(length, LOOP_LENGTHS - 1) - option % LOOP_LENGTHS;
	while (!is_usable(predictions, option))
		option--;
	return option;
}

/* Returns LOOP_OPTIONS if none has been tried. */
static unsigned int find_best(const struct q_value *options,
			      const struct loop_prediction *predictions)
{
	unsigned int best = LOOP_OPTIONS;
	double best_score = -INFINITY;

	for (unsigned int option = 0; option < LOOP_OPTIONS; option++) {
		double score = options[option].value * predictions[option].confidence +
			       LENGTH_BONUS * (option % LOOP_LENGTHS);

		if (options[option].visits && score > best_score) {
			best = option;
			best_score = score;
		}
	}
	return best;
}

/* Among the options with the same split as that one, which has been tried. */
static unsigned int longest_tried(const struct q_value *options, unsigned int option)
{
	unsigned int length = LOOP_LENGTHS - 1;

	while (!options[option - option % LOOP_LENGTHS + length].visits)
		length--;
	return length;
}

/* Returns @best if it has no neighbouring split that could be better. */
static unsigned int other_split(const struct q_value *options,
				const struct loop_prediction *predictions, unsigned int best,
				bool fewer)
{
	unsigned int other = fewer ? best + LOOP_LENGTHS : best - LOOP_LENGTHS;

	if (other >= LOOP_OPTIONS || predictions[other].workers == predictions[best].workers ||
	    predictions[other].workers <= options[best].value * predictions[0].workers)
		return best;
	return other;
}

unsigned int loop_choose(const struct loop_values *values,
			 const struct loop_prediction predictions[LOOP_OPTIONS])
{
	const struct q_value *options = values->options;
	uint64_t rounds = count_visits(values), trial = rounds / ROUNDS_PER_TRIAL;
	unsigned int best = find_best(options, predictions), length = best % LOOP_LENGTHS, longest;
	bool is_trial = !(rounds % ROUNDS_PER_TRIAL);

	if (best == LOOP_OPTIONS)
		return with_length(predictions, 0, FIRST_LENGTH);
	if (is_trial && trial / 2 % 2) {
		unsigned int other = other_split(options, predictions, best, trial % 2);

		if (other != best)
			return with_length(predictions, other, length);
	}
	longest = longest_tried(options, best);
	if (longest < LOOP_LENGTHS - 1 && (length == longest || options[best].value < POOR_SHARE))
		length = longest + FIRST_STEP;
	else if (is_trial)
		length = trial % 2 ? length + 1 : MAX(length, 1) - 1;
	return with_length(predictions, best, length);
}

void loop_learn(struct loop_values *values, unsigned int option, double share)
{
	q_update(&values->options[option], &rule, fmax(-1, fmin(share, LARGEST_SHARE)), 1, 0);
}

static double expected_share(const struct loop_values *values, double unproven)
{
	double share = loop_best_share(values);

	if (count_visits(values) >= PROVING_ROUNDS)
		return share;
	return fmax(share, unproven);
}

bool loop_prefers_inner(const struct loop_values *outer, const struct loop_values *inner,
			double outer_iteration_ns)
{
	double unproven = outer_iteration_ns < LONG_ITERATION ? OUTER_SHARE : LONG_OUTER_SHARE;

	return expected_share(inner, INNER_SHARE) > expected_share(outer, unproven) + LEVEL_MARGIN;
}
