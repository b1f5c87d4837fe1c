/* SPDX-License-Identifier: MIT */
/* Watches a program that has been tuned, for a change that calls for a new search. */
#ifndef CORELEND_COMMON_LEARN_RECOMMEND_CHANGE_DETECTOR_H
#define CORELEND_COMMON_LEARN_RECOMMEND_CHANGE_DETECTOR_H

#include "common/learn/recommend/cusum.h"
#include "common/learn/recommend/space.h"
#include "common/learn/recommend/trial.h"

struct change_detector {
	struct search_bounds bounds;
	unsigned int resized_windows; /* how many in a row had another number of threads */
	struct trial window; /* after an alarm, the one that raised it */
	struct cusum throughput; /* of the KPI's logarithm */
	struct cusum contention; /* of the share of attempts that abort */
};

/* @wary says that the last alarm led back to where it began. */
void change_detector_start(struct change_detector *detector, const struct search_bounds *bounds,
			   const struct metric *metric, bool wary);

/* Returns what has changed, as a clause, or NULL. */
const char *change_detector_observe(struct change_detector *detector,
				    const struct search_bounds *bounds,
				    const struct interval *interval);

#endif
