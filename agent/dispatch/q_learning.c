// SPDX-License-Identifier: MIT
/*
 * Q-learning over options, from optimistic initial values:
 *
 *	Q += alpha (R + D^T max Q' - Q)
 *
 * for an option that lasted T steps. Live, R is the option's time saved over its duration, weighted
 * by 1 - D^T. So every Q stays a weighted mean of such shares, within their bounds, and a long
 * option is worth the same as the short ones that it could be cut into.
 *
 * Source: Yost, "Speculative Distribution of Sub-Threads Across Processors", equation 2.4.1.
 */
#include "agent/dispatch/q_learning.h"

#include <math.h>

/* Bounds the share, so that one preempted call cannot outweigh a state's whole record. */
#define LARGEST_SHARE 4.0

/* A state that declines tries dispatching once in this many choices, and more seldom later. */
#define FIRST_RETRY_INTERVAL 3
#define LONGEST_RETRY_INTERVAL 1024

static const struct q_rule live_rule = {
	/* For each millisecond, so the shortest option counts as much as all that follow it. */
	.discount = 0.85,
	/* So that one unlucky start does not undo the initial value. */
	.prior_visits = 3,
	/* So that a change of phase shows within some twenty options. */
	.least_step_size = 0.05,
	.per_step = true,
};

unsigned int q_best(const struct q_value *values, unsigned int count)
{
	unsigned int best = 0;

	for (unsigned int option = 1; option < count; option++)
		if (values[option].value > values[best].value)
			best = option;
	return best;
}

void q_update(struct q_value *taken, const struct q_rule *rule, double reward, double steps,
	      double next)
{
	double discount = pow(rule->discount, steps), step_size;

	if (rule->per_step)
		reward *= 1 - discount;
	if (taken->visits < UINT32_MAX)
		taken->visits++;
	step_size = fmax(1 / (taken->visits + rule->prior_visits), rule->least_step_size);
	taken->value += step_size * (reward + discount * next - taken->value);
}

void q_table_init(struct q_table *table)
{
	*table = (struct q_table){ 0 };
	for (unsigned int state = 0; state < CORELEND_STATES; state++)
		for (unsigned int option = 0; option < CORELEND_OPTION_COUNT; option++)
			table->values[state][option].value = q_initial_values[state][option];
}

static double best_value(const struct q_value *values)
{
	return values[q_best(values, CORELEND_OPTION_COUNT)].value;
}

bool q_table_learn(struct q_table *table, const struct corelend_experience *experience)
{
	struct q_value *values, *taken;
	double share, next;

	if (experience->state >= CORELEND_STATES || experience->next_state >= CORELEND_STATES ||
	    experience->option >= CORELEND_OPTION_COUNT || !experience->steps ||
	    !experience->duration_ns)
		return false;
	values = table->values[experience->state];
	taken = &values[experience->option];
	next = best_value(table->values[experience->next_state]);
	share = (double)experience->saved_ns / (double)experience->duration_ns;
	share = fmax(-LARGEST_SHARE, fmin(share, LARGEST_SHARE));

	/*
	 * Declining would have saved nothing and changed nothing, which needs no trial. Unless its
	 * value keeps pace, a program that gains less than most would pause to find that out.
	 */
	if (experience->option != CORELEND_OPTION_DECLINE) {
		struct q_value declined = { values[CORELEND_OPTION_DECLINE].value, taken->visits };

		q_update(&declined, &live_rule, 0, experience->steps, best_value(values));
		values[CORELEND_OPTION_DECLINE].value = declined.value;
	}
	q_update(taken, &live_rule, share, experience->steps, next);
	table->updates++;
	return true;
}

/* Declining is never explored, since every dispatch teaches what it would have been worth. */
struct corelend_policy_entry q_table_policy(const struct q_table *table, unsigned int state)
{
	const struct q_value *values = table->values[state];
	double interval = FIRST_RETRY_INTERVAL * (values[CORELEND_OPTION_DISPATCH].visits + 1.0);

	return (struct corelend_policy_entry){
		.option = q_best(values, CORELEND_OPTION_COUNT),
		.alternative = CORELEND_OPTION_DISPATCH,
		.exploration = (UINT16_MAX + 1) / fmin(interval, LONGEST_RETRY_INTERVAL),
	};
}
