/* SPDX-License-Identifier: MIT */
/* Which CPUs a placement gives to each of a program's threads. Pure. */
#ifndef CORELEND_AGENT_PLAN_H
#define CORELEND_AGENT_PLAN_H

#include "common/topology.h"

/**
 * struct plan - a placement, worked out
 * @cpus: the CPUs chosen, as many as threads may run at once
 * @count: how many
 * @order: the same, in the order in which threads take them
 * @bound: each working thread has one CPU. Not under a limit on threads, where any few may be the
 *         ones admitted, and two of those must not be left to share a CPU
 */
struct plan {
	struct corelend_cpus cpus;
	unsigned int count;
	uint16_t order[CORELEND_MAX_CPUS];
	bool bound;
};

/* Plans for @threads working threads within @allowed, near @anchor if that costs nothing. */
void plan_placement(struct plan *plan, const struct topology *topology,
		    const struct corelend_knobs *knobs, const struct corelend_cpus *allowed,
		    unsigned int threads, unsigned int anchor);

/* The mask for working thread number @rank. */
struct corelend_cpus plan_mask(const struct plan *plan, unsigned int rank);

#endif
