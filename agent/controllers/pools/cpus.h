/* SPDX-License-Identifier: MIT */
/* How many CPUs a client's pools can count on, beside other clients and other work. */
#ifndef CORELEND_AGENT_CONTROLLERS_POOLS_CPUS_H
#define CORELEND_AGENT_CONTROLLERS_POOLS_CPUS_H

#include "agent/controllers/pools/state.h"

/* A busy client takes a part of the CPUs from the others. */
void pools_set_busy(struct pools_state *pools, bool busy);

void pools_count_cpus(struct pools_state *pools, uint64_t now_ns);

bool pools_have_quota(const struct pools_state *pools);

#endif
