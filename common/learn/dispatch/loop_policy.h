/* SPDX-License-Identifier: MIT */
/* What is learnt about a program's own loops: which are worth a core, and in jobs of what length. */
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

#endif
