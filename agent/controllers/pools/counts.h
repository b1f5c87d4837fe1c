/* SPDX-License-Identifier: MIT */
/* Copies and adds up what a client's pools have counted. */
#ifndef CORELEND_AGENT_CONTROLLERS_POOLS_COUNTS_H
#define CORELEND_AGENT_CONTROLLERS_POOLS_COUNTS_H

#include "agent/controllers/pools/state.h"

void pools_take_counts(struct pools_state *pools);

#endif
