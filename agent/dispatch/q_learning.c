// SPDX-License-Identifier: MIT
/*
 * Q-learning over options, from optimistic initial values:
 *
 *	Q += alpha (R + D^T max Q' - Q)
 *
 * for an option that lasted T steps. R is the option's time saved over its duration, weighted by
 * 1 - D^T. So every Q stays a weighted mean of such shares, within their bounds, and a long
 * option is worth the same as the short ones that it could be cut into.
 *
 * Source: Yost, "Speculative Distribution of Sub-Threads Across Processors", equation 2.4.1.
 */
#include "agent/dispatch/q_learning.h"

#include <math.h>

/* Per call. One dispatch says little about what is on offer a few calls later. */
#define DISCOUNT 0.5

/* The step size is 1 / visits down to this, so that a change of phase shows within some twenty. */
#define LEAST_STEP_SIZE 0.05

/* The optimistic value counts as this many visits, so that one unlucky start does not undo it. */
#define PRIOR_VISITS 3

/* About what one worker saves. Declining needs no optimism: it saves nothing by definition. */
#define OPTIMISTIC_VALUE 0.5F

/* Bounds the share, so that one preempted call cannot outweigh a state's whole record. */
#define LARGEST_SHARE 4.0

/* An option that is not the best is retried once in this many choices, and more seldom later. */
#define FIRST_RETRY_INTERVAL 8
#define LONGEST_RETRY_INTERVAL 1024

void q_table_init(struct q_table *table)
{
	*table = (struct q_table){ 0 };
	for (unsigned int state = 0; state < CORELEND_STATES; state++)
		for (unsigned int option = 0; option < CORELEND_OPTION_COUNT; option++)
			if (option != CORELEND_OPTION_DECLINE)
				table->values[state][option].value = OPTIMISTIC_VALUE;
}

static unsigned int best_option(const struct q_value *values)
{
	unsigned int best = CORELEND_OPTION_DECLINE;

	for (unsigned int option = 0; option < CORELEND_OPTION_COUNT; option++)
		if (values[option].value > values[best].value)
			best = option;
	return best;
}

bool q_table_learn(struct q_table *table, const struct corelend_experience *experience)
{
	const struct q_value *next;
	double share, discount, target;
	struct q_value *taken;

	if (experience->state >= CORELEND_STATES || experience->next_state >= CORELEND_STATES ||
	    experience->option >= CORELEND_OPTION_COUNT || !experience->steps ||
	    !experience->duration_ns)
		return false;
	taken = &table->values[experience->state][experience->option];
	next = table->values[experience->next_state];

	share = (double)experience->saved_ns / (double)experience->duration_ns;
	share = fmax(-LARGEST_SHARE, fmin(share, LARGEST_SHARE));
	discount = pow(DISCOUNT, experience->steps);
	target = (1 - discount) * share + discount * next[best_option(next)].value;

	if (taken->visits < UINT32_MAX)
		taken->visits++;
	taken->value += fmax(1.0 / ((double)taken->visits + PRIOR_VISITS), LEAST_STEP_SIZE) *
			(target - taken->value);
	table->updates++;
	return true;
}

struct corelend_policy_entry q_table_policy(const struct q_table *table, unsigned int state)
{
	const struct q_value *values = table->values[state];
	unsigned int best = best_option(values);
	unsigned int least_tried = (best + 1) % CORELEND_OPTION_COUNT;
	double interval = LONGEST_RETRY_INTERVAL;

	for (unsigned int option = 0; option < CORELEND_OPTION_COUNT; option++)
		if (option != best && values[option].visits < values[least_tried].visits)
			least_tried = option;
	if (least_tried != CORELEND_OPTION_DECLINE)
		interval = fmin(FIRST_RETRY_INTERVAL * (values[least_tried].visits + 1.0),
				interval);
	return (struct corelend_policy_entry){
		.option = best,
		.alternative = least_tried,
		.exploration = (UINT16_MAX + 1) / interval,
	};
}
