// SPDX-License-Identifier: MIT
#include "tools/eval/ridge.h"

#include <lapacke.h>
#include <math.h>
#include <string.h>

void ridge_begin(struct ridge *ridge, size_t unknowns, double penalty)
{
	ridge->unknowns = unknowns;
	memset(ridge->gram, 0, unknowns * unknowns * sizeof(*ridge->gram));
	for (size_t index = 0; index < unknowns; index++) {
		ridge->gram[index * unknowns + index] = penalty;
		ridge->moments[index] = 0;
	}
}

void ridge_add(struct ridge *ridge, const double *coefficients, double target)
{
	if (isnan(target))
		return;
	for (size_t one = 0; one < ridge->unknowns; one++) {
		for (size_t other = 0; other <= one; other++)
			ridge->gram[one * ridge->unknowns + other] += coefficients[one] *
								      coefficients[other];
		ridge->moments[one] += coefficients[one] * target;
	}
}

void ridge_solve(struct ridge *ridge, double *solution)
{
	size_t size = ridge->unknowns;

	if (LAPACKE_dposv_work(LAPACK_COL_MAJOR, 'U', size, 1, ridge->gram, size, ridge->moments,
			       size))
		memset(solution, 0, size * sizeof(*solution));
	else
		memcpy(solution, ridge->moments, size * sizeof(*solution));
}

double dot_product(const double *one, const double *other, size_t length)
{
	double sum = 0;

	for (size_t index = 0; index < length; index++)
		sum += one[index] * other[index];
	return sum;
}
