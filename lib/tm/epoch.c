// SPDX-License-Identifier: MIT
#include "lib/tm/epoch.h"

/*
 * An attempt that outlasts the spinning has mostly been preempted. Yielding lets it run without
 * the wake-up that would preempt the next one.
 */
#define YIELDS 16

/*
 * When a waiter first asks the attempt to validate, and how often after that. Asking takes a busy
 * cache line from it, and a short one ends before it could answer.
 */
#define FIRST_ASKING_SPIN 8
#define ASKING_SPINS 128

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
		/* Pairs with tm_set_snapshot(). */
		if (time != TM_NEVER && load_acquire(&presence->snapshot) >= time)
			return;
		if (time != TM_NEVER && tm_self->may_ask &&
		    (round % ASKING_SPINS == FIRST_ASKING_SPIN || round >= TM_SPINS))
			store_relaxed(&thread->version_limit, 0);
		if (round < TM_SPINS) {
			tm_pause();
			continue;
		}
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
