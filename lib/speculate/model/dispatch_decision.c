// SPDX-License-Identifier: MIT
#include "lib/speculate/model/dispatch_decision.h"

#include "lib/speculate/model/policy.h"
#include "lib/speculate/model/predictor.h"

/* Observing a call costs under 1% of this. Longer ones never make the runtime dormant. */
#define CHEAP_TO_OBSERVE_NS (200 * MICROSECOND)

/* The confidence from which a sequence counts as known. */
#define UNDERSTOOD (SHARE_ONE * 3 / 4)

bool should_dispatch(struct loss_budget *loss_budget, struct job_sizing *job_sizing,
		     struct corelend_channel *channel, const struct dispatch_state *dispatch_state)
{
	bool understood = job_sizing->guessing && dispatch_state->confidence >= UNDERSTOOD;

	/* Guesses that failed while the sequence was unknown say nothing of it now. */
	if (understood) {
		job_sizing_note_understood(job_sizing);
		loss_budget_forgive(loss_budget);
	}
	if (!loss_budget_allows(loss_budget, dispatch_state->call_ns, dispatch_state->now_ns))
		return false;
	/* An option that has filled the queues is not judged before anything can have come of it. */
	if (understood ||
	    (!dispatch_state->awaits_results &&
	     loss_budget_is_due(loss_budget, dispatch_state->calls, dispatch_state->now_ns)))
		loss_budget_decide(loss_budget, channel,
				   policy_state(dispatch_state->workers, dispatch_state->call_ns,
						dispatch_state->confidence),
				   dispatch_state->calls, dispatch_state->now_ns);
	return loss_budget->option.option == CORELEND_OPTION_DISPATCH &&
	       dispatch_state->observed >= loss_budget->rest_until;
}

/* A sequence that is not yet understood, such as a list's first walk, must be seen unbroken. */
bool should_observe(struct loss_budget *loss_budget, const struct dispatch_state *dispatch_state)
{
	return dispatch_state->call_ns >= CHEAP_TO_OBSERVE_NS ||
	       ((dispatch_state->confidence < UNDERSTOOD ||
		 dispatch_state->observed < loss_budget->rest_until) &&
		loss_budget_allows(loss_budget, 0, dispatch_state->now_ns));
}
