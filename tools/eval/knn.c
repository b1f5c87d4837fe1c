// SPDX-License-Identifier: MIT
/*
 * K nearest neighbours. Rows are compared over the cells that both have, and a column's rating is
 * the similarity-weighted mean of the k most similar rows that have that column.
 *
 * Source: Ekstrand, Riedl and Konstan, "Collaborative Filtering Recommender Systems" (2011), as
 * ProteusTM uses it.
 */
#include <math.h>
#include <stdlib.h>

#include "tools/eval/learner.h"

/* A row that is unlike, or not comparable, still serves when no other has the column. */
#define LEAST_WEIGHT 1e-9

typedef double similarity_function(const double *one, const double *other, size_t count);

struct knn {
	const struct ratings *ratings;
	size_t neighbours;
	similarity_function *similarity;
};

static double cosine(const double *one, const double *other, size_t count)
{
	double products = 0, squares[2] = { 0 };

	for (size_t index = 0; index < count; index++) {
		products += one[index] * other[index];
		squares[0] += one[index] * one[index];
		squares[1] += other[index] * other[index];
	}
	return products / sqrt(squares[0]) / sqrt(squares[1]);
}

/* By the mean square, so that sharing more cells does not count against a row. */
static double euclidean(const double *one, const double *other, size_t count)
{
	double squares = 0;

	for (size_t index = 0; index < count; index++)
		squares += (one[index] - other[index]) * (one[index] - other[index]);
	return 1 / (1 + sqrt(squares / count));
}

/* Negated, so that the most similar row sorts first. */
static double *compare_rows(const struct knn *knn, const double *known)
{
	const struct ratings *ratings = knn->ratings;
	double *unlikeness = allocate(ratings->rows + 2 * ratings->width, sizeof(double));
	double *own = unlikeness + ratings->rows, *theirs = own + ratings->width;
	size_t *places = allocate(ratings->width, sizeof(size_t)), count = 0;

	for (size_t column = 0; column < ratings->width; column++)
		if (!isnan(known[column]))
			places[count++] = column;
	for (size_t row = 0; row < ratings->rows; row++) {
		size_t shared = 0;

		for (size_t index = 0; index < count; index++) {
			own[shared] = known[places[index]];
			theirs[shared] = ratings->cells[row * ratings->width + places[index]];
			shared += !isnan(theirs[shared]);
		}
		unlikeness[row] = fmin(-knn->similarity(own, theirs, shared), 1);
	}
	free(places);
	return unlikeness;
}

static void predict(const void *model, const double *known, double *predicted)
{
	const struct knn *knn = model;
	const struct ratings *ratings = knn->ratings;
	double *unlikeness = compare_rows(knn, known);
	size_t *order = rank_numbers(unlikeness, ratings->rows);

	for (size_t column = 0; column < ratings->columns; column++) {
		double sum = 0, total = 0;
		size_t found = 0;

		for (size_t place = 0; place < ratings->rows && found < knn->neighbours; place++) {
			double rating = ratings->cells[order[place] * ratings->width + column];
			double weight = -unlikeness[order[place]];

			if (isnan(rating))
				continue;
			weight = weight > LEAST_WEIGHT ? weight : LEAST_WEIGHT;
			sum += weight * rating;
			total += weight;
			found++;
		}
		predicted[column] = found ? sum / total : ratings->mean;
	}
	free(order);
	free(unlikeness);
}

static void *create(const struct ratings *ratings, size_t neighbours,
		    similarity_function *similarity)
{
	struct knn *knn = allocate(1, sizeof(struct knn));

	*knn = (struct knn){ ratings, neighbours, similarity };
	return knn;
}

static void *fit_cosine(const struct ratings *ratings, const struct hyperparameters *parameters,
			struct random *random)
{
	return create(ratings, parameters->neighbours, cosine);
}

static void *fit_euclidean(const struct ratings *ratings, const struct hyperparameters *parameters,
			   struct random *random)
{
	return create(ratings, parameters->neighbours, euclidean);
}

static void *fit_pearson(const struct ratings *ratings, const struct hyperparameters *parameters,
			 struct random *random)
{
	return create(ratings, parameters->neighbours, correlation);
}

const struct learner knn_cosine = { fit_cosine, predict };
const struct learner knn_euclidean = { fit_euclidean, predict };
const struct learner knn_pearson = { fit_pearson, predict };
