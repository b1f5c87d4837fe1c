// SPDX-License-Identifier: MIT
#include "common/learn/dispatch/learner.h"

#include <sys/param.h>

/* An earlier run had another input and other neighbours, so this one must soon outweigh it. */
#define INHERITED_VISITS 2

static void publish(const struct learner *learner, struct corelend_speculation *section,
		    unsigned int state)
{
	struct corelend_policy_entry entry = q_table_policy(&learner->table, state);

	__atomic_store(&section->policy[state], &entry, __ATOMIC_RELAXED);
}

void learner_start(struct learner *learner, struct corelend_speculation *section)
{
	learner->tail = 0;
	for (unsigned int state = 0; state < CORELEND_STATES; state++) {
		struct q_value *values = learner->table.values[state];

		for (unsigned int option = 0; option < CORELEND_OPTION_COUNT; option++)
			values[option].visits = MIN(values[option].visits, INHERITED_VISITS);
		publish(learner, section, state);
	}
}

void learner_drain(struct learner *learner, struct corelend_speculation *section)
{
	const volatile struct corelend_experience *entries = section->ring.entries;
	/* The entries after the head that covers them; pairs with the runtime's store of it. */
	uint64_t head = __atomic_load_n(&section->ring.head, __ATOMIC_ACQUIRE);

	if (head - learner->tail > CORELEND_RING_SIZE)
		learner->tail = head - CORELEND_RING_SIZE;
	for (; learner->tail != head; learner->tail++) {
		struct corelend_experience experience = entries[learner->tail % CORELEND_RING_SIZE];

		/* The copy before the second look, which shows whether the writer overtook it. */
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
		if (__atomic_load_n(&section->ring.head, __ATOMIC_RELAXED) - learner->tail >=
		    CORELEND_RING_SIZE)
			continue;
		if (q_table_learn(&learner->table, &q_live_rule, &experience))
			publish(learner, section, experience.state);
	}
}
