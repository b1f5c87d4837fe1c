/* SPDX-License-Identifier: MIT */
/* One search over a program's configurations: the matrix, and the readings so far. */
#ifndef CORELEND_AGENT_SEARCH_H
#define CORELEND_AGENT_SEARCH_H

#include "agent/recommend/mixture.h"
#include "agent/recommend/space.h"

struct search {
	struct mixture mixture;
	struct corelend_knobs *columns;
	bool *excluded;
	struct reading readings[MIXTURE_MAX_READINGS];
	size_t reading_count;
	double cells[];
};

/* Returns NULL when out of memory. */
struct search *search_create(const struct shape *shape, const struct corelend_settings *settings);
void search_destroy(struct search *search);

/* A second reading of a column replaces the first. */
void search_record(struct search *search, const struct reading *reading);

/* As mixture_advise(), but the next column is none once the search should stop. */
bool search_advise(const struct search *search, struct advice *advice);

#endif
