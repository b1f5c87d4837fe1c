// SPDX-License-Identifier: MIT
#include "lib/speculate/choice.h"

#include "lib/speculate/policy.h"
#include "lib/speculate/predictor.h"

/* Observing a call costs under 1% of this. Longer ones never make the runtime dormant. */
#define CHEAP_TO_OBSERVE_NS (200 * MICROSECOND)

/* The confidence from which a sequence counts as known. */
#define UNDERSTOOD (SHARE_ONE * 3 / 4)

bool choice_dispatches(struct account *account, struct pace *pace, struct corelend_channel *channel,
		       const struct situation *situation)
{
	bool understood = pace->guessing && situation->confidence >= UNDERSTOOD;

	/* Guesses that failed while the sequence was unknown say nothing of it now. */
	if (understood) {
		pace_note_understood(pace);
		account_forgive(account);
	}
	if (!account_is_solvent(account, situation->call_ns, situation->now_ns))
		return false;
	/* An option that has filled the queues is not judged before anything can have come of it. */
	if (understood || (!situation->awaits_results &&
			   account_is_due(account, situation->calls, situation->now_ns)))
		account_decide(account, channel,
			       policy_state(situation->workers, situation->call_ns,
					    situation->confidence),
			       situation->calls, situation->now_ns);
	return account->option.option == CORELEND_OPTION_DISPATCH &&
	       situation->observed >= account->rest_until;
}

/* A sequence that is not yet understood, such as a list's first walk, must be seen unbroken. */
bool choice_observes(struct account *account, const struct situation *situation)
{
	return situation->call_ns >= CHEAP_TO_OBSERVE_NS ||
	       ((situation->confidence < UNDERSTOOD || situation->observed < account->rest_until) &&
		account_is_solvent(account, 0, situation->now_ns));
}
