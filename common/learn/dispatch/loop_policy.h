/* SPDX-License-Identifier: MIT */
/* What is learnt about a program's own loops: which are worth cores, and in what jobs. */
#ifndef CORELEND_COMMON_LEARN_DISPATCH_LOOP_POLICY_H
#define CORELEND_COMMON_LEARN_DISPATCH_LOOP_POLICY_H

#include "common/learn/dispatch/loop_predict.h"
#include "common/learn/dispatch/q_learning.h"
#include "common/units.h"

#define LOOP_POLICY_LOOPS 64

/* Among a loop's remedies: it was reached before its program had used LOOP_EARLY_TIME of a CPU. */
#define LOOP_IS_EARLY (1UL << 63)
#define LOOP_EARLY_TIME (80 * MILLISECOND)

/**
 * struct loop_values - for one loop; anything may be in a stored one, and its user checks it
 * @key: from the build ID of its module and its offset there; 0 for an unused entry
 * @remedies: those that its jobs have needed, in a form that only the runner knows
 * @warmup_shift: a job's warm-up is this power of two times the least
 * @options: the share of the time that each has saved, for each worker that was free
 */
struct loop_values {
	uint64_t key, remedies;
	uint32_t warmup_shift;
	struct q_value options[LOOP_OPTIONS];
};

/* Zeroed to start. */
struct loop_policy {
	struct loop_values loops[LOOP_POLICY_LOOPS];
};

/* Returns blank values for a loop that is not known. */
struct loop_values loop_policy_get(const struct loop_policy *policy, uint64_t key);

/* A full policy forgets the loop with the fewest rounds. */
void loop_policy_put(struct loop_policy *policy, const struct loop_values *values);

/* Whether it is worth looking for the program's loops as soon as it starts. */
bool loop_policy_gains_early(const struct loop_policy *policy);

/* Returns an option. Its prediction is empty only if all are. */
unsigned int loop_choose(const struct loop_values *values,
			 const struct loop_prediction predictions[LOOP_OPTIONS]);

void loop_learn(struct loop_values *values, unsigned int option, double share);

/* Which of two loops of one nest is to be used. */
bool loop_prefers_inner(const struct loop_values *outer, const struct loop_values *inner,
			double outer_iteration_ns);

double loop_best_share(const struct loop_values *values);

/* Whether it has been tried, and no option has saved anything. */
bool loop_has_failed(const struct loop_values *values);

#endif
