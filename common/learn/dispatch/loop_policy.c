// SPDX-License-Identifier: MIT
/*
 * A long job spreads its fixed costs, and a short one loses less to a rare dependence. A loop is a
 * state, each length is an option, and the reward is the share of a round's time that it saved. An
 * option leaves the loop as it found it, so nothing is carried from one to the next.
 */
#include "common/learn/dispatch/loop_policy.h"

#include <math.h>
#include <stddef.h>
#include <sys/param.h>

#include "common/units.h"

/* Lengths start here, and grow by this many options at a time while they do no worse. */
#define FIRST_OPTION 2
#define FIRST_STEP 2

/*
 * A share is noisy, and the fixed costs are certain. So each doubling counts as this much better.
 */
#define LENGTH_BONUS 0.05

/* One round in this many tries a neighbour of the best: by turns the longer and the shorter. */
#define ROUNDS_PER_TRIAL 8

/* No more cores than this can be lent, so no share is larger. */
#define LARGEST_SHARE 1024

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

uint64_t loop_option_ns(unsigned int option)
{
	return (uint64_t)MILLISECOND << option;
}

double loop_best_share(const struct loop_values *values)
{
	return values->options[q_best(values->options, LOOP_OPTIONS)].value;
}

bool loop_has_failed(const struct loop_values *values)
{
	return count_visits(values) && loop_best_share(values) <= 0;
}

unsigned int loop_choose_option(const struct loop_values *values)
{
	const struct q_value *options = values->options;
	uint64_t rounds = count_visits(values);
	unsigned int best = 0, longest = 0;

	for (unsigned int option = 1; option < LOOP_OPTIONS; option++) {
		if (!options[option].visits)
			continue;
		longest = option;
		if (options[option].value >= options[best].value - LENGTH_BONUS * (option - best))
			best = option;
	}
	if (!longest)
		return FIRST_OPTION;
	if (best == longest && options[best].value > -LENGTH_BONUS)
		return MIN(best + FIRST_STEP, LOOP_OPTIONS - 1);
	if (rounds % ROUNDS_PER_TRIAL)
		return best;
	return rounds / ROUNDS_PER_TRIAL % 2 ? MIN(best + 1, LOOP_OPTIONS - 1) : MAX(best, 1) - 1;
}

void loop_learn(struct loop_values *values, uint64_t job_ns, double share)
{
	unsigned int option = 0;

	/* The nearest, since a job has a whole number of iterations and ends with its loop. */
	while (option + 1 < LOOP_OPTIONS && job_ns > loop_option_ns(option) * M_SQRT2)
		option++;
	q_update(&values->options[option], &rule, fmax(-1, fmin(share, LARGEST_SHARE)), 1, 0);
}
