/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_TM_HTM_H
#define CORELEND_TM_HTM_H

#include "lib/tm/thread.h"

/* Returns true inside a hardware transaction, or false once the budget is spent. */
bool tm_htm_attempt(struct tm_thread *self);

#endif
