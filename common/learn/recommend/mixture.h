/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_COMMON_LEARN_RECOMMEND_MIXTURE_H
#define CORELEND_COMMON_LEARN_RECOMMEND_MIXTURE_H

#include <stdbool.h>
#include <stddef.h>

/* The most readings that a live search takes. The mixture itself takes any number. */
#define MIXTURE_MAX_READINGS 16

/* Asking more rows than this changes a decision's cost, but hardly its outcome. */
#define MIXTURE_VOTERS 128

/* In logs below the best. Anything slower is rated as a failure is. */
#define LOWEST_RATING (-7.5)

/* In logs. How much further than this one trial falls below another is only noise. */
#define WIDEST_GAP 4.75

/* The hedge where rows are much alike, and where they are modelled and so cannot be validated. */
#define LEAST_HEDGE 0.01

/**
 * struct mixture - what is known of other workloads
 * @rows: how many workloads
 * @columns: how many configurations
 * @ratings: rows x columns, by row, as mixture_normalise() leaves them
 * @shifts: rows x columns: where a workload like the row lies on average, less the rating
 * @spreads: rows x columns, positive: how far such a workload strays from there
 * @similarity: columns x columns, positive semidefinite: how two configurations stray together
 * @log_priors: for each row, the logarithm of its weight before any reading; 0 at first
 * @hedge: the static portfolio's weight against the mixture's 1: see hedge.h
 */
struct mixture {
	size_t rows, columns;
	double *ratings, *shifts, *spreads, *similarity, *log_priors;
	double hedge;
};

/* One trial of the new workload: the logarithm of its KPI, in any unit, and that log's variance. */
struct reading {
	size_t column;
	double value;
	double variance;
};

/**
 * struct advice - what the readings suggest
 * @best: the tried column that is probably fastest, or the number of columns if there is none
 * @next: the untried column that is most worth a trial, or the number of columns if none is left
 * @improvement: the most that any trial is expected to gain, as a share
 */
struct advice {
	size_t best, next;
	double improvement;
};

/* Allocates the arrays, zeroed, and sets LEAST_HEDGE. Returns false when out of memory. */
bool mixture_init(struct mixture *mixture, size_t rows, size_t columns);
void mixture_destroy(struct mixture *mixture);

/* Turns a row of KPIs, higher being better and one at least positive, into ratings. */
void mixture_normalise(double *row, size_t columns);

/* The mean of max(@lead + X, 0), where X / sqrt(@variance) is Student's t with 4 degrees. */
double student_improvement(double lead, double variance);

/**
 * mixture_advise() - choose the next trial, and the best so far
 * @mixture: with one row at least
 * @readings: of distinct columns. A trial that failed has the value -INFINITY
 * @count: how many, which may be none
 * @excluded: NULL, or true for each column that must not be advised
 * @advice: the result
 *
 * Return: false when out of memory.
 */
bool mixture_advise(const struct mixture *mixture, const struct reading *readings, size_t count,
		    const bool *excluded, struct advice *advice);

/* Whether a search that has @count readings, and got @advice, should make no more trials. */
bool mixture_should_stop(const struct advice *advice, size_t count);

/**
 * mixture_predict() - estimate the whole row of a workload
 * @mixture: with one row at least
 * @readings: as for mixture_advise()
 * @count: how many; one at least must not have failed
 * @voters: how many rows to ask at most, which sets the cost
 * @means: for each column, the logarithm of its KPI, in the readings' unit
 *
 * Return: false when out of memory.
 */
bool mixture_predict(const struct mixture *mixture, const struct reading *readings, size_t count,
		     size_t voters, double *means);

#endif
