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
 * Declining saves nothing and changes nothing, so where it is best once it stays best, and is worth
 * exactly 0. That needs no learning, and the policy is to dispatch wherever that is worth more.
 *
 * Source: Yost, "Speculative Distribution of Sub-Threads Across Processors", equation 2.4.1.
 */
#include "common/learn/dispatch/q_learning.h"

#include <math.h>

/* Bounds the share, so that one preempted call cannot outweigh a state's whole record. */
#define LARGEST_SHARE 4.0

/*
 * A lent core has costs that the runtime cannot time: its power, and its part of shared caches or
 * of an SMT core. So dispatching must save this share of the time to be worth it.
 */
#define RENT 0.02

/* A state that declines tries dispatching once in this many choices, and more seldom later. */
#define FIRST_RETRY_INTERVAL 3
#define LONGEST_RETRY_INTERVAL 1024

const struct q_rule q_live_rule = {
	/*
	 * For each millisecond. Starting costs time for 10 to 40 ms, and the horizon must be
	 * longer.
	 */
	.discount = 0.99,
	/* So that one unlucky start does not undo the initial value. */
	.prior_visits = 3,
	/*
	 * An option is a small part of the horizon, so even this step evens out hundreds of them.
	 */
	.least_step_size = 0.2,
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
		table->values[state][CORELEND_OPTION_DISPATCH].value = q_initial_values[state];
}

static double best_value(const struct q_value *values)
{
	return values[q_best(values, CORELEND_OPTION_COUNT)].value;
}

bool q_table_learn(struct q_table *table, const struct q_rule *rule,
		   const struct corelend_experience *experience)
{
	double share;

	if (experience->state >= CORELEND_STATES || experience->next_state >= CORELEND_STATES ||
	    experience->option != CORELEND_OPTION_DISPATCH || !experience->steps ||
	    !experience->duration_ns)
		return false;
	share = (double)experience->saved_ns / (double)experience->duration_ns - RENT;
	q_update(&table->values[experience->state][experience->option], rule,
		 fmax(-LARGEST_SHARE, fmin(share, LARGEST_SHARE)), experience->steps,
		 best_value(table->values[experience->next_state]));
	table->updates++;
	return true;
}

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
