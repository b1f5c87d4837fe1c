// SPDX-License-Identifier: MIT
#include "tools/matrix/matrix.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Always with one to spare, since realloc() takes a size of zero for a request to free. */
static bool resize_values(double **values, size_t count)
{
	double *resized = reallocarray(*values, count + 1, sizeof(*resized));

	*values = resized ?: *values;
	return resized;
}

static bool resize_names(char ***names, size_t count)
{
	char **resized = reallocarray(*names, count + 1, sizeof(*resized));

	*names = resized ?: *names;
	return resized;
}

bool matrix_add_row(struct matrix *matrix, const char *name)
{
	size_t row = matrix->rows;

	if (row == matrix->capacity) {
		size_t capacity = 2 * row + 1;

		if (!resize_names(&matrix->row_names, capacity) ||
		    !resize_values(&matrix->cells, capacity * matrix->columns) ||
		    !resize_values(&matrix->feature_values, capacity * matrix->features))
			return false;
		matrix->capacity = capacity;
	}
	matrix->row_names[row] = strdup(name);
	if (!matrix->row_names[row])
		return false;
	for (size_t column = 0; column < matrix->columns; column++)
		matrix_row(matrix, row)[column] = NAN;
	for (size_t feature = 0; feature < matrix->features; feature++)
		matrix_features(matrix, row)[feature] = NAN;
	matrix->rows++;
	return true;
}

static bool widen(const struct matrix *matrix, char ***names, double **values, size_t *width,
		  const char *name)
{
	size_t old = *width;

	if (!resize_names(names, old + 1) || !resize_values(values, matrix->capacity * (old + 1)))
		return false;
	(*names)[old] = strdup(name);
	if (!(*names)[old])
		return false;
	for (size_t row = matrix->rows; row--;) {
		memmove(*values + row * (old + 1), *values + row * old, old * sizeof(**values));
		(*values)[row * (old + 1) + old] = NAN;
	}
	++*width;
	return true;
}

bool matrix_add_column(struct matrix *matrix, const char *name)
{
	return widen(matrix, &matrix->column_names, &matrix->cells, &matrix->columns, name);
}

bool matrix_add_feature(struct matrix *matrix, const char *name)
{
	return widen(matrix, &matrix->feature_names, &matrix->feature_values, &matrix->features,
		     name);
}

size_t matrix_find(char *const *names, size_t count, const char *name)
{
	size_t index = 0;

	while (index < count && strcmp(names[index], name))
		index++;
	return index;
}

struct moved_column {
	char *name;
	size_t from;
	double value;
};

static int by_name(const void *one, const void *other)
{
	return strverscmp(((const struct moved_column *)one)->name,
			  ((const struct moved_column *)other)->name);
}

bool matrix_sort_columns(struct matrix *matrix)
{
	size_t columns = matrix->columns;
	struct moved_column *moves = calloc(columns + 1, sizeof(*moves));

	if (!moves)
		return false;
	for (size_t column = 0; column < columns; column++)
		moves[column] = (struct moved_column){ matrix->column_names[column], column, 0 };
	qsort(moves, columns, sizeof(*moves), by_name);
	for (size_t column = 0; column < columns; column++)
		matrix->column_names[column] = moves[column].name;
	for (size_t row = 0; row < matrix->rows; row++) {
		for (size_t column = 0; column < columns; column++)
			moves[column].value = matrix_row(matrix, row)[moves[column].from];
		for (size_t column = 0; column < columns; column++)
			matrix_row(matrix, row)[column] = moves[column].value;
	}
	free(moves);
	return true;
}

static void free_names(char **names, size_t count)
{
	while (count--)
		free(names[count]);
	free(names);
}

void matrix_destroy(struct matrix *matrix)
{
	free_names(matrix->row_names, matrix->rows);
	free_names(matrix->column_names, matrix->columns);
	free_names(matrix->feature_names, matrix->features);
	free(matrix->cells);
	free(matrix->feature_values);
	*matrix = (struct matrix){ 0 };
}
