/* SPDX-License-Identifier: MIT */
/* Whether the caller's resource limits and cgroups leave room for corelend beside a program. */
#ifndef CORELEND_COMMAND_RUN_HEADROOM_H
#define CORELEND_COMMAND_RUN_HEADROOM_H

#include <stdint.h>

/* Returns why a run cannot be tuned here even by an agent that runs already, or NULL. */
const char *headroom_for_run(void);

/* Returns why no local agent can be started here, or NULL. */
const char *headroom_for_agent(void);

/* A hash of the limits that an agent started here could not shed, or 0 if there are none. */
uint32_t headroom_limits_hash(void);

#endif
