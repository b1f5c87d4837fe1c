/* SPDX-License-Identifier: MIT */
/* Looks up each phase's configuration, and logs what the program did in it: see phases.h in uapi. */
#ifndef CORELEND_TM_PERIODS_H
#define CORELEND_TM_PERIODS_H

#include "lib/tm/system.h"

/* Sets a CORELEND_PERIOD_* flag of the running period. */
void tm_period_flag(uint32_t flag);

/* Whether tm_period_update() has anything to do. */
bool tm_period_is_over(uint64_t now_ns);

/*
 * Under the admission lock. Replaces the decision's @knobs with the present phase's, and ends the
 * period if it is over, or if the phase or the knobs have changed.
 */
void tm_period_update(struct corelend_knobs *knobs);

/* In the child of a fork. */
void tm_periods_reset(void);

#endif
