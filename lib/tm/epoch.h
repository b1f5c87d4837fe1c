/* SPDX-License-Identifier: MIT */
/* Tells when another thread's attempt at a transaction is over. */
#ifndef CORELEND_TM_EPOCH_H
#define CORELEND_TM_EPOCH_H

#include "lib/tm/thread.h"

/* How often the configuration has changed. Every attempt had ended before each change. */
extern uint64_t tm_switches;

static inline void tm_epoch_open(struct tm_presence *presence)
{
	/*
	 * The odd epoch before every load that follows, the fast-path flag's among them. Pairs with
	 * the fence after that is cleared, and with the atomic operations of a writer's commit.
	 */
	if (likely(presence->unfenced)) {
		store_relaxed(&presence->epoch, presence->epoch + 1);
		__atomic_signal_fence(__ATOMIC_SEQ_CST);
	} else {
		__atomic_exchange_n(&presence->epoch, presence->epoch + 1, __ATOMIC_SEQ_CST);
	}
}

void tm_epoch_wake(struct tm_presence *presence);

static inline void tm_epoch_close(struct tm_presence *presence)
{
	/* The attempt's accesses before the even epoch; pairs with tm_epoch_await(). */
	store_release(&presence->epoch, presence->epoch + 1);
	if (unlikely(load_relaxed(&presence->watched)))
		tm_epoch_wake(presence);
}

/*
 * Waits for the end of the attempt that @thread is running now, if any, or for the deadline. Unless
 * @time is TM_NEVER, an attempt whose snapshot has reached it need not end.
 */
void tm_epoch_await(struct tm_thread *thread, uint64_t time, uint64_t deadline_ns);

#endif
