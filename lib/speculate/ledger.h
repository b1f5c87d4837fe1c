/* SPDX-License-Identifier: MIT */
/* Keeps the channel's record of each function: see <corelend/functions.h>. */
#ifndef CORELEND_SPECULATE_LEDGER_H
#define CORELEND_SPECULATE_LEDGER_H

#include <corelend/functions.h>

#include "lib/speculate/machine.h"

/* The functions that have a record, in the same order. All zeroes at first. */
struct ledger {
	uintptr_t functions[CORELEND_FUNCTIONS];
	struct corelend_function overflow;
};

/* Returns the function's record, or one that nobody reads if there is no room. */
struct corelend_function *ledger_find(struct ledger *ledger, uintptr_t function);

void ledger_conflict(struct corelend_function *record, uintptr_t address, bool written);

/* Any thread may call this. */
void ledger_obstacle(enum corelend_obstacle obstacle);
void ledger_lift_obstacle(enum corelend_obstacle obstacle);

#endif
