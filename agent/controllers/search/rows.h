/* SPDX-License-Identifier: MIT */
/* Loads the stored measurements that a search starts from, and saves its own. */
#ifndef CORELEND_AGENT_CONTROLLERS_SEARCH_ROWS_H
#define CORELEND_AGENT_CONTROLLERS_SEARCH_ROWS_H

#include "agent/controllers/search/state.h"

/* For a tuner whose context is its struct search_state. It gets what rows_prepare() has loaded. */
extern const struct tuner_store rows_memory;

/* For one that is to have no rows, and to leave none. */
extern const struct tuner_store rows_none;

void rows_init(struct search_state *search);

/* Loads the rows for a search at @bounds. True once they are here, or not worth waiting for. */
bool rows_prepare(struct search_state *search, const struct search_bounds *bounds, uint64_t now_ns);

#endif
