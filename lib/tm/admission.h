/* SPDX-License-Identifier: MIT */
/* Admits threads to transactions. admission.c explains slots and the fast-path flag. */
#ifndef CORELEND_TM_ADMISSION_H
#define CORELEND_TM_ADMISSION_H

#include "lib/tm/epoch.h"

/* Opens the thread's epoch and returns its flag. If that is clear, call tm_admission_ask(). */
static inline enum tm_fast_path tm_admission_try(struct tm_thread *self)
{
	tm_epoch_open(&self->presence);
	/* The configuration was written before the flag; pairs with the admission lock. */
	return load_acquire(&self->presence.fast_path);
}

/* Waits for a slot, and sets the flag. The epoch is open before and after, but not meanwhile. */
enum tm_fast_path tm_admission_ask(struct tm_thread *self);

/* Opens the epoch with every other thread stopped, until tm_admission_reopen(). */
void tm_admission_enter_serial(struct tm_thread *self);
void tm_admission_reopen(void);

/*
 * After an attempt: waits for those that are running and may precede it. One that follows it may
 * be waiting for the caller, and is not waited for.
 */
void tm_admission_quiesce(const struct tm_thread *self);

/* The rest are called outside transactions. */

/* Brings in the agent's current decision, and returns the sequence that it was read at. */
uint32_t tm_admission_refresh(void);

/* To be called often, before a transaction. Now and then it notices expiry and idle threads. */
void tm_admission_maintain(uint64_t now_ns);

/* For @polls samples the thread has waited for another, which may need its slot or its core. */
void tm_admission_give_way(struct tm_thread *self, uint32_t polls);

/* Never waits, since a transaction may be waiting for the caller. A slot left behind is idle. */
void tm_admission_depart(struct tm_thread *self);

/* Stops other threads' transactions for a bounded time. Returns false if it could not. */
bool tm_admission_block_for_fork(void);
void tm_admission_unblock_after_fork(void);

/* Forgets all threads but @self, which may be NULL, in the child of a fork. */
void tm_admission_reset(struct tm_thread *self);

#endif
