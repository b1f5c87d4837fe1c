/* SPDX-License-Identifier: MIT */
/* Programs that compete for CPUs search one at a time, or each would measure the others' trials. */
#ifndef CORELEND_AGENT_CONTROLLERS_SEARCH_SEARCH_QUEUE_H
#define CORELEND_AGENT_CONTROLLERS_SEARCH_SEARCH_QUEUE_H

#include "agent/controllers/search/state.h"

void search_queue_add(struct search_state *search);
void search_queue_remove(struct search_state *search);

/* At the start of a round, chooses which of the waiting programs may search next. */
void search_queue_begin_round(uint64_t now_ns);

/* Around each step of a tuner. The first sets tuner.held if it must wait. */
void search_queue_before_step(struct search_state *search);
void search_queue_after_step(struct search_state *search, uint64_t now_ns);

#endif
