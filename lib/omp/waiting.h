/* SPDX-License-Identifier: MIT */
/* Whether libgomp's threads spin or sleep while they wait. No result depends on it. */
#ifndef CORELEND_OMP_WAITING_H
#define CORELEND_OMP_WAITING_H

#include <stdbool.h>
#include <stdint.h>

/* Returns the CORELEND_TEAMS_WAIT_* flag that says why waiting cannot be changed, or 0. */
uint32_t waiting_prepare(void);

/* Has threads sleep from their next wait on, or wait as libgomp chose. Returns whether they sleep. */
bool waiting_set(bool sleep);

#endif
