// SPDX-License-Identifier: MIT
#include "lib/tm/epoch.h"

/*
 * An attempt that outlasts the spinning has mostly been preempted. Yielding lets it run without
 * the wake-up that would preempt the next one.
 */
#define YIELDS 16

void tm_epoch_wake(struct tm_presence *presence)
{
	store_relaxed(&presence->watched, false);
	tm_wake(&presence->epoch);
}

void tm_epoch_await(struct tm_presence *presence, uint64_t deadline_ns)
{
	/* Both loads pair with tm_epoch_close(). */
	uint32_t epoch = load_acquire(&presence->epoch);

	if (!(epoch & 1))
		return;
	for (uint64_t round = 0; load_acquire(&presence->epoch) == epoch; round++) {
		if (round < TM_SPINS) {
			tm_pause();
		} else if (round < TM_SPINS + YIELDS) {
			tm_yield();
		} else if (tm_now_ns() < deadline_ns) {
			store_relaxed(&presence->watched, true);
			tm_sleep(&presence->epoch, epoch, TM_NAP_NS);
		} else {
			return;
		}
	}
}
