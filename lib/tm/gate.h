/* SPDX-License-Identifier: MIT */
/* Admits threads to transactions. gate.c explains seats and permits. */
#ifndef CORELEND_TM_GATE_H
#define CORELEND_TM_GATE_H

#include "lib/tm/epoch.h"

/* Opens the thread's epoch, and returns its permit. With none, tm_gate_ask() must follow. */
static inline enum tm_permit tm_gate_try(struct tm_thread *self)
{
	tm_epoch_open(&self->presence);
	/* The configuration was written before the permit; pairs with the gate's lock. */
	return load_acquire(&self->presence.permit);
}

/* Waits for a permit. The epoch is open before and after, but not meanwhile. */
enum tm_permit tm_gate_ask(struct tm_thread *self);

/* Opens the epoch with every other thread stopped, until tm_gate_reopen(). */
void tm_gate_enter_serial(struct tm_thread *self);
void tm_gate_reopen(void);

/* Waits until the attempts that are running have ended. The caller is in none. */
void tm_gate_quiesce(void);

/* The rest are called outside transactions. */

/* Brings in the agent's current decision, and returns the sequence that it was read at. */
uint32_t tm_gate_refresh(void);

/* To be called often. It seldom does anything: notices an expired decision and idle threads. */
void tm_gate_maintain(uint64_t now_ns);

/* The thread is waiting for another, which may need its seat or its core. */
void tm_gate_give_way(struct tm_thread *self);

void tm_gate_depart(struct tm_thread *self);

/* Stops all transactions, as far as it can in bounded time. If true, tm_gate_reopen() is due. */
bool tm_gate_stop_for_fork(void);

/* Forgets all threads but @self, which may be NULL, in the child of a fork. */
void tm_gate_reset(struct tm_thread *self);

#endif
