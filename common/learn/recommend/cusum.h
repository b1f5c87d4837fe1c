/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_COMMON_LEARN_RECOMMEND_CUSUM_H
#define CORELEND_COMMON_LEARN_RECOMMEND_CUSUM_H

#include <stdbool.h>

/* Zero everything but @least_shift to start: the least change of level that is worth an alarm. */
struct cusum {
	double least_shift;
	unsigned int count;
	double mean, squares;
	double above, below;
};

/* Returns true when the values have moved to another level and stayed there. */
bool cusum_observe(struct cusum *cusum, double value);

#endif
