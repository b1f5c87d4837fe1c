// SPDX-License-Identifier: MIT
/*
 * Fills in missing cells by expectation maximisation, taking rows to be draws from one Gaussian.
 * Measured cells are never changed.
 *
 * With S the covariance, and for each row P the inverse of S over its measured cells and
 * a = P (cells - mean), the next covariance is S + S mean(a a' - P) S. That costs the cube of the
 * width once a round, not once a row.
 *
 * Source: Dempster, Laird and Rubin, "Maximum Likelihood from Incomplete Data via the EM
 * Algorithm" (1977).
 */
#include "tools/eval/impute.h"

#include <lapacke.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "tools/eval/support.h"

/* The additive model has converged by then. */
#define ADDITIVE_ROUNDS 10

/* Stopping early is what keeps a covariance of thousands of numbers from fitting the noise. */
#define ROUNDS 8

/* Each round, this share of the first variance is added to each column's own. */
#define RIDGE 0.01

/* Similar columns share much that the additive model absorbs, so they start with more variance. */
#define SIMILAR_VARIANCE 2.0

/* The last round's covariance counts for this many rows, which steadies a matrix of few. */
#define PRIOR_ROWS 4

/* The cost is cubic in the width, so a wider matrix is filled in this many columns at a time. */
#define WIDEST_BLOCK 160

/* The covariance is estimated from no more rows than this, evenly spaced. */
#define MOST_FITTED_ROWS 400

/* A row's offset is unknown: its variance is this many times a cell's. */
#define OFFSET_VARIANCE 10.0

/**
 * struct gaussian - a model of one block of columns
 * @width: how many
 * @mean: for each
 * @covariance: width x width, without the offsets'
 * @variance: of a cell about the additive model
 * @count: how many cells the row in hand has
 * @measured: their columns
 * @precision: count x count: the inverse of their covariance, offset included
 * @pulls: that times their distance from the mean
 */
struct gaussian {
	size_t width;
	double mean[WIDEST_BLOCK], covariance[WIDEST_BLOCK * WIDEST_BLOCK];
	double variance;
	size_t count, measured[WIDEST_BLOCK];
	double precision[WIDEST_BLOCK * WIDEST_BLOCK], pulls[WIDEST_BLOCK];
};

/* A cell is its row's offset plus its column's mean. */
struct additive {
	size_t rows, columns;
	double *offsets, *means;
	double variance;
};

/* The mean of cells[n * stride] - others[n], drawn towards 0 by @prior cells of that value. */
static double mean_residual(const double *cells, size_t stride, const double *others, size_t count,
			    double prior)
{
	double sum = 0, weight = prior;

	for (size_t index = 0; index < count; index++) {
		if (!isnan(cells[index * stride])) {
			sum += cells[index * stride] - others[index];
			weight++;
		}
	}
	return sum / weight;
}

static void fit_additive(struct additive *model, const double *cells)
{
	size_t rows = model->rows, columns = model->columns, count = 0;
	double squares = 0;

	for (int round = 0; round < ADDITIVE_ROUNDS; round++) {
		for (size_t row = 0; row < rows; row++)
			model->offsets[row] = mean_residual(cells + row * columns, 1, model->means,
							    columns, 0);
		for (size_t column = 0; column < columns; column++)
			model->means[column] = mean_residual(cells + column, columns,
							     model->offsets, rows, 0.5);
	}
	for (size_t cell = 0; cell < rows * columns; cell++) {
		double error = cells[cell] - model->offsets[cell / columns] -
			       model->means[cell % columns];

		if (!isnan(error)) {
			squares += error * error;
			count++;
		}
	}
	model->variance = squares / count + 1e-8;
}

/* Returns false if there is nothing to condition on. */
static bool condition(struct gaussian *gaussian, const double *cells, double offset)
{
	size_t count = 0, *measured = gaussian->measured;
	double *precision = gaussian->precision;

	for (size_t column = 0; column < gaussian->width; column++)
		if (!isnan(cells[column]))
			measured[count++] = column;
	gaussian->count = 0;
	for (size_t one = 0; one < count; one++)
		for (size_t other = 0; other < count; other++)
			precision[one * count + other] =
				gaussian->covariance[measured[one] * gaussian->width +
						     measured[other]] +
				OFFSET_VARIANCE * gaussian->variance;
	if (!count || LAPACKE_dpotrf_work(LAPACK_COL_MAJOR, 'L', count, precision, count) ||
	    LAPACKE_dpotri_work(LAPACK_COL_MAJOR, 'L', count, precision, count))
		return false;
	for (size_t one = 0; one < count; one++) {
		for (size_t other = 0; other < one; other++)
			precision[one * count + other] = precision[other * count + one];
		gaussian->pulls[one] = 0;
		for (size_t other = 0; other < count; other++)
			gaussian->pulls[one] +=
				precision[one * count + other] *
				(cells[measured[other]] - offset - gaussian->mean[measured[other]]);
	}
	gaussian->count = count;
	return true;
}

/* Adds @left times @right, all square, to @sum. */
static void add_product(double *restrict sum, const double *left, const double *right, size_t width)
{
	for (size_t row = 0; row < width; row++)
		for (size_t inner = 0; inner < width; inner++)
			for (size_t column = 0; column < width; column++)
				sum[row * width + column] += left[row * width + inner] *
							     right[inner * width + column];
}

static void improve(struct gaussian *gaussian, const struct additive *model, const double *cells)
{
	size_t width = gaussian->width, area = width * width;
	size_t fitted = MIN(model->rows, MOST_FITTED_ROWS);
	double *scatter = allocate(3 * area, sizeof(double)), *half = scatter + area,
	       *old = half + area;

	for (size_t index = 0; index < fitted; index++) {
		size_t row = index * model->rows / fitted;

		condition(gaussian, cells + row * model->columns, model->offsets[row]);
		for (size_t one = 0; one < gaussian->count; one++)
			for (size_t other = 0; other < gaussian->count; other++)
				scatter[gaussian->measured[one] * width +
					gaussian->measured[other]] +=
					(gaussian->pulls[one] * gaussian->pulls[other] -
					 gaussian->precision[one * gaussian->count + other]) /
					(fitted + PRIOR_ROWS);
	}
	memcpy(old, gaussian->covariance, area * sizeof(*old));
	add_product(half, old, scatter, width);
	add_product(gaussian->covariance, half, old, width);
	for (size_t column = 0; column < width; column++)
		gaussian->covariance[column * width + column] += RIDGE * gaussian->variance;
	free(scatter);
}

static void fill_row(struct gaussian *gaussian, double *cells, double *variances, double offset)
{
	double shared = OFFSET_VARIANCE * gaussian->variance, links[WIDEST_BLOCK];
	bool conditioned = false;

	for (size_t column = 0; column < gaussian->width; column++) {
		const double *covariance = gaussian->covariance + column * gaussian->width;

		if (!isnan(cells[column]))
			continue;
		if (!conditioned && !condition(gaussian, cells, offset))
			shared = 0;
		conditioned = true;
		cells[column] = offset + gaussian->mean[column];
		variances[column] = covariance[column] + shared;
		for (size_t one = 0; one < gaussian->count; one++)
			links[one] = covariance[gaussian->measured[one]] + shared;
		for (size_t one = 0; one < gaussian->count; one++) {
			const double *precision = gaussian->precision + one * gaussian->count;
			double explained = 0;

			for (size_t other = 0; other < gaussian->count; other++)
				explained += precision[other] * links[other];
			cells[column] += links[one] * gaussian->pulls[one];
			variances[column] -= links[one] * explained;
		}
		variances[column] = fmax(variances[column], 0);
	}
}

static void fill_block(const struct additive *model, double *cells, double *variances, size_t first,
		       size_t width, const double *similarity)
{
	struct gaussian *gaussian = allocate(1, sizeof(struct gaussian));

	gaussian->width = width;
	gaussian->variance = model->variance;
	memcpy(gaussian->mean, model->means + first, width * sizeof(*model->means));
	for (size_t one = 0; one < width; one++) {
		double *covariance = gaussian->covariance + one * width;

		for (size_t other = 0; similarity && other < width; other++)
			covariance[other] =
				SIMILAR_VARIANCE * model->variance *
				similarity[(first + one) * model->columns + first + other];
		covariance[one] += (similarity ? RIDGE : 1) * model->variance;
	}
	for (int round = 0; round < ROUNDS; round++)
		improve(gaussian, model, cells + first);
	for (size_t row = 0; row < model->rows; row++)
		fill_row(gaussian, cells + row * model->columns + first,
			 variances + row * model->columns + first, model->offsets[row]);
	free(gaussian);
}

void impute(double *cells, double *variances, size_t rows, size_t columns, const double *similarity)
{
	size_t blocks = howmany(columns, WIDEST_BLOCK), cell = 0;
	struct additive model = { .rows = rows, .columns = columns };

	while (cell < rows * columns && !isnan(cells[cell]))
		cell++;
	if (cell == rows * columns)
		return;
	model.offsets = allocate(rows + columns, sizeof(double));
	model.means = model.offsets + rows;
	fit_additive(&model, cells);
	for (size_t block = 0; block < blocks; block++) {
		size_t first = block * columns / blocks;

		fill_block(&model, cells, variances, first, (block + 1) * columns / blocks - first,
			   similarity);
	}
	free(model.offsets);
}
