// SPDX-License-Identifier: MIT
#include "lib/tm/epoch.h"

/*
 * An attempt that outlasts the spinning has mostly been preempted. Yielding lets it run without
 * the wake-up that would preempt the next one.
 */
#define YIELDS 16

uint64_t tm_switches cache_aligned;

void tm_epoch_wake(struct tm_presence *presence)
{
	store_relaxed(&presence->watched, false);
	tm_wake(&presence->epoch);
}

void tm_epoch_await(struct tm_thread *thread, uint64_t time, uint64_t deadline_ns)
{
	struct tm_presence *presence = &thread->presence;
	/* Both loads pair with tm_epoch_close(). */
	uint32_t epoch = load_acquire(&presence->epoch);

	if (!(epoch & 1))
		return;
	for (uint64_t round = 0; load_acquire(&presence->epoch) == epoch; round++) {
		if (round < TM_SPINS) {
			tm_pause();
			continue;
		}
		/* Only now, as it takes a busy cache line from its owner. Pairs with its store. */
		if (time != TM_NEVER && load_acquire(&thread->snapshot) >= time)
			return;
		/* After a switch @time may be of another clock, and nothing is left to wait for. */
		if (time != TM_NEVER && load_acquire(&tm_switches) != tm_self->switches)
			return;
		if (round < TM_SPINS + YIELDS && tm_unrestricted) {
			tm_yield();
		} else if (tm_now_ns() < deadline_ns) {
			store_relaxed(&presence->watched, true);
			tm_sleep(&presence->epoch, epoch, TM_NAP_NS);
		} else {
			return;
		}
	}
}
