/* SPDX-License-Identifier: MIT */
/* What a report says of each pool. */
#ifndef CORELEND_AGENT_CONTROLLERS_POOLS_RUNTIMES_H
#define CORELEND_AGENT_CONTROLLERS_POOLS_RUNTIMES_H

#include "agent/controllers/pools/state.h"

const char *runtime_name(enum corelend_runtime runtime);

/* An array with an object for each. */
json_t *runtimes_to_json(const struct pools_state *pools);

#endif
