// SPDX-License-Identifier: MIT
#include "tools/eval/dataset.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tools/eval/support.h"

static struct dataset create(size_t rows, size_t columns, size_t features)
{
	return (struct dataset){
		.rows = rows,
		.columns = columns,
		.features = features,
		.speeds = allocate(rows * columns, sizeof(double)),
		.feature_values = allocate(rows * features, sizeof(double)),
	};
}

struct dataset dataset_from_matrix(const struct matrix *matrix, bool minimize)
{
	struct dataset dataset = create(matrix->rows, matrix->columns, matrix->features);

	for (size_t cell = 0; cell < matrix->rows * matrix->columns; cell++) {
		double value = matrix->cells[cell];

		dataset.speeds[cell] = minimize && value != MATRIX_FAILED ? 1 / value : value;
	}
	for (size_t cell = 0; cell < matrix->rows * matrix->features; cell++)
		dataset.feature_values[cell] = matrix->feature_values[cell];
	return dataset;
}

struct dataset dataset_select(const struct dataset *dataset, const size_t *rows, size_t count)
{
	struct dataset subset = create(count, dataset->columns, dataset->features);

	subset.resemblance = dataset->resemblance;
	for (size_t row = 0; row < count; row++) {
		memcpy(dataset_row(&subset, row), dataset_row(dataset, rows[row]),
		       dataset->columns * sizeof(double));
		memcpy(dataset_features(&subset, row), dataset_features(dataset, rows[row]),
		       dataset->features * sizeof(double));
	}
	return subset;
}

void dataset_destroy(struct dataset *dataset)
{
	free(dataset->speeds);
	free(dataset->feature_values);
}

double dataset_best(const struct dataset *dataset, size_t row)
{
	double best = 0;

	for (size_t column = 0; column < dataset->columns; column++)
		best = fmax(best, dataset_row(dataset, row)[column]);
	return best;
}

bool dataset_row_is_informative(const struct dataset *dataset, size_t row)
{
	size_t measured = 0;

	for (size_t column = 0; column < dataset->columns; column++)
		measured += !isnan(dataset_row(dataset, row)[column]);
	return measured >= 2 && dataset_best(dataset, row) > 0;
}
