// SPDX-License-Identifier: MIT
/*
 * A lock that running threads may take out of turn, which is what makes a lock fast, but only
 * for so long. Those that fail queue by ticket. The head of the queue competes with the running
 * threads, and reserves the lock once its patience is gone.
 */
#include "lib/tm/mutex.h"

/* How long the head may be overtaken: many times the cost of the wake-ups that a reserve causes. */
#define PATIENCE_NS 200000

/* In pauses. Each look at the lock takes its cache line from the owner, who needs it to unlock. */
#define LONGEST_BACKOFF 8

static bool take(struct tm_mutex *mutex)
{
	return !load_relaxed(&mutex->held) && compare_and_swap(&mutex->held, 0, 1);
}

static bool spin_for(struct tm_mutex *mutex, bool is_head)
{
	for (int spin = 0, pauses = 1; spin < TM_SPINS;
	     pauses += pauses < LONGEST_BACKOFF ? pauses : 0) {
		if ((is_head || !load_relaxed(&mutex->reserved)) && take(mutex))
			return true;
		for (int end = spin + pauses; spin < end; spin++)
			tm_pause();
	}
	return false;
}

static void become_head(struct tm_mutex *mutex, uint32_t ticket)
{
	uint32_t *futex = &mutex->futexes[ticket % TM_MUTEX_FUTEXES];

	for (;;) {
		/* The futex word before the head's ticket; pairs with promote(). */
		uint32_t rung = load_acquire(futex);

		if (load_acquire(&mutex->head_ticket) == ticket)
			return;
		tm_sleep(futex, rung, TM_LONG_SLEEP_NS);
	}
}

static void promote(struct tm_mutex *mutex, uint32_t ticket)
{
	uint32_t *futex = &mutex->futexes[ticket % TM_MUTEX_FUTEXES];

	store_release(&mutex->head_ticket, ticket);
	/* The new head before the look at the queue; pairs with the drawing of a ticket. */
	__atomic_fetch_add(futex, 1, __ATOMIC_SEQ_CST);
	if (load_acquire(&mutex->next_ticket) != ticket)
		tm_wake(futex);
}

static void sleep_as_head(struct tm_mutex *mutex, bool reserve)
{
	if (reserve)
		store_relaxed(&mutex->reserved, true);
	store_relaxed(&mutex->head_sleeps, true);
	tm_sleep(&mutex->held, 1, TM_NAP_NS);
}

bool tm_mutex_wait(struct tm_mutex *mutex)
{
	uint64_t head_since_ns;
	uint32_t ticket;

	if (spin_for(mutex, false))
		return false;
	ticket = __atomic_fetch_add(&mutex->next_ticket, 1, __ATOMIC_SEQ_CST);
	become_head(mutex, ticket);
	head_since_ns = tm_now_ns();
	while (!spin_for(mutex, true))
		sleep_as_head(mutex, tm_now_ns() - head_since_ns > PATIENCE_NS);
	store_relaxed(&mutex->reserved, false);
	promote(mutex, ticket + 1);
	return true;
}

/* A ticket cannot be handed back, so this competes as a second head. */
bool tm_mutex_lock_until(struct tm_mutex *mutex, uint64_t deadline_ns)
{
	bool taken = spin_for(mutex, true);

	while (!taken && tm_now_ns() < deadline_ns) {
		sleep_as_head(mutex, true);
		taken = spin_for(mutex, true);
	}
	store_relaxed(&mutex->reserved, false);
	return taken;
}
