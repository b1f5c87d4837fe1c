// SPDX-License-Identifier: MIT
/*
 * Linked into a copy of the runtime with --wrap, so that baselines differ from the learner in
 * the choice alone. With BASELINE_THRESHOLD_US it dispatches calls that take at least that. With
 * BASELINE_UNGUARDED neither the loss budget nor the back-off overrules it.
 */
#include <stdlib.h>

#include "lib/speculate/model/job_sizing.h"
#include "lib/speculate/model/loss_budget.h"
#include "lib/speculate/model/policy.h"

#define WRAP(function) typeof(function) __real_##function, __wrap_##function

WRAP(loss_budget_allows);
WRAP(job_sizing_pause);
WRAP(policy_state);
WRAP(policy_choose);

static bool fixed, unguarded;
static uint64_t threshold_ns, length_ns;

__attribute__((constructor)) static void read_environment(void)
{
	const char *threshold = getenv("BASELINE_THRESHOLD_US");

	fixed = threshold;
	threshold_ns = threshold ? strtoull(threshold, NULL, 10) * MICROSECOND : 0;
	unguarded = getenv("BASELINE_UNGUARDED");
}

/* A question about no call is whether to go on observing, which is not the policy's to answer. */
bool __wrap_loss_budget_allows(struct loss_budget *budget, uint64_t call_ns, uint64_t now_ns)
{
	return __real_loss_budget_allows(budget, call_ns, now_ns) || (unguarded && call_ns);
}

uint32_t __wrap_job_sizing_pause(const struct job_sizing *sizing)
{
	return unguarded ? 0 : __real_job_sizing_pause(sizing);
}

uint16_t __wrap_policy_state(size_t free_workers, uint64_t call_ns, uint32_t confidence)
{
	length_ns = call_ns;
	return __real_policy_state(free_workers, call_ns, confidence);
}

enum corelend_option __wrap_policy_choose(const struct corelend_channel *channel, uint16_t state,
					  uint64_t *random)
{
	if (!fixed)
		return __real_policy_choose(channel, state, random);
	return length_ns >= threshold_ns ? CORELEND_OPTION_DISPATCH : CORELEND_OPTION_DECLINE;
}
