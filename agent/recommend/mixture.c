// SPDX-License-Identifier: MIT
/*
 * Collaborative filtering with expected improvement.
 *
 * The new workload is taken to be one of the known ones, plus a smooth deviation: each row is the
 * mean of a Student-t process over the configurations. Readings weigh the rows by how well they
 * explain them, and bend each towards what was measured. The next trial is the one that the rows,
 * so weighted, expect most from.
 *
 * Only differences between log readings are used, so the KPI's scale never matters. That takes the
 * place of ProteusTM's rating distillation, and needs no trial of a pivot configuration.
 *
 * Sources: Didona et al., "ProteusTM" (ASPLOS 2016), for the search; Shah, Wilson and Ghahramani,
 * "Student-t Processes as Alternatives to Gaussian Processes" (2014), for the components.
 */
#include "agent/recommend/mixture.h"

#include <lapacke.h>
#include <math.h>
#include <stdlib.h>

/* In logs below the best. Twenty times slower is hopeless, and how much so is only noise. */
#define LOWEST_RATING (-3.0)

/* Heavy tails, so that one surprising reading does not rule a row out. */
#define DEGREES_OF_FREEDOM 4.0

/* The part of a deviation that no other configuration shares. */
#define UNSHARED_VARIANCE 0.02

/* Rows are no exhaustive list of workloads, so their likelihoods are taken at this power. */
#define TEMPERING 0.7

/* Less than full variance: a short search gains more from likely columns than from doubtful ones. */
#define EXPLORATION 0.3

/* Row-sized scratch. Index n of the readings' side stands for reading n + 1 less reading 0. */
struct component {
	const struct mixture *mixture;
	const double *rating;
	const struct reading *readings;
	size_t differences;
	double factor[MIXTURE_MAX_READINGS * MIXTURE_MAX_READINGS];
	/* A vector for each column, and a last one for the residuals. */
	double *whitened;
	double mahalanobis;
	double log_likelihood;
};

void mixture_normalise(double *row, size_t columns)
{
	double best = 0;

	for (size_t column = 0; column < columns; column++)
		best = fmax(best, row[column]);
	for (size_t column = 0; column < columns; column++)
		row[column] = fmax(log(row[column] / best), LOWEST_RATING);
}

double expected_improvement(double mean, double variance, double best)
{
	double deviation = sqrt(fmax(variance, 1e-12));
	double score = (mean - best) / deviation;

	return (mean - best) * erfc(-score / M_SQRT2) / 2 +
	       deviation * exp(-score * score / 2) / sqrt(2 * M_PI);
}

/* Slow configurations vary more than fast ones. */
static double covariance(const struct component *component, size_t one, size_t other)
{
	const struct mixture *mixture = component->mixture;

	return (1 - 2 * component->rating[one]) * (1 - 2 * component->rating[other]) *
	       mixture->variance *
	       (mixture->similarity[one * mixture->columns + other] +
		(one == other) * UNSHARED_VARIANCE);
}

/* The covariance of two columns, once the first reading is taken from both. */
static double relative_covariance(const struct component *component, size_t one, size_t other)
{
	const struct reading *first = component->readings;

	return covariance(component, one, other) - covariance(component, one, first->column) -
	       covariance(component, first->column, other) +
	       covariance(component, first->column, first->column) + first->variance;
}

static double relative_rating(const struct component *component, size_t column)
{
	return component->rating[column] - component->rating[component->readings->column];
}

static double dot(const double *one, const double *other, size_t length)
{
	double sum = 0;

	for (size_t index = 0; index < length; index++)
		sum += one[index] * other[index];
	return sum;
}

static bool condition(struct component *component)
{
	size_t size = component->differences, columns = component->mixture->columns;
	const struct reading *later = component->readings + 1;
	double *residuals = component->whitened + columns * size;

	component->mahalanobis = 0;
	component->log_likelihood = 0;
	if (!size)
		return true;
	for (size_t index = 0; index < size; index++) {
		for (size_t column = 0; column < columns; column++)
			component->whitened[column * size + index] =
				relative_covariance(component, column, later[index].column);
		for (size_t other = 0; other < size; other++)
			component->factor[other * size + index] =
				component->whitened[later[other].column * size + index] +
				(index == other) * later[index].variance;
		residuals[index] = later[index].value - component->readings->value -
				   relative_rating(component, later[index].column);
	}
	if (LAPACKE_dpotrf_work(LAPACK_COL_MAJOR, 'L', size, component->factor, size) ||
	    LAPACKE_dtrtrs_work(LAPACK_COL_MAJOR, 'L', 'N', 'N', size, columns + 1,
				component->factor, size, component->whitened, size))
		return false;
	component->mahalanobis = dot(residuals, residuals, size);
	component->log_likelihood = -(DEGREES_OF_FREEDOM + size) / 2 *
				    log1p(component->mahalanobis / DEGREES_OF_FREEDOM);
	for (size_t index = 0; index < size; index++)
		component->log_likelihood -= log(component->factor[index * size + index]);
	return true;
}

/* Adds the component's weighted opinion of each column, and returns its weight. */
static double vote(const struct component *component, double best, double *means, double *gains)
{
	size_t size = component->differences, columns = component->mixture->columns;
	const double *residuals = component->whitened + columns * size;
	double weight = exp(TEMPERING * component->log_likelihood);
	double scale = EXPLORATION * (DEGREES_OF_FREEDOM + component->mahalanobis) /
		       (DEGREES_OF_FREEDOM + size);

	for (size_t column = 0; column < columns; column++) {
		const double *own = component->whitened + column * size;
		double mean = relative_rating(component, column) + dot(own, residuals, size);
		double variance = relative_covariance(component, column, column) -
				  dot(own, own, size);
		double gain = expected_improvement(mean, scale * variance, best);

		means[column] += weight * mean;
		/* Saturating, so that one row's wild hope cannot outvote the rest. */
		gains[column] += weight * gain / (1 + gain);
	}
	return weight;
}

static void poll_rows(const struct mixture *mixture, const struct reading *readings, size_t count,
		      const bool *excluded, double *means, double *gains, double *scratch)
{
	struct reading floored[MIXTURE_MAX_READINGS];
	struct component component = {
		.mixture = mixture,
		.readings = floored,
		.differences = count - 1,
		.whitened = scratch,
	};
	double highest = -INFINITY, best = -INFINITY, total = 0;

	for (size_t index = 0; index < count; index++)
		highest = fmax(highest, readings[index].value);
	for (size_t index = 0; index < count; index++) {
		floored[index] = readings[index];
		floored[index].value = fmax(readings[index].value - highest, LOWEST_RATING);
		if (!excluded || !excluded[readings[index].column])
			best = fmax(best, floored[index].value - floored[0].value);
	}
	for (size_t row = 0; row < mixture->rows; row++) {
		component.rating = mixture->ratings + row * mixture->columns;
		if (condition(&component))
			total += vote(&component, fmax(best, LOWEST_RATING), means, gains);
	}
	for (size_t column = 0; total > 0 && column < mixture->columns; column++)
		gains[column] /= total;
}

/* With nothing to go by, the best trial is the column that does best on average. */
static void average_rows(const struct mixture *mixture, double *gains)
{
	for (size_t cell = 0; cell < mixture->rows * mixture->columns; cell++)
		gains[cell % mixture->columns] += exp(mixture->ratings[cell]) / mixture->rows;
}

bool mixture_advise(const struct mixture *mixture, const struct reading *readings, size_t count,
		    const bool *excluded, struct advice *advice)
{
	size_t columns = mixture->columns;
	double *means = calloc(2 * columns + (columns + 1) * count, sizeof(double));
	double *gains = means + columns;

	if (!means)
		return false;
	if (count)
		poll_rows(mixture, readings, count, excluded, means, gains, gains + columns);
	else
		average_rows(mixture, gains);

	*advice = (struct advice){ .best = columns, .next = columns, .improvement = -1 };
	for (size_t index = 0; index < count; index++) {
		size_t column = readings[index].column;

		gains[column] = -1;
		if (!(excluded && excluded[column]) &&
		    (advice->best == columns || means[column] > means[advice->best]))
			advice->best = column;
	}
	for (size_t column = 0; column < columns; column++) {
		if (!(excluded && excluded[column]) && gains[column] > advice->improvement) {
			advice->next = column;
			advice->improvement = gains[column];
		}
	}
	advice->improvement = fmax(advice->improvement, 0);
	free(means);
	return true;
}
