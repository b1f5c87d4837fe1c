/* SPDX-License-Identifier: MIT */
/* Whether to dispatch: what the policy says, unless the loss budget or a pause forbids it. */
#ifndef CORELEND_SPECULATE_MODEL_DISPATCH_DECISION_H
#define CORELEND_SPECULATE_MODEL_DISPATCH_DECISION_H

#include "lib/speculate/model/job_sizing.h"
#include "lib/speculate/model/loss_budget.h"

/**
 * struct dispatch_state - what the decision goes by
 * @now_ns: the time
 * @calls: how many the program has made
 * @observed: how many of them the predictor has seen
 * @awaits_results: the first jobs after a pause have yet to come up
 * @workers: how many cores are lent
 * @call_ns: how long a call takes
 * @confidence: the predictor's
 */
struct dispatch_state {
	uint64_t now_ns;
	uint64_t calls;
	uint64_t observed;
	bool awaits_results;
	size_t workers;
	uint64_t call_ns;
	uint32_t confidence;
};

bool should_dispatch(struct loss_budget *budget, struct job_sizing *sizing,
		     struct corelend_channel *channel, const struct dispatch_state *state);

/* With no job under way: whether to go on observing calls, rather than back off. */
bool should_observe(struct loss_budget *budget, const struct dispatch_state *state);

#endif
