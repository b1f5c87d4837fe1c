/* SPDX-License-Identifier: MIT */
/* Which workload features say most about how configurations fare. */
#ifndef CORELEND_TOOLS_FEATURES_H
#define CORELEND_TOOLS_FEATURES_H

#include "tools/eval/dataset.h"

/**
 * struct feature_rank - one feature against each column's share of its row's best, on average
 * @feature: its index
 * @correlation: Pearson's, without its sign
 * @information_gain: in bits, from the feature's quartile about the share's side of its median
 */
struct feature_rank {
	size_t feature;
	double correlation, information_gain;
};

/* One for each feature, by the sum of its places in the two measures. The caller frees them. */
struct feature_rank *features_rank(const struct dataset *dataset);

#endif
