/* SPDX-License-Identifier: MIT */
/*
 * An asymmetric fence: a hot path orders a store and a load only for the compiler, and the rare
 * thread that depends on the order makes every other thread execute a full fence.
 */
#ifndef CORELEND_TM_FENCE_H
#define CORELEND_TM_FENCE_H

#include <stdbool.h>

/* Takes milliseconds once a process has several threads, so it is called at load and fork. */
void tm_fence_register(void);

/* While this is false, hot paths must use a full fence of their own. */
bool tm_fence_available(void);
void tm_fence_all_threads(void);

#endif
