/* SPDX-License-Identifier: MIT */
/* Tells a program's phases apart by the sites of their transactions. phases.c explains how. */
#ifndef CORELEND_TM_PHASES_H
#define CORELEND_TM_PHASES_H

#include "lib/tm/thread.h"

/* The number of the phase that the program is in. */
uint32_t tm_phase(void);

/* The rest are for a thread that is about to begin a transaction. */

/* It has come to a bucket of sites that is not among its known ones. */
void tm_phase_meet_site(struct tm_thread *self, unsigned int bucket, uint64_t now_ns);

/* To be called often. Returns true if it has changed tm_phase(). */
bool tm_phase_check(struct tm_thread *self, uint64_t now_ns);

#endif
