// SPDX-License-Identifier: MIT
#include "agent/placement/plan.h"

#include <string.h>
#include <sys/param.h>

#include "common/cpus.h"

static bool is_second_sibling(const struct topology *topology, const uint16_t *order,
			      unsigned int index)
{
	for (unsigned int earlier = 0; earlier < index; earlier++)
		if (topology->core[order[earlier]] == topology->core[order[index]])
			return true;
	return false;
}

static bool is_as_good(const struct topology *topology, const uint16_t *order, unsigned int index,
		       unsigned int other, bool compact)
{
	return topology->kind[order[index]] == topology->kind[order[other]] &&
	       (compact || is_second_sibling(topology, order, index) ==
				   is_second_sibling(topology, order, other));
}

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
	/* Moving off the front is worth it only among CPUs that are as good. */
	while (available > plan->count &&
	       !is_as_good(topology, plan->order, available - 1, plan->count - 1, compact))
		available--;
	/* The aligned group around the anchor, so that programs do not all queue onto the first. */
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
