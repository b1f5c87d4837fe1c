/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_COMMON_LEARN_DISPATCH_Q_LEARNING_H
#define CORELEND_COMMON_LEARN_DISPATCH_Q_LEARNING_H

#include <corelend/dispatch.h>
#include <stdbool.h>
#include <stdint.h>

/* Of one option in one state. */
struct q_value {
	float value;
	uint32_t visits;
};

/**
 * struct q_rule - the parameters of the update
 * @discount: D, for each step
 * @prior_visits: how many visits the initial value counts as
 * @least_step_size: alpha is one over the visits, down to this
 * @per_step: a reward is a rate, earned at each of the option's steps, and so is every value
 */
struct q_rule {
	double discount;
	double prior_visits;
	double least_step_size;
	bool per_step;
};

/*
 * Learns that an option earned @reward in @steps steps, and ended where the best was worth @next.
 */
void q_update(struct q_value *taken, const struct q_rule *rule, double reward, double steps,
	      double next);

/* Returns the best of @count options, and the first of those that tie. */
unsigned int q_best(const struct q_value *values, unsigned int count);

/* The live policy's values: the share of its time that the program saves from a state on. */
struct q_table {
	struct q_value values[CORELEND_STATES][CORELEND_OPTION_COUNT];
	uint64_t updates;
};

/* Those of dispatching, learnt in the simulator: "make dispatch-values" writes initial_values.c. */
extern const float q_initial_values[CORELEND_STATES];

/* Starts from those. */
void q_table_init(struct q_table *table);

extern const struct q_rule q_live_rule;

/* Returns false, having learnt nothing, unless @experience is a possible one of dispatching. */
bool q_table_learn(struct q_table *table, const struct q_rule *rule,
		   const struct corelend_experience *experience);

struct corelend_policy_entry q_table_policy(const struct q_table *table, unsigned int state);

#endif
