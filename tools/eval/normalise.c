// SPDX-License-Identifier: MIT
/*
 * Rating distillation divides each row by its cell in one pivot column: the column that leaves
 * the rows' maxima least dispersed. Ratios within a row are kept. A row that lacks the pivot is
 * lost, so the sparse form considers only columns that are at least as full as the matrix.
 *
 * Sources: Didona et al., "ProteusTM" (ASPLOS 2016); Santos, "A recommendation system approach to
 * the tuning of Transactional Memory" (2017), algorithm 1 and section 4.2.
 */
#include "tools/eval/normalise.h"

#include <math.h>
#include <stdlib.h>

#include "tools/eval/box_cox.h"
#include "tools/eval/support.h"

const char *const normalisation_names[NORMALISATION_COUNT] = {
	"none", "max", "ideal", "distillation", "sparse-distillation", "box-cox",
};

/* Returns the number of columns if none has @least_rows. */
static size_t distil(const struct dataset *training, double least_rows)
{
	double *bests = allocate(2 * training->rows, sizeof(double)),
	       *maxima = bests + training->rows;
	double least = INFINITY;
	size_t pivot = training->columns;

	for (size_t row = 0; row < training->rows; row++)
		bests[row] = dataset_best(training, row);
	for (size_t column = 0; column < training->columns; column++) {
		struct moments moments;

		for (size_t row = 0; row < training->rows; row++)
			maxima[row] = bests[row] / (dataset_row(training, row)[column] ?: NAN);
		moments = moments_of(maxima, training->rows, 1);
		if (moments.count >= least_rows && moments.variance / moments.mean < least) {
			least = moments.variance / moments.mean;
			pivot = column;
		}
	}
	free(bests);
	return pivot;
}

struct normaliser normaliser_fit(enum normalisation kind, const struct dataset *training)
{
	size_t columns = training->columns, cells = training->rows * columns, measured = 0;
	struct normaliser normaliser = { kind, columns, columns, 0, INFINITY, 0 };
	bool sparse = kind == NORMALISE_SPARSE_DISTILLATION;

	for (size_t cell = 0; cell < cells; cell++) {
		normaliser.highest = fmax(normaliser.highest, training->speeds[cell]);
		normaliser.lowest = fmin(normaliser.lowest, training->speeds[cell] ?: NAN);
		measured += !isnan(training->speeds[cell]);
	}
	if (kind == NORMALISE_BOX_COX)
		normaliser.lambda = box_cox_fit(training->speeds, cells);
	if (sparse)
		normaliser.pivot = distil(training, (double)measured / columns);
	if (kind == NORMALISE_DISTILLATION || (sparse && normaliser.pivot == columns))
		normaliser.pivot = distil(training, 1);
	return normaliser;
}

double normaliser_divisor(const struct normaliser *normaliser, const double *speeds, double best)
{
	if (normaliser->pivot < normaliser->columns)
		return speeds[normaliser->pivot] ?: NAN;
	if (normaliser->kind == NORMALISE_IDEAL)
		return best ?: NAN;
	return normaliser->kind == NORMALISE_MAX ? normaliser->highest : 1;
}

double normaliser_rating(const struct normaliser *normaliser, double speed, double divisor)
{
	if (normaliser->kind == NORMALISE_BOX_COX)
		return box_cox(speed ?: normaliser->lowest, normaliser->lambda);
	return speed / divisor;
}

double normaliser_speed(const struct normaliser *normaliser, double rating, double divisor)
{
	double speed;

	if (normaliser->kind != NORMALISE_BOX_COX)
		return rating * divisor;
	speed = box_cox_inverse(rating, normaliser->lambda);
	return isinf(speed) ? normaliser->highest : speed;
}
