/* SPDX-License-Identifier: MIT */
/*
 * What is learnt about a program's own loops: which are worth a core, and in jobs of what length.
 */
#ifndef CORELEND_COMMON_LEARN_DISPATCH_LOOP_POLICY_H
#define CORELEND_COMMON_LEARN_DISPATCH_LOOP_POLICY_H

#include "common/learn/dispatch/q_learning.h"

/* An option is a length of job. Each is twice the one before. */
#define LOOP_OPTIONS 8
#define LOOP_POLICY_LOOPS 64

/**
 * struct loop_values - for one loop; anything may be in a stored one, and its user checks it
 * @key: from the build ID of its module and its offset there; 0 for an unused entry
 * @warmup_shift: a job's warm-up is this power of two times the least
 * @options: the share of the time that each has saved
 */
struct loop_values {
	uint64_t key;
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

/* For how long the program itself runs in a round of that option. */
uint64_t loop_option_ns(unsigned int option);

unsigned int loop_choose_option(const struct loop_values *values);

/* A round with jobs of that length has saved that @share of its own time. */
void loop_learn(struct loop_values *values, uint64_t job_ns, double share);

double loop_best_share(const struct loop_values *values);

/* Whether it has been tried, and no option has saved anything. */
bool loop_has_failed(const struct loop_values *values);

#endif
