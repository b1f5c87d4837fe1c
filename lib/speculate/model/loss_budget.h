/* SPDX-License-Identifier: MIT */
/* The time that speculation saves and costs: the policy's reward, and a bound on any loss. */
#ifndef CORELEND_SPECULATE_MODEL_LOSS_BUDGET_H
#define CORELEND_SPECULATE_MODEL_LOSS_BUDGET_H

#include "lib/base/arch_x86_64.h"
#include "lib/speculate/model/policy.h"

/**
 * struct loss_budget - see above
 * @credit_ns: how much more the runtime may lose
 * @credited_ns: when the allowance was last added to that
 * @overdrawn: the credit ran out, and has yet to recover
 * @exempt_ns: so much of the cost of the present call is not charged
 * @paused_until: the call before which nothing is dispatched
 * @option: the one in progress, if @chosen_ns is not 0
 * @chosen_ns: when it began
 * @chosen_at: and the program's count of calls then
 * @record: of those before it
 * @random: for exploration
 */
struct loss_budget {
	int64_t credit_ns;
	uint64_t credited_ns;
	bool overdrawn;
	uint64_t exempt_ns;
	uint64_t paused_until;
	struct corelend_experience option;
	uint64_t chosen_ns;
	uint64_t chosen_at;
	struct policy_record record;
	uint64_t random;
};

void loss_budget_open(struct loss_budget *budget, uint64_t now_ns);

/* Enters a call that cost the runtime @spent_ns, and spared the program @spared_ns. */
void loss_budget_enter(struct loss_budget *budget, uint64_t spared_ns, uint64_t spent_ns);

/* Whether there is credit left for trying calls of @call_ns. */
bool loss_budget_allows(struct loss_budget *budget, uint64_t call_ns, uint64_t now_ns);

/* Ends any pause, and counts the losses so far as one. */
void loss_budget_reset_losses(struct loss_budget *budget);

/* Whether the option in progress has lasted long enough to be judged, or there is none. */
bool loss_budget_is_due(const struct loss_budget *budget, uint64_t calls, uint64_t now_ns);

/* Ends the option in progress, and takes the one that @channel's policy gives for @state. */
void loss_budget_decide(struct loss_budget *budget, struct corelend_channel *channel,
			uint16_t state, uint64_t calls, uint64_t now_ns);

#endif
