/* SPDX-License-Identifier: MIT */
/* A tuner for each of a client's phases. Where no phases are followed, the latest one tunes all. */
#ifndef CORELEND_AGENT_CONTROLLERS_SEARCH_PHASES_H
#define CORELEND_AGENT_CONTROLLERS_SEARCH_PHASES_H

#include "agent/controllers/search/state.h"

#define for_each_phase(phase, search)                                     \
	for (__typeof__ (&(search)->phases[0])(phase) = (search)->phases; \
	     (phase) < (search)->phases + (search)->phase_count; (phase)++)

struct search_bounds phases_bounds(const struct search_state *search);

void phases_start(struct search_state *search);
void phases_stop(struct search_state *search);

/* Learns from the runtime's log, or where that will not do, from the agent's own @interval. */
void phases_observe(struct search_state *search, const struct interval *interval, uint64_t now_ns);

/* Reads what the runtime logged after the last round. */
void phases_finish(struct search_state *search);

/* Tells the runtime what to run in each phase. */
void phases_publish(const struct search_state *search);

/* Whether a trial is running, or will be as soon as a recent phase returns. */
bool phases_are_trying(const struct search_state *search);

void phases_interrupt(struct search_state *search);

/* Of the phases that have a choice, the one that has run longest; otherwise the latest. */
const struct phase *phases_longest(const struct search_state *search);

/* The speed of the whole run so far over the untuned program's, or 0 if that is not known well. */
double phases_gain(const struct search_state *search);

#endif
