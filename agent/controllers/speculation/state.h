/* SPDX-License-Identifier: MIT */
/* What the speculation controller keeps for one client. */
#ifndef CORELEND_AGENT_CONTROLLERS_SPECULATION_STATE_H
#define CORELEND_AGENT_CONTROLLERS_SPECULATION_STATE_H

#include <corelend/speculation.h>

#include "agent/controller.h"
#include "agent/loan.h"
#include "common/learn/dispatch/learner.h"

/**
 * struct speculation_state - one client's
 * @client: whose
 * @section: a struct corelend_speculation
 * @called_ns: when it was last seen to make a call
 * @call_gap_ns: how long it had made none before that
 * @limits: those that it shares with its workers
 * @learner: NULL unless it has a loan, or recently had
 * @policy: the learner's table in the store
 * @lent_ns: when it last had a loan
 * @first_option: the first entry of its ring that no earlier learner has read
 * @options_learnt: by those earlier learners
 */
struct speculation_state {
	const struct client_view *client;
	const struct section *section;
	uint64_t called_ns, call_gap_ns;
	struct loan_limits limits;
	struct learner *learner;
	struct store_entry policy;
	uint64_t lent_ns, first_option, options_learnt;
};

#endif
