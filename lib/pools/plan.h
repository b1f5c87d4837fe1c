/* SPDX-License-Identifier: MIT */
/*
 * The pools' section of the channel. The child of a fork that may not contact the agent keeps using
 * its parent's: it follows the same plan, and the agent counts the two together.
 */
#ifndef CORELEND_POOLS_PLAN_H
#define CORELEND_POOLS_PLAN_H

#include "lib/pools/pool.h"

/* At load, so that the plan is there by the first region, and before any sandbox is. */
bool plan_join(char **environment);

/* Whether a library that is loaded now can be tuned. */
bool plan_is_available(void);

/* For the child of a fork. */
void plan_forget(void);

struct corelend_channel *plan_channel(void);

/* Whether that is an ancestor's, whose sites and slots this process must leave alone. */
bool plan_is_inherited(void);

/* Whether the agent is still renewing it. */
bool plan_stands(const struct corelend_channel *shared);

/* How many CPUs the process can count on, or 0 to leave it untuned. Only if the plan stands. */
unsigned int plan_cpus(const struct corelend_channel *shared);

/* Returns the pool's record. */
struct corelend_pool *plan_record(struct pool *pool);

/* Sets CORELEND_POOL_* flags. */
void plan_flag(struct pool *pool, uint32_t flags);

/* Tells the agent which CPUs the process had before its threads were bound to places. */
void plan_set_cpus(const struct corelend_cpus *cpus);

/* Adds to the measure of the process's speed. */
void plan_count_wait(struct corelend_channel *shared);

#endif
