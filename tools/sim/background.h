/* SPDX-License-Identifier: MIT */
/* Other work, which takes a processor in bursts. Times are in any one unit. */
#ifndef CORELEND_SIM_BACKGROUND_H
#define CORELEND_SIM_BACKGROUND_H

#include "tools/eval/support.h"

/* The present or next burst lasts from @start until before @end. The others are mean lengths. */
struct background {
	uint64_t start, end;
	double busy, idle;
	struct random random;
};

/* Bursts last @burst on average, and take @load of the time, which is below 1. */
struct background background_start(double load, double burst, struct random random);

/* Moves on to the first burst that has not ended by @now. */
void background_advance(struct background *background, uint64_t now);

#endif
