// SPDX-License-Identifier: MIT
#include "agent/placement/plan.h"

#include <string.h>
#include <sys/param.h>

#include "agent/cpus.h"

void plan_placement(struct plan *plan, const struct topology *topology,
		    const struct corelend_knobs *knobs, const struct corelend_cpus *allowed,
		    unsigned int threads, unsigned int anchor)
{
	bool compact = knobs->placement == CORELEND_PLACEMENT_COMPACT;
	const uint16_t *order = compact ? topology->compact : topology->spread;
	bool limited = knobs->threads && knobs->threads < threads;
	unsigned int available = 0, anchor_index = 0, first;

	*plan = (struct plan){ .bound = !limited };
	for (unsigned int index = 0; index < topology->count; index++) {
		if (order[index] == anchor)
			anchor_index = available;
		if (cpus_has(allowed, order[index]))
			plan->order[available++] = order[index];
	}
	plan->count = MIN(limited ? knobs->threads : MAX(threads, 1), available);
	if (!plan->count)
		return;
	/* The aligned group around the anchor, so that programs do not all pile onto the first. */
	first = MIN(anchor_index / plan->count * plan->count, available - plan->count);
	memmove(plan->order, plan->order + first, plan->count * sizeof(plan->order[0]));
	for (unsigned int index = 0; index < plan->count; index++)
		cpus_add(&plan->cpus, plan->order[index]);
}

struct corelend_cpus plan_mask(const struct plan *plan, unsigned int rank)
{
	struct corelend_cpus one = { 0 };

	if (!plan->bound || !plan->count)
		return plan->cpus;
	cpus_add(&one, plan->order[rank % plan->count]);
	return one;
}
