/* SPDX-License-Identifier: MIT */
/* The time that speculation saves and costs: the policy's reward, and a bound on any loss. */
#ifndef CORELEND_SPECULATE_ACCOUNT_H
#define CORELEND_SPECULATE_ACCOUNT_H

#include <corelend/channel.h>

#include "lib/speculate/machine.h"

/**
 * struct account - see above
 * @credit_ns: how much more the runtime may lose
 * @credited_ns: when the allowance was last added to that
 * @overdrawn: the credit ran out, and has yet to recover
 * @lessons: how many failures were put down to learning the program's habits
 * @excused: the cost of the present call is one of start-up, and not the option's
 * @exempt_ns: so much of it is not charged at all
 * @rest_until: the call before which nothing is dispatched
 * @option: the one in progress, if @chosen_ns is not 0
 * @chosen_ns: when it began
 * @chosen_at: and the program's count of calls then
 * @starting: it has had a call that was @excused, so a loss says nothing of later options
 * @cushion_ns: what recent options have saved
 * @losses: how many in a row have dispatched, and cost more than that
 * @random: for exploration
 */
struct account {
	int64_t credit_ns;
	uint64_t credited_ns;
	bool overdrawn;
	uint32_t lessons;
	bool excused;
	uint64_t exempt_ns;
	uint64_t rest_until;
	struct corelend_experience option;
	uint64_t chosen_ns;
	uint64_t chosen_at;
	bool starting;
	int64_t cushion_ns;
	uint32_t losses;
	uint64_t random;
};

void account_open(struct account *account, uint64_t now_ns);

/* Enters what one call has saved, or cost if that is negative. */
void account_enter(struct account *account, int64_t saved_ns);

/* Whether there is credit left for trying calls of @call_ns. */
bool account_is_solvent(struct account *account, uint64_t call_ns, uint64_t now_ns);

/* Ends any rest, and forgets the losses so far, that of the option in progress included. */
void account_forgive(struct account *account);

/* Whether the option in progress has lasted long enough to be judged, or there is none. */
bool account_is_due(const struct account *account, uint64_t calls, uint64_t now_ns);

/* Logs the option in progress, and takes the one that @channel's policy gives for @state. */
void account_decide(struct account *account, struct corelend_channel *channel, uint16_t state,
		    uint64_t calls, uint64_t now_ns);

#endif
