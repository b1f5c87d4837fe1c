/* SPDX-License-Identifier: MIT */
/* Keeps the channel's record of each function: see <corelend/functions.h>. */
#ifndef CORELEND_SPECULATE_PARENT_FUNCTION_STATS_H
#define CORELEND_SPECULATE_PARENT_FUNCTION_STATS_H

#include <corelend/functions.h>

#include "lib/base/arch_x86_64.h"

/* The functions that have a record, in the same order. All zeroes at first. */
struct function_stats {
	uintptr_t functions[CORELEND_FUNCTIONS];
	struct corelend_function overflow;
};

/* Returns the function's record, or one that nobody reads if there is no room. */
struct corelend_function *function_stats_find(struct function_stats *stats, uintptr_t function);

void function_stats_conflict(struct corelend_function *record, uintptr_t address, bool written);

/* Any thread may call this. */
void function_stats_obstacle(enum corelend_obstacle obstacle);
void function_stats_lift_obstacle(enum corelend_obstacle obstacle);

#endif
