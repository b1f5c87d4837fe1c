/* SPDX-License-Identifier: MIT */
/* Chooses how long a pool's threads spin before they sleep. No result depends on it. */
#ifndef CORELEND_POOLS_WAITING_H
#define CORELEND_POOLS_WAITING_H

#include "lib/pools/pool.h"

/**
 * struct spins - for one parallel region or threaded call
 * @within: at the waits inside it
 * @after: at its end, and until the next
 */
struct spins {
	enum spin within, after;
};

void waiting_calibrate(void);

/* How long SPIN_LONG, SPIN_BRIEF or SPIN_NONE lasts, in ticks of the time-stamp counter. */
uint64_t spin_ticks(enum spin spin);

/* The same in "pause" instructions. */
uint64_t spin_pauses(enum spin spin);

/* A region of several @threads starts, which makes @crowd at work. @cpus is from plan_cpus(). */
struct spins waiting_begin(struct pool *pool, unsigned int threads, unsigned int crowd,
			   unsigned int cpus);
void waiting_end(struct pool *pool);

/* At a wait inside a region, so that a region that lasts follows the load too. */
enum spin waiting_within(const struct pool *pool, const struct corelend_channel *channel);

#endif
