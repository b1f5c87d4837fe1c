// SPDX-License-Identifier: MIT
#include "common/learn/recommend/row.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/knobs.h"

/* Two looks at one workload agree within these, though each is a trial of a few milliseconds. */
#define SAME_RATE_FACTOR 1.5
#define SAME_SIZE_FACTOR 1.5
#define SAME_SHARE_DIFFERENCE 0.15

const char *const feature_names[FEATURE_COUNT] = { "abort_rate", "update_rate", "read_set",
						   "write_set", "length_ns" };
const char *const origin_names[ORIGIN_COUNT] = { "search", "profile", "profiling", "partial",
						 "recognised" };

bool origin_parse(const char *name, enum origin *origin)
{
	for (*origin = 0; *origin < ORIGIN_COUNT; ++*origin)
		if (!strcmp(name, origin_names[*origin]))
			return true;
	return false;
}

static double quotient(double dividend, double divisor)
{
	return divisor > 0 ? dividend / divisor : NAN;
}

void features_measure(const struct corelend_counts *counts, double features[FEATURE_COUNT])
{
	features[FEATURE_ABORT_RATE] = quotient(counts->aborts,
						(double)counts->commits + (double)counts->aborts);
	features[FEATURE_UPDATE_RATE] = quotient(counts->updates, counts->commits);
	features[FEATURE_READ_SET] = quotient(counts->sampled_reads, counts->logged_samples);
	features[FEATURE_WRITE_SET] = quotient(counts->sampled_writes, counts->logged_samples);
	features[FEATURE_LENGTH_NS] = quotient(counts->sampled_ns, counts->logged_samples);
}

bool row_add_cell(struct row *row, const struct corelend_knobs *knobs, double rate)
{
	struct past_cell *grown = reallocarray(row->cells, row->count + 1, sizeof(*grown));

	if (!grown)
		return false;
	grown[row->count++] = (struct past_cell){ *knobs, rate };
	row->cells = grown;
	return true;
}

void rows_free(struct rows *rows)
{
	for (size_t index = 0; index < rows->count; index++)
		free(rows->rows[index].cells);
	free(rows->rows);
	*rows = (struct rows){ 0 };
}

double row_rate(const struct row *row, const struct corelend_knobs *knobs)
{
	for (size_t index = 0; index < row->count; index++)
		if (knobs_same_configuration(&row->cells[index].knobs, knobs))
			return row->cells[index].rate;
	return 0;
}

const struct past_cell *row_best(const struct row *row, const struct corelend_settings *settings)
{
	const struct past_cell *best = NULL;

	for (size_t index = 0; index < row->count; index++) {
		const struct past_cell *cell = &row->cells[index];
		struct corelend_knobs allowed = settings_impose(settings, &cell->knobs);

		if (knobs_same_configuration(&allowed, &cell->knobs) &&
		    (!best || cell->rate > best->rate))
			best = cell;
	}
	return best;
}

/* A feature that either side lacks is NaN, and so never apart. */
static bool apart(double one, double other, double factor)
{
	return one > other * factor || other > one * factor;
}

static bool alike(const struct row *one, const struct row *other)
{
	const double *first = one->features, *second = other->features;

	/* Length is left out: a sample that was preempted outweighs a thousand others. */
	return !strcmp(one->kpi, other->kpi) &&
	       !apart(row_rate(one, &other->cells->knobs), other->cells->rate, SAME_RATE_FACTOR) &&
	       !(fabs(first[FEATURE_ABORT_RATE] - second[FEATURE_ABORT_RATE]) >
		 SAME_SHARE_DIFFERENCE) &&
	       !(fabs(first[FEATURE_UPDATE_RATE] - second[FEATURE_UPDATE_RATE]) >
		 SAME_SHARE_DIFFERENCE) &&
	       !apart(first[FEATURE_READ_SET] + 1, second[FEATURE_READ_SET] + 1,
		      SAME_SIZE_FACTOR) &&
	       !apart(first[FEATURE_WRITE_SET] + 1, second[FEATURE_WRITE_SET] + 1,
		      SAME_SIZE_FACTOR);
}

const struct row *rows_recognise(const struct rows *rows, const struct row *seen)
{
	for (size_t index = 0; index < rows->count; index++)
		if (row_is_verdict(&rows->rows[index]) && alike(&rows->rows[index], seen))
			return &rows->rows[index];
	return NULL;
}
