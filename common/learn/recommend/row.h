/* SPDX-License-Identifier: MIT */
/* What was learnt of one workload: a sparse row of the matrix, and features to know it by. */
#ifndef CORELEND_COMMON_LEARN_RECOMMEND_ROW_H
#define CORELEND_COMMON_LEARN_RECOMMEND_ROW_H

#include <corelend/counters.h>

#include "common/learn/recommend/search.h"

/* As measured on the untuned program. */
enum feature {
	FEATURE_ABORT_RATE, /* the share of attempts that abort */
	FEATURE_UPDATE_RATE, /* the share of commits that write */
	FEATURE_READ_SET, /* locations read by a transaction */
	FEATURE_WRITE_SET, /* and written */
	FEATURE_LENGTH_NS, /* how long one takes */
	FEATURE_COUNT
};

enum origin {
	ORIGIN_SEARCH, /* a search that ran to its end */
	ORIGIN_PROFILE, /* "corelend profile" */
	ORIGIN_PROFILING, /* the same, not yet finished */
	ORIGIN_PARTIAL, /* a search that the program did not outlast */
	ORIGIN_RECOGNISED, /* a check on an earlier row */
	ORIGIN_COUNT
};

extern const char *const feature_names[FEATURE_COUNT];
extern const char *const origin_names[ORIGIN_COUNT];

/**
 * struct row - one workload
 * @threads: how many were at work
 * @cpus: how many they had
 * @kpi: what the rates count, each second
 * @origin: where it came from
 * @own: it is of the very program that asked for it
 * @features: NaN where unknown
 * @cells: the configurations measured, but none that starved a thread or a site
 * @count: how many
 */
struct row {
	unsigned int threads, cpus;
	char kpi[16];
	enum origin origin;
	bool own;
	double features[FEATURE_COUNT];
	struct past_cell *cells;
	size_t count;
};

/* Newest first. */
struct rows {
	struct row *rows;
	size_t count;
};

bool origin_parse(const char *name, enum origin *origin);

void features_measure(const struct corelend_counts *counts, double features[FEATURE_COUNT]);

bool row_add_cell(struct row *row, const struct corelend_knobs *knobs, double rate);
void rows_free(struct rows *rows);

/* Returns 0 if the row has no such cell. */
double row_rate(const struct row *row, const struct corelend_knobs *knobs);

/* The fastest cell that keeps to @settings, or NULL. */
const struct past_cell *row_best(const struct row *row, const struct corelend_settings *settings);

/* Whether the row is of the asking program, and its best cell can be trusted to be the best. */
static inline bool row_is_verdict(const struct row *row)
{
	return row->own && (row->origin == ORIGIN_SEARCH || row->origin == ORIGIN_PROFILE);
}

/* The newest verdict on a workload that looks like @seen in its one cell and its features. */
const struct row *rows_recognise(const struct rows *rows, const struct row *seen);

#endif
