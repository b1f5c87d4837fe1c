/* SPDX-License-Identifier: MIT */
/* One search over a program's configurations: the matrix, and the readings so far. */
#ifndef CORELEND_COMMON_LEARN_RECOMMEND_SEARCH_H
#define CORELEND_COMMON_LEARN_RECOMMEND_SEARCH_H

#include "common/learn/recommend/mixture.h"
#include "common/learn/recommend/space.h"

struct search {
	struct mixture mixture;
	struct corelend_knobs *columns;
	bool *excluded;
	struct reading readings[MIXTURE_MAX_READINGS];
	size_t reading_count;
};

/* Of more earlier workloads than this, a search learns from the first that it can use. */
#define SEARCH_MOST_PAST_ROWS 256

/* A rate that was measured under some knobs. Its unit need only be the same throughout a row. */
struct past_cell {
	struct corelend_knobs knobs;
	double rate;
};

/* What an earlier search measured of one workload, on this machine. */
struct past_row {
	const struct past_cell *cells;
	size_t count;
};

/**
 * search_create() - begin a search
 * @bounds: what the program has to work with
 * @settings: the user's
 * @past: this user's earlier workloads, newest first; not kept. A cell counts if its knobs are
 *	  those of one of the search's columns, and a row if two of its cells do
 * @past_count: how many, which may be none
 *
 * Return: the search, or NULL when out of memory.
 */
struct search *search_create(const struct search_bounds *bounds,
			     const struct corelend_settings *settings, const struct past_row *past,
			     size_t past_count);
void search_destroy(struct search *search);

/* A second reading of a column replaces the first. */
void search_record(struct search *search, const struct reading *reading);

/* As mixture_advise(), but the next column is none once the search should stop. */
bool search_advise(const struct search *search, struct advice *advice);

#endif
