/* SPDX-License-Identifier: MIT */
/* Confidence intervals for the simulators' results. */
#ifndef CORELEND_SIM_INTERVAL_H
#define CORELEND_SIM_INTERVAL_H

#include <stddef.h>

/* A mean, and its 95% confidence interval by Student's t. That of a single number has no width. */
struct interval {
	double mean, low, high;
};

struct interval interval_of(const double *numbers, size_t count);

/* The same for ratios, through their logarithms. */
struct interval geometric_interval_of(const double *ratios, size_t count);

#endif
