/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_TM_TRANSACTION_H
#define CORELEND_TM_TRANSACTION_H

#include "lib/tm/abi.h"
#include "lib/tm/thread.h"

/* The body of _ITM_beginTransaction(). Returns a set of enum itm_action. */
uint32_t tm_begin(uint32_t properties, const struct tm_registers *registers);

/* Returns from that call of _ITM_beginTransaction() once more. */
_Noreturn void tm_resume(uint32_t actions, const struct tm_registers *registers);

/* After a conflict: rolls the outermost transaction back and runs it again. */
_Noreturn void tm_restart(struct tm_thread *self);

/* Returns only once the transaction is TM_DIRECT, which may take a restart. */
void tm_require_direct(struct tm_thread *self);
void tm_become_irrevocable(struct tm_thread *self);

#endif
