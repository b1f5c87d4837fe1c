// SPDX-License-Identifier: MIT
#include "tools/eval/families.h"

#include <stdlib.h>
#include <string.h>

#include "tools/eval/support.h"
#include "tools/matrix/table.h"

#define NO_FAMILY SIZE_MAX

/* The rows are in the order of their names, for bisection. */
struct assignment {
	struct families *families;
	const struct matrix *matrix;
	size_t *rows;
};

static int by_name(const void *one, const void *other, void *context)
{
	char **names = context;

	return strcmp(names[*(const size_t *)one], names[*(const size_t *)other]);
}

static size_t first_not_below(const struct assignment *assignment, const char *name)
{
	size_t low = 0, high = assignment->matrix->rows;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (strcmp(assignment->matrix->row_names[assignment->rows[middle]], name) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* A line that names no row of the matrix, such as a heading, is passed over. */
static bool assign(const struct record *record, void *context)
{
	struct assignment *assignment = context;
	struct families *families = assignment->families;
	const struct matrix *matrix = assignment->matrix;
	const char *workload = record_name(record, 0);

	for (size_t place = first_not_below(assignment, workload); place < matrix->rows; place++) {
		size_t row = assignment->rows[place], family;

		if (strcmp(matrix->row_names[row], workload))
			break;
		if (record->count < 2 || !*record->fields[1])
			return record_refuse(record, "'%.100s' has no family after it", workload);
		family = matrix_find(families->names, families->count, record_name(record, 1));
		if (families->of_row[row] != NO_FAMILY && families->of_row[row] != family)
			return record_refuse(record, "'%.100s' is in two families", workload);
		if (family == families->count) {
			families->names[families->count++] = strdup(record_name(record, 1));
			require_memory(families->names[family]);
		}
		families->of_row[row] = family;
	}
	return true;
}

bool families_load(struct families *families, const char *path, const struct matrix *matrix,
		   char error[MATRIX_ERROR_SIZE])
{
	struct assignment assignment = { families, matrix, allocate(matrix->rows, sizeof(size_t)) };
	bool loaded;

	*families = (struct families){ 0, allocate(matrix->rows, sizeof(char *)),
				       allocate(matrix->rows, sizeof(size_t)) };
	for (size_t row = 0; row < matrix->rows; row++) {
		families->of_row[row] = NO_FAMILY;
		assignment.rows[row] = row;
	}
	qsort_r(assignment.rows, matrix->rows, sizeof(size_t), by_name, matrix->row_names);
	loaded = table_load(path, assign, &assignment, error);
	free(assignment.rows);
	for (size_t row = 0; loaded && row < matrix->rows; row++) {
		loaded = families->of_row[row] != NO_FAMILY;
		if (!loaded)
			snprintf(error, MATRIX_ERROR_SIZE,
				 "%.200s: no line gives '%.100s' a family", path,
				 matrix->row_names[row]);
	}
	return loaded;
}

void families_destroy(struct families *families)
{
	for (size_t family = 0; family < families->count; family++)
		free(families->names[family]);
	free(families->names);
	free(families->of_row);
}
