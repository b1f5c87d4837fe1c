/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_TM_FORK_H
#define CORELEND_TM_FORK_H

#include <stdbool.h>

/*
 * A transaction that outlasts this may be waiting for the child, so the fork goes ahead. A fork
 * that outlasts it may be waiting for a transaction, so that goes ahead.
 */
#define TM_FORK_PATIENCE_NS 1000000000

/* The thread is between the runtime's fork handlers, where only other handlers run. */
extern __thread bool tm_forking;

/* Before a transaction: one in a child's fork handler may be ahead of the runtime's own. */
void tm_fork_catch_up(void);

#endif
