/* SPDX-License-Identifier: MIT */
/* Starts a search from the rows of earlier runs, and saves its own. */
#ifndef CORELEND_COMMON_LEARN_RECOMMEND_WARM_START_H
#define CORELEND_COMMON_LEARN_RECOMMEND_WARM_START_H

#include "common/learn/recommend/tuner.h"

/* Sets tuner.remembered, if the program has run on as many CPUs before. */
bool warm_start_find_best(struct tuner *tuner, const struct search_bounds *bounds);

/*
 * Creates tuner.search once the baseline is measured, with the user's rows among the prior's. If
 * that baseline is one that the program has shown before, sets tuner.column to what was best for it
 * and returns the gain that it had; otherwise returns 0.
 */
double warm_start_search(struct tuner *tuner);

/* Remembers the search's readings. */
void warm_start_save(const struct tuner *tuner, enum origin origin);

#endif
