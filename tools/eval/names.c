// SPDX-License-Identifier: MIT
/*
 * A product over knobs of kernels, each positive semidefinite, as space_similarity() is for the
 * agent's own knobs. A knob whose values are all numbers is a scale; any other is a category.
 */
#include "tools/eval/names.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tools/eval/support.h"

/* What two configurations still share when they differ wholly in one knob. */
#define SHARED_ACROSS_KNOB 0.5

/* The same for a knob that only some have, which refines a choice made by another. */
#define SHARED_ACROSS_DETAIL 0.8

/* With more keys than this, the names are hardly a grid of knobs. */
#define MOST_KNOBS 32

struct knob {
	const char *key;
	/* For each column; NULL where it lacks the knob. */
	const char **values;
};

struct grid {
	size_t columns, count;
	struct knob knobs[MOST_KNOBS];
};

/* Keeps pointers into @name, which it cuts up. */
static bool add_name(struct grid *grid, size_t column, char *name)
{
	while (name) {
		char *value = strsep(&name, ":"), *key = strsep(&value, "=");
		size_t index = 0;

		while (index < grid->count && strcmp(grid->knobs[index].key, key))
			index++;
		if (!value || strchr(value, '=') || index == MOST_KNOBS)
			return false;
		if (index == grid->count)
			grid->knobs[grid->count++] =
				(struct knob){ key, allocate(grid->columns, sizeof(const char *)) };
		grid->knobs[index].values[column] = value;
	}
	return true;
}

/* In doublings, or NaN for what is no count or size. Zero is one step below 1. */
static double position(const char *value)
{
	char *end;
	double number = strtod(value, &end);

	return *end || end == value || !isfinite(number) || number < 0 ? NAN : log2(number ?: 0.5);
}

static void apply_knob(const struct knob *knob, size_t columns, double *similarity)
{
	double *positions = allocate(columns, sizeof(double)), shared = SHARED_ACROSS_KNOB;
	const char **values = knob->values;

	for (size_t column = 0; column < columns; column++) {
		positions[column] = values[column] ? position(values[column]) : NAN;
		if (!values[column])
			shared = SHARED_ACROSS_DETAIL;
	}
	for (size_t one = 0; one < columns; one++) {
		for (size_t other = 0; other < one; other++) {
			double closeness = expf(-fabs(positions[one] - positions[other]));

			if (isnan(closeness))
				closeness = !strcmp(values[one] ?: "", values[other] ?: "");
			similarity[one * columns + other] *= shared + (1 - shared) * closeness;
			similarity[other * columns + one] = similarity[one * columns + other];
		}
	}
	free(positions);
}

double *names_similarity(char *const *names, size_t columns)
{
	char **copies = allocate(columns, sizeof(char *));
	struct grid grid = { .columns = columns };
	double *similarity = NULL;
	bool regular = true;

	for (size_t column = 0; regular && column < columns; column++) {
		copies[column] = strdup(names[column]);
		require_memory(copies[column]);
		regular = add_name(&grid, column, copies[column]);
	}
	if (regular) {
		similarity = allocate(columns * columns, sizeof(double));
		for (size_t cell = 0; cell < columns * columns; cell++)
			similarity[cell] = 1;
	}
	for (size_t index = 0; index < grid.count; index++) {
		if (regular)
			apply_knob(&grid.knobs[index], columns, similarity);
		free(grid.knobs[index].values);
	}
	for (size_t column = 0; column < columns; column++)
		free(copies[column]);
	free(copies);
	return similarity;
}
