/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_TM_MUTEX_H
#define CORELEND_TM_MUTEX_H

#include "lib/tm/system.h"

/* Queued threads are spread over this many futexes, so that a wake-up seldom disturbs others. */
#define TM_MUTEX_FUTEXES 32

/**
 * struct tm_mutex - a lock that starves nobody; all zeroes is unlocked
 * @held: 1 while locked
 * @reserved: the head of the queue has waited too long, and nobody may overtake it
 * @head_sleeps: the head of the queue wants a wake-up
 * @next_ticket: the place in the queue that the next thread gets
 * @head_ticket: the place of the head
 * @futexes: futex n % TM_MUTEX_FUTEXES changes when ticket n becomes the head
 */
struct tm_mutex {
	uint32_t held;
	bool reserved;
	bool head_sleeps;
	uint32_t next_ticket;
	uint32_t head_ticket;
	uint32_t futexes[TM_MUTEX_FUTEXES];
} cache_aligned;

/* Takes the lock, and returns whether it had to queue for that. */
bool tm_mutex_wait(struct tm_mutex *mutex);

/* Returns false if the deadline passed first. */
bool tm_mutex_lock_until(struct tm_mutex *mutex, uint64_t deadline_ns);

static inline bool tm_mutex_try(struct tm_mutex *mutex)
{
	return !load_relaxed(&mutex->reserved) && compare_and_swap(&mutex->held, 0, 1);
}

static inline void tm_mutex_lock(struct tm_mutex *mutex)
{
	if (unlikely(!tm_mutex_try(mutex)))
		tm_mutex_wait(mutex);
}

static inline void tm_mutex_unlock(struct tm_mutex *mutex)
{
	/* The critical section before the release; pairs with the next owner's compare-and-swap. */
	store_release(&mutex->held, 0);
	if (unlikely(load_relaxed(&mutex->head_sleeps))) {
		store_relaxed(&mutex->head_sleeps, false);
		tm_wake(&mutex->held);
	}
}

#endif
