/* SPDX-License-Identifier: MIT */
/* A matrix of workloads by configurations, and its CSV form. */
#ifndef CORELEND_TOOLS_MATRIX_H
#define CORELEND_TOOLS_MATRIX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

/* The recommender keeps a number for each pair of columns, and a few for each cell. */
#define MATRIX_MOST_BYTES (128 << 20)
#define MATRIX_MOST_ROWS 100000
#define MATRIX_MOST_COLUMNS 5000
#define MATRIX_MOST_CELLS 10000000

#define MATRIX_ERROR_SIZE 512

/* A column whose name begins so describes the workload, and is no configuration. */
#define MATRIX_FEATURE_PREFIX "feature:"

/* The cell of a configuration that was run and failed, whichever way is better. */
#define MATRIX_FAILED 0.0

/**
 * struct matrix - all zeros is an empty one. It owns its names
 * @rows: how many workloads
 * @columns: how many configurations
 * @features: how many features
 * @row_names: these may repeat
 * @column_names: these are distinct
 * @feature_names: without MATRIX_FEATURE_PREFIX
 * @cells: rows x columns, by row: a positive KPI, MATRIX_FAILED, or NaN if it was not run
 * @feature_values: rows x features, by row: any finite number, or NaN
 * @capacity: how many rows there is room for
 */
struct matrix {
	size_t rows, columns, features;
	char **row_names, **column_names, **feature_names;
	double *cells, *feature_values;
	size_t capacity;
};

static inline double *matrix_row(const struct matrix *matrix, size_t row)
{
	return matrix->cells + row * matrix->columns;
}

static inline double *matrix_features(const struct matrix *matrix, size_t row)
{
	return matrix->feature_values + row * matrix->features;
}

/* Each adds at the end, with every new cell missing. Returns false when out of memory. */
bool matrix_add_row(struct matrix *matrix, const char *name);
bool matrix_add_column(struct matrix *matrix, const char *name);
bool matrix_add_feature(struct matrix *matrix, const char *name);

/* Returns the first index of @name, or @count. */
size_t matrix_find(char *const *names, size_t count, const char *name);

/* Puts columns in the order of their names. Returns false when out of memory. */
bool matrix_sort_columns(struct matrix *matrix);

/* Leaves it empty. */
void matrix_destroy(struct matrix *matrix);

/**
 * matrix_parse() - read a matrix from CSV text
 * @matrix: overwritten; left empty on failure. It may come back with no rows
 * @text: need not end in NUL
 * @size: its length
 * @error: on failure, "line N: cause"
 *
 * Return: whether it succeeded.
 */
bool matrix_parse(struct matrix *matrix, const char *text, size_t size,
		  char error[MATRIX_ERROR_SIZE]);

/* As matrix_parse(), from a file, or from standard input for "-". @error begins with the path. */
bool matrix_load(struct matrix *matrix, const char *path, char error[MATRIX_ERROR_SIZE]);

/* Writes CSV that reads back the same. Returns false if the stream has an error. */
bool matrix_write(const struct matrix *matrix, FILE *stream);

/*
 * Whether a spreadsheet would take @name for a formula or a number, but for a leading apostrophe.
 */
bool matrix_name_needs_guard(const char *name);

/* Writes one CSV field, in quotes if it needs them, and after an apostrophe if @guarded. */
void matrix_write_field(const char *text, bool guarded, FILE *stream);

#endif
