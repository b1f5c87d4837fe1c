/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_AGENT_Q_LEARNING_H
#define CORELEND_AGENT_Q_LEARNING_H

#include <corelend/dispatch.h>
#include <stdbool.h>
#include <stdint.h>

struct q_value {
	float value; /* the share of its time that the program saves from here on */
	uint32_t visits;
};

struct q_table {
	struct q_value values[CORELEND_STATES][CORELEND_OPTION_COUNT];
	uint64_t updates;
};

void q_table_init(struct q_table *table);

/* Returns false, having learnt nothing, for an experience that cannot have happened. */
bool q_table_learn(struct q_table *table, const struct corelend_experience *experience);

struct corelend_policy_entry q_table_policy(const struct q_table *table, unsigned int state);

#endif
