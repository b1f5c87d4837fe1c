/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_TM_HTM_H
#define CORELEND_TM_HTM_H

#include "lib/tm/thread.h"

/* Returns TM_RTM_STARTED inside a hardware transaction, or the last abort's status on giving up. */
uint32_t tm_htm_attempt(struct tm_thread *self);

#endif
