/* SPDX-License-Identifier: MIT */
/* Least squares with a penalty on the solution's length, one equation at a time. */
#ifndef CORELEND_TOOLS_RIDGE_H
#define CORELEND_TOOLS_RIDGE_H

#include "tools/eval/learner.h"

/* A bias, and the factors. */
#define MOST_UNKNOWNS (MOST_FACTORS + 1)

struct ridge {
	size_t unknowns;
	double gram[MOST_UNKNOWNS * MOST_UNKNOWNS], moments[MOST_UNKNOWNS];
};

void ridge_begin(struct ridge *ridge, size_t unknowns, double penalty);

/* An equation whose @target is NaN is left out. */
void ridge_add(struct ridge *ridge, const double *coefficients, double target);

/* Uses @ridge up. The solution is zero if the equations overflowed. */
void ridge_solve(struct ridge *ridge, double *solution);

double dot_product(const double *one, const double *other, size_t length);

#endif
