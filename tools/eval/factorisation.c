// SPDX-License-Identifier: MIT
/*
 * Matrix factorisation by alternating least squares: a standardised rating is its column's mean
 * plus the inner product of a vector for its row and one for its column. No step raises the
 * penalised error. A new row's vector is one more solve, with the columns' held still.
 *
 * Source: Koren, Bell and Volinsky, "Matrix Factorization Techniques for Recommender Systems"
 * (2009).
 */
#include <stdlib.h>

#include "tools/eval/ridge.h"

/* The error has all but stopped falling by then. */
#define SWEEPS 10

struct factorisation {
	const struct ratings *ratings;
	size_t factors;
	double penalty;
	double *means;
	double vectors[];
};

static double residual(const struct factorisation *model, double rating, size_t column)
{
	return (rating - model->means[column]) / model->ratings->deviation;
}

static void solve_row(const struct factorisation *model, const double *cells, double *vector)
{
	struct ridge ridge;

	ridge_begin(&ridge, model->factors, model->penalty);
	for (size_t column = 0; column < model->ratings->width; column++)
		ridge_add(&ridge, model->vectors + column * model->factors,
			  residual(model, cells[column], column));
	ridge_solve(&ridge, vector);
}

static void solve_column(struct factorisation *model, size_t column, const double *row_vectors)
{
	const struct ratings *ratings = model->ratings;
	struct ridge ridge;

	ridge_begin(&ridge, model->factors, model->penalty);
	for (size_t row = 0; row < ratings->rows; row++)
		ridge_add(&ridge, row_vectors + row * model->factors,
			  residual(model, ratings->cells[row * ratings->width + column], column));
	ridge_solve(&ridge, model->vectors + column * model->factors);
}

static void *fit(const struct ratings *ratings, const struct hyperparameters *parameters,
		 struct random *random)
{
	size_t factors = parameters->factors, width = ratings->width;
	struct factorisation *model =
		allocate(1, sizeof(*model) + (factors + 1) * width * sizeof(double));
	double *row_vectors = allocate(ratings->rows * factors, sizeof(double));

	*model = (struct factorisation){ ratings, factors, parameters->regularisation,
					 model->vectors + factors * width };
	for (size_t column = 0; column < width; column++) {
		struct moments moments = moments_of(ratings->cells + column, ratings->rows, width);

		model->means[column] = moments.count ? moments.mean : ratings->mean;
	}
	for (size_t index = 0; index < factors * width; index++)
		model->vectors[index] = random_normal(random) / factors;
	for (int sweep = 0; sweep < SWEEPS; sweep++) {
		for (size_t row = 0; row < ratings->rows; row++)
			solve_row(model, ratings->cells + row * width, row_vectors + row * factors);
		for (size_t column = 0; column < width; column++)
			solve_column(model, column, row_vectors);
	}
	free(row_vectors);
	return model;
}

static void predict(const void *fitted, const double *known, double *predicted)
{
	const struct factorisation *model = fitted;
	double vector[MOST_FACTORS];

	solve_row(model, known, vector);
	for (size_t column = 0; column < model->ratings->columns; column++)
		predicted[column] = model->means[column] +
				    model->ratings->deviation *
					    dot_product(vector,
							model->vectors + column * model->factors,
							model->factors);
}

const struct learner matrix_factorisation = { fit, predict };
