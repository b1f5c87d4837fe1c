/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_AGENT_MIXTURE_H
#define CORELEND_AGENT_MIXTURE_H

#include <stdbool.h>
#include <stddef.h>

#define MIXTURE_MAX_READINGS 16

/**
 * struct mixture - what is known of other workloads
 * @rows: how many workloads
 * @columns: how many configurations
 * @ratings: rows x columns, by row, as mixture_normalise() leaves them
 * @similarity: columns x columns, from 0 to 1: how alike two configurations behave
 * @variance: how far a new workload strays from the row that is most like it, in squared logs
 */
struct mixture {
	size_t rows, columns;
	const double *ratings;
	const double *similarity;
	double variance;
};

/* One trial of the new workload: the logarithm of its KPI, in any unit, and that log's variance. */
struct reading {
	size_t column;
	double value;
	double variance;
};

/**
 * struct advice - what the readings suggest
 * @best: the tried column that is probably fastest
 * @next: the untried column that is most worth a trial, or the number of columns if none is left
 * @improvement: what that trial is expected to gain, as a share
 */
struct advice {
	size_t best, next;
	double improvement;
};

/* Turns a row of positive KPIs, higher being better, into ratings. */
void mixture_normalise(double *row, size_t columns);

/* The mean of max(X - best, 0), for a normal X. */
double expected_improvement(double mean, double variance, double best);

/*
 * Takes readings of distinct columns, none of them perhaps. Columns that are true in @excluded,
 * which may be NULL, are not advised. Returns false when out of memory.
 */
bool mixture_advise(const struct mixture *mixture, const struct reading *readings, size_t count,
		    const bool *excluded, struct advice *advice);

#endif
