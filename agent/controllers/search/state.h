/* SPDX-License-Identifier: MIT */
/* What the search controller keeps for one client. */
#ifndef CORELEND_AGENT_CONTROLLERS_SEARCH_STATE_H
#define CORELEND_AGENT_CONTROLLERS_SEARCH_STATE_H

#include "agent/controller.h"
#include "common/learn/recommend/tuner.h"

/**
 * struct search_state - one client's
 * @client: whose
 * @link: in the search queue, oldest first
 * @searching: as the queue last saw
 * @began_ns: when its last search began
 * @backends: those of the client's that this machine can be trusted to run
 * @rows: its measurements in the store
 * @rows_shape: for which those were last asked
 * @searched_share: its share during its last search, if that was less than it could use
 * @weighed_trials: how many of the tuner's trials are in @measured
 * @weighed_workloads: the tuner's count of workloads when the last was added
 * @measured: its speed by number of CPUs
 * @tuner: last, since most clients never touch its end
 */
struct search_state {
	const struct client_view *client;
	TAILQ_ENTRY(search_state) link;
	bool searching;
	uint64_t began_ns;
	uint32_t backends;
	struct store_entry rows;
	struct search_bounds rows_shape;
	unsigned int searched_share;
	size_t weighed_trials;
	unsigned int weighed_workloads;
	struct gain_curve measured;
	struct tuner tuner;
};

#endif
