/* SPDX-License-Identifier: MIT */
/* From speeds, whose scale differs from row to row, to ratings, and back. */
#ifndef CORELEND_TOOLS_NORMALISE_H
#define CORELEND_TOOLS_NORMALISE_H

#include "tools/eval/dataset.h"

enum normalisation {
	NORMALISE_NONE,
	NORMALISE_MAX,
	NORMALISE_IDEAL,
	NORMALISE_DISTILLATION,
	NORMALISE_SPARSE_DISTILLATION,
	NORMALISE_BOX_COX,
	NORMALISATION_COUNT,
};

extern const char *const normalisation_names[NORMALISATION_COUNT];

/**
 * struct normaliser - a normalisation, fitted to training rows
 * @kind: which
 * @columns: how many
 * @pivot: the column that distillation divides by; @columns for the other kinds
 * @highest: of the speeds
 * @lowest: of the positive speeds, which Box-Cox takes a failure for
 * @lambda: Box-Cox's
 */
struct normaliser {
	enum normalisation kind;
	size_t columns, pivot;
	double highest, lowest, lambda;
};

struct normaliser normaliser_fit(enum normalisation kind, const struct dataset *training);

/* What to divide a row by, or NaN if it lacks the pivot. Only the ideal kind looks at @best. */
double normaliser_divisor(const struct normaliser *normaliser, const double *speeds, double best);

/* Both keep NaN. */
double normaliser_rating(const struct normaliser *normaliser, double speed, double divisor);
double normaliser_speed(const struct normaliser *normaliser, double rating, double divisor);

#endif
