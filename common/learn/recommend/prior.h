/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_COMMON_LEARN_RECOMMEND_PRIOR_H
#define CORELEND_COMMON_LEARN_RECOMMEND_PRIOR_H

#include "common/learn/recommend/space.h"

/* The rows are modelled and not measured, so a real workload may be some 15% off the nearest. */
#define PRIOR_VARIANCE 0.02

size_t prior_rows(void);

/* The throughput of the prior's workload number @row under @knobs, in arbitrary units. */
double prior_throughput(size_t row, const struct search_bounds *bounds,
			const struct corelend_knobs *knobs);

#endif
