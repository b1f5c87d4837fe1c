// SPDX-License-Identifier: MIT
#include "lib/speculate/model/dispatch_decision.h"

#include "lib/speculate/model/policy.h"
#include "lib/speculate/model/predictor.h"

/* Observing a call costs under 1% of this. Longer ones never make the runtime back off. */
#define CHEAP_TO_OBSERVE_NS (200 * MICROSECOND)

/* The confidence from which a sequence counts as known. */
#define UNDERSTOOD (SHARE_ONE * 3 / 4)

bool should_dispatch(struct loss_budget *budget, struct job_sizing *sizing,
		     struct corelend_channel *channel, const struct dispatch_state *state)
{
	bool understood = sizing->guessing && state->confidence >= UNDERSTOOD;

	/* Guesses that failed while the sequence was unknown say nothing of it now. */
	if (understood) {
		job_sizing_note_understood(sizing);
		loss_budget_reset_losses(budget);
	}
	if (!loss_budget_allows(budget, state->call_ns, state->now_ns))
		return false;
	/* An option that has filled the queues is not judged before its first results. */
	if (understood ||
	    (!state->awaits_results && loss_budget_is_due(budget, state->calls, state->now_ns)))
		loss_budget_decide(budget, channel,
				   policy_state(state->workers, state->call_ns, state->confidence),
				   state->calls, state->now_ns);
	return budget->option.option == CORELEND_OPTION_DISPATCH &&
	       state->observed >= budget->paused_until;
}

/* A sequence that is not yet understood, such as a list's first walk, must be seen unbroken. */
bool should_observe(struct loss_budget *budget, const struct dispatch_state *state)
{
	return state->call_ns >= CHEAP_TO_OBSERVE_NS ||
	       ((state->confidence < UNDERSTOOD || state->observed < budget->paused_until) &&
		loss_budget_allows(budget, 0, state->now_ns));
}
