// SPDX-License-Identifier: MIT
#include "agent/topology.h"

#include <hwloc.h>
#include <stdio.h>
#include <stdlib.h>

/* The CPU's path from the root, read backwards as a number: counting up alternates at the top. */
static uint64_t spread_rank(hwloc_obj_t object)
{
	uint64_t rank = 0;

	for (; object->parent; object = object->parent)
		rank = rank * object->parent->arity + object->sibling_rank;
	return rank;
}

static int compare_ranks(const void *one, const void *other, void *context)
{
	const uint64_t *ranks = context;
	uint64_t first = ranks[*(const uint16_t *)one], second = ranks[*(const uint16_t *)other];

	return (first > second) - (first < second);
}

static void read_cpus(struct topology *topology, hwloc_topology_t machine)
{
	uint64_t ranks[CORELEND_MAX_CPUS];
	hwloc_obj_t unit = NULL;

	while ((unit = hwloc_get_next_obj_by_type(machine, HWLOC_OBJ_PU, unit))) {
		hwloc_obj_t core = hwloc_get_ancestor_obj_by_type(machine, HWLOC_OBJ_CORE, unit);
		unsigned int cpu = unit->os_index;

		if (cpu >= CORELEND_MAX_CPUS)
			continue;
		ranks[cpu] = spread_rank(unit);
		topology->core[cpu] = hwloc_bitmap_first((core ?: unit)->cpuset);
		topology->compact[topology->count] = cpu;
		topology->spread[topology->count++] = cpu;
	}
	snprintf(topology->shape, sizeof(topology->shape), "%dx%dx%u",
		 hwloc_get_nbobjs_by_type(machine, HWLOC_OBJ_PACKAGE),
		 hwloc_get_nbobjs_by_type(machine, HWLOC_OBJ_CORE), topology->count);
	qsort_r(topology->spread, topology->count, sizeof(topology->spread[0]), compare_ranks,
		ranks);
}

bool topology_load(struct topology *topology, const char *synthetic)
{
	/* Clients may use CPUs that the agent may not, and visiting each CPU waits for a busy one. */
	const unsigned long flags = HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED |
				    HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING;
	hwloc_topology_t machine;

	*topology = (struct topology){ 0 };
	if (hwloc_topology_init(&machine))
		return false;
	if (!hwloc_topology_set_flags(machine, flags) &&
	    !(synthetic && hwloc_topology_set_synthetic(machine, synthetic)) &&
	    !hwloc_topology_load(machine))
		read_cpus(topology, machine);
	hwloc_topology_destroy(machine);
	return topology->count;
}
