/* SPDX-License-Identifier: MIT */
/* Measured workloads, as the offline methods take them. */
#ifndef CORELEND_TOOLS_DATASET_H
#define CORELEND_TOOLS_DATASET_H

#include "tools/matrix/matrix.h"

/**
 * struct dataset - rows to learn from, or to test on
 * @rows: how many workloads
 * @columns: how many configurations
 * @features: how many features
 * @speeds: rows x columns, by row. Higher is better, 0 failed, and NaN was not run
 * @feature_values: rows x features, by row; NaN where unknown
 * @resemblance: borrowed: NULL, or what names_similarity() makes of the columns
 */
struct dataset {
	size_t rows, columns, features;
	double *speeds, *feature_values;
	const double *resemblance;
};

/* Times are inverted, if @minimize. */
struct dataset dataset_from_matrix(const struct matrix *matrix, bool minimize);

/* A copy of some rows. */
struct dataset dataset_select(const struct dataset *dataset, const size_t *rows, size_t count);

void dataset_destroy(struct dataset *dataset);

/* The highest speed in a row, or 0 if it has none. */
double dataset_best(const struct dataset *dataset, size_t row);

/* Whether a row ranks anything: it has two cells, of which one at least did not fail. */
bool dataset_row_is_informative(const struct dataset *dataset, size_t row);

static inline double *dataset_row(const struct dataset *dataset, size_t row)
{
	return dataset->speeds + row * dataset->columns;
}

static inline double *dataset_features(const struct dataset *dataset, size_t row)
{
	return dataset->feature_values + row * dataset->features;
}

#endif
