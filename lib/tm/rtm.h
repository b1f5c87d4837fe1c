/* SPDX-License-Identifier: MIT */
/* The seam to Intel's Restricted Transactional Memory. Tests link a scripted one instead. */
#ifndef CORELEND_TM_RTM_H
#define CORELEND_TM_RTM_H

#include <stdbool.h>
#include <stdint.h>

#define TM_RTM_STARTED UINT32_MAX

/* The bits of an abort status, as XBEGIN gives them. A fault or a system call sets none. */
#define TM_RTM_EXPLICIT 0x1
#define TM_RTM_RETRY 0x2
#define TM_RTM_CONFLICT 0x4
#define TM_RTM_CAPACITY 0x8

bool tm_rtm_usable(void);

/*
 * Starts a hardware transaction that has read *lock and found it 0. An abort, then or later,
 * returns from this call with its status: TM_RTM_EXPLICIT if the lock was held.
 */
uint32_t tm_rtm_begin(const uint32_t *lock);
void tm_rtm_commit(void);

#endif
