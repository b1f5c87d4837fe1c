/* SPDX-License-Identifier: MIT */
/* What the search controller keeps for one client. */
#ifndef CORELEND_AGENT_CONTROLLERS_SEARCH_STATE_H
#define CORELEND_AGENT_CONTROLLERS_SEARCH_STATE_H

#include "agent/controller.h"
#include "agent/controllers/search/periods.h"
#include "common/learn/recommend/rivals.h"
#include "common/learn/recommend/saving.h"

/**
 * struct phase - what is known of one of a client's phases
 * @seen_ns: the last round in which it had run
 * @run_ns: how long it has run in all
 * @dependent_ns: for how much of that its threads were seen to depend on each other
 * @weighed_trials: how many of the tuner's trials are in @measured
 * @weighed_workloads: the tuner's count of workloads when the last was added
 * @measured: its speed by number of CPUs
 * @saving: what tuning it has saved
 * @rivals: those of its choice
 * @tuner: last, since most clients never touch its end
 */
struct phase {
	uint64_t seen_ns, run_ns, dependent_ns;
	size_t weighed_trials;
	unsigned int weighed_workloads;
	struct gain_curve measured;
	struct saving_meter saving;
	struct rivals rivals;
	struct tuner tuner;
};

/**
 * struct search_state - one client's
 * @client: whose
 * @section: its struct corelend_phases, if its memory is not NULL
 * @link: in the search queue, oldest first
 * @searching: as the queue last saw
 * @held: the queue lets no search begin
 * @began_ns: when its last search began
 * @now_ns: the time of its last round
 * @backends: those of the client's that this machine can be trusted to run
 * @rows: its measurements in the store
 * @rows_shape: for which those were last asked
 * @searched_share: its share during its last search, if that was less than it could use
 * @following: its phases are told apart, and measured by the runtime's log
 * @reader: of that log
 * @unmeasured_ns: how long it has run with no telling what tuning did to it
 * @numbered: the phase for each of the runtime's numbers, or NULL
 * @steady_periods: how many a number without a phase has had
 * @numbered_count: how many phases have a number, which only the first can be without
 * @latest: the phase that ran last, whose tuner's knobs are the decision
 * @phase_count: at least 1
 * @phases: last, since most clients touch only the first
 */
struct search_state {
	const struct client_view *client;
	struct section section;
	TAILQ_ENTRY(search_state) link;
	bool searching, held;
	uint64_t began_ns, now_ns;
	uint32_t backends;
	struct store_entry rows;
	struct search_bounds rows_shape;
	unsigned int searched_share;
	bool following;
	struct period_reader reader;
	uint64_t unmeasured_ns;
	struct phase *numbered[CORELEND_PHASES];
	uint8_t steady_periods[CORELEND_PHASES];
	unsigned int numbered_count;
	struct phase *latest;
	unsigned int phase_count;
	struct phase phases[CORELEND_PHASES];
};

#endif
