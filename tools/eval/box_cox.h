/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_TOOLS_BOX_COX_H
#define CORELEND_TOOLS_BOX_COX_H

#include <stddef.h>

/* For a positive @value. */
double box_cox(double value, double lambda);

/* Returns 0 or infinity for a @rating beyond the transform's range. */
double box_cox_inverse(double rating, double lambda);

/* How far @sorted is from the normal distribution of the same mean and variance, from 0 to 1. */
double kolmogorov_smirnov(const double *sorted, size_t count);

/* The lambda that makes the positive ones among @values most nearly normal. */
double box_cox_fit(const double *values, size_t count);

#endif
