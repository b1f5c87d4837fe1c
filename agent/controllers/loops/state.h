/* SPDX-License-Identifier: MIT */
/* What the loops controller keeps for one client. */
#ifndef CORELEND_AGENT_CONTROLLERS_LOOPS_STATE_H
#define CORELEND_AGENT_CONTROLLERS_LOOPS_STATE_H

#include "agent/controllers/loops/calls.h"
#include "agent/controllers/loops/findings.h"
#include "agent/controllers/loops/passes.h"
#include "agent/controllers/loops/usage.h"
#include "agent/loan.h"

/**
 * struct loops_state - set up when a client is first seen computing
 * @client: whose
 * @runner: NULL while it has none
 * @active: it is computing, and nothing rules out running its loops ahead
 * @useful_ns: when its runner last had a loan
 * @resume_ns: no runner is started before this time; UINT64_MAX for never
 * @exits: how many runners have exited by themselves, or could not be started
 * @start_error: the errno for which the last could not, or 0
 * @exit_status: the wait status of the last that exited by itself
 * @limits: those that it shares with its workers
 * @policy: what is learnt about its loops, in the store
 * @usage: see there
 * @earlier: what the runners before @runner have found
 * @passes: and their passes, if those are being recorded
 * @calls: see there
 */
struct loops_state {
	const struct client_view *client;
	struct runner *runner;
	bool active;
	uint64_t useful_ns, resume_ns;
	unsigned int exits;
	int start_error, exit_status;
	struct loan_limits limits;
	struct store_entry policy;
	struct usage usage;
	struct findings earlier;
	struct kept_passes passes;
	struct call_trial calls;
};

/* Transactions, progress and, as a rule, calls are for the other controllers to speed up. */
static inline bool is_for_others(const struct loops_state *loops)
{
	const struct corelend_counts *totals = &loops->client->totals;

	return totals->commits || totals->progress || (totals->calls && !loops->calls.uses_loops);
}

#endif
