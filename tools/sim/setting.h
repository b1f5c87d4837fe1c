/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_SIM_SETTING_H
#define CORELEND_SIM_SETTING_H

#include <stdint.h>

enum policy {
	POLICY_LEARNER, /* scores each prediction with shared values */
	POLICY_PAPER, /* learns over all the predictions together */
	POLICY_NEVER,
	POLICY_RANDOM,
	POLICY_LARGEST,
	POLICY_CONFIDENT,
	POLICY_GAIN,
	POLICY_ORACLE,
	POLICY_COUNT
};

extern const char *const policy_names[POLICY_COUNT];

/**
 * struct setting - a policy, with the parameters that a heuristic or the oracle has
 * @policy: which
 * @piece: a prediction is split as far as leaves its pieces this long; 0 for not at all
 * @threshold: the least expected gain that is worth a processor
 */
struct setting {
	enum policy policy;
	uint32_t piece;
	double threshold;
};

#endif
