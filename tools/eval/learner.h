/* SPDX-License-Identifier: MIT */
/* Collaborative filtering: from some of a row's ratings to all of them. */
#ifndef CORELEND_TOOLS_LEARNER_H
#define CORELEND_TOOLS_LEARNER_H

#include "tools/eval/support.h"

#define MOST_FACTORS 32

/**
 * struct ratings - the extended utility matrix
 * @rows: how many
 * @columns: how many are configurations
 * @width: those, and then the features, which have the ratings' mean and deviation
 * @cells: rows x width, by row; NaN where unknown
 * @mean: of the ratings
 * @deviation: of the ratings; positive
 */
struct ratings {
	size_t rows, columns, width;
	double *cells;
	double mean, deviation;
};

/* Each learner reads those that it has. */
struct hyperparameters {
	size_t neighbours, factors;
	double regularisation;
};

/**
 * struct learner - an algorithm
 * @fit: returns a model, to free(), that may refer to the ratings
 * @predict: from @known, as wide as the ratings and mostly NaN, gives a number for each column
 */
struct learner {
	void *(*fit)(const struct ratings *ratings, const struct hyperparameters *parameters,
		     struct random *random);
	void (*predict)(const void *model, const double *known, double *predicted);
};

extern const struct learner knn_cosine, knn_euclidean, knn_pearson;
extern const struct learner matrix_factorisation, factorisation_machine;

#endif
