/* SPDX-License-Identifier: MIT */
/* Connects a Q table to a channel: experience comes out of its ring, and the policy goes in. */
#ifndef CORELEND_COMMON_LEARN_DISPATCH_LEARNER_H
#define CORELEND_COMMON_LEARN_DISPATCH_LEARNER_H

#include <corelend/speculation.h>

#include "common/learn/dispatch/q_learning.h"

struct learner {
	struct q_table table;
	uint64_t tail; /* the next entry to read */
};

/* Publishes the table as it stands: new from q_table_init(), or with an earlier run's values. */
void learner_start(struct learner *learner, struct corelend_speculation *section);
void learner_drain(struct learner *learner, struct corelend_speculation *section);

#endif
