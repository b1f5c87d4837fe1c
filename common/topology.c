// SPDX-License-Identifier: MIT
#include "common/topology.h"

#include <hwloc.h>
#include <limits.h>
#include <stdio.h>
#include <sys/param.h>

#include "common/cgroup.h"
#include "common/cpus.h"
#include "common/process.h"
#include "common/units.h"

/* Room in a sort key for a CPU's rank, below what comes before it. */
#define RANK_BITS 32

/* The CPU's path from the root, read backwards as a number: counting up alternates at the top. */
static uint64_t spread_rank(hwloc_obj_t object)
{
	uint64_t rank = 0;

	for (; object->parent; object = object->parent)
		rank = rank * object->parent->arity + object->sibling_rank;
	return rank;
}

/* By its first CPU. */
static unsigned int number_of(hwloc_obj_t object)
{
	return (unsigned int)hwloc_bitmap_first(object->cpuset) % CORELEND_MAX_CPUS;
}

/* Not its rank under its parent, since a hypervisor may give each thread caches of its own. */
static unsigned int siblings_before(hwloc_obj_t core, hwloc_obj_t unit)
{
	unsigned int count = 0;

	while ((unit = unit->prev_cousin) && hwloc_bitmap_intersects(unit->cpuset, core->cpuset))
		count++;
	return count;
}

static hwloc_obj_t last_cache(hwloc_obj_t unit)
{
	hwloc_obj_t cache = unit;

	for (hwloc_obj_t above = unit; above; above = above->parent)
		if (hwloc_obj_type_is_dcache(above->type))
			cache = above;
	return cache;
}

static hwloc_obj_t nearest_memory(hwloc_obj_t object)
{
	while (object->parent && !object->memory_arity)
		object = object->parent;
	return object;
}

/* hwloc ranks kinds from the most frugal up, or not at all. */
static unsigned int faster_kinds(hwloc_topology_t machine, hwloc_obj_t unit)
{
	int kind = hwloc_cpukinds_get_by_cpuset(machine, unit->cpuset, 0), rank = -1;

	if (kind >= 0)
		hwloc_cpukinds_get_info(machine, kind, NULL, &rank, NULL, NULL, 0);
	return rank < 0 ? 0 : MIN(hwloc_cpukinds_get_nr(machine, 0) - 1 - rank, UINT8_MAX);
}

void topology_init(struct topology *topology)
{
	*topology = (struct topology){ 0 };
	for (unsigned int cpu = 0; cpu < CORELEND_MAX_CPUS; cpu++)
		topology->core[cpu] = cpu;
}

void topology_reduce(struct topology *topology, hwloc_topology_t machine)
{
	uint64_t compact[CORELEND_MAX_CPUS], spread[CORELEND_MAX_CPUS];
	hwloc_obj_t unit = NULL;

	topology_init(topology);
	while ((unit = hwloc_get_next_obj_by_type(machine, HWLOC_OBJ_PU, unit))) {
		hwloc_obj_t core = hwloc_get_ancestor_obj_by_type(machine, HWLOC_OBJ_CORE, unit);
		uint64_t sibling = core ? siblings_before(core, unit) : 0,
			 kind = faster_kinds(machine, unit);
		unsigned int cpu = unit->os_index;

		if (cpu >= CORELEND_MAX_CPUS)
			continue;
		compact[cpu] = kind << RANK_BITS | topology->count;
		spread[cpu] = (sibling << CHAR_BIT | kind) << RANK_BITS | spread_rank(core ?: unit);
		topology->core[cpu] = number_of(core ?: unit);
		topology->cache[cpu] = number_of(last_cache(unit));
		topology->node[cpu] = number_of(nearest_memory(unit));
		topology->kind[cpu] = kind;
		topology->compact[topology->count] = cpu;
		topology->spread[topology->count++] = cpu;
	}
	snprintf(topology->shape, sizeof(topology->shape), "%dx%dx%u",
		 hwloc_get_nbobjs_by_type(machine, HWLOC_OBJ_PACKAGE),
		 hwloc_get_nbobjs_by_type(machine, HWLOC_OBJ_CORE), topology->count);
	cpus_sort(topology->compact, topology->count, compact);
	cpus_sort(topology->spread, topology->count, spread);
}

bool topology_load(struct topology *topology, const char *synthetic)
{
	/*
	 * Clients may use CPUs that the agent may not, and visiting each CPU waits for a busy one.
	 */
	const unsigned long flags = HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED |
				    HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING |
				    HWLOC_TOPOLOGY_FLAG_NO_DISTANCES |
				    HWLOC_TOPOLOGY_FLAG_NO_MEMATTRS;
	hwloc_topology_t machine;

	topology_init(topology);
	if (hwloc_topology_init(&machine))
		return false;
	if (!hwloc_topology_set_flags(machine, flags) &&
	    !(synthetic && hwloc_topology_set_synthetic(machine, synthetic)) &&
	    !hwloc_topology_load(machine))
		topology_reduce(topology, machine);
	hwloc_topology_destroy(machine);
	return topology->count;
}

struct corelend_cpus topology_isolated(const char *root)
{
	/* By isolcpus=, and by a cpuset partition. */
	static const char *const lists[] = { "/sys/devices/system/cpu/isolated",
					     CGROUP_ROOT "/cpuset.cpus.isolated" };
	struct corelend_cpus isolated = { 0 }, some;
	char text[CPUS_TEXT_SIZE];

	for (size_t index = 0; index < ARRAY_SIZE(lists); index++)
		if (read_text(text, sizeof(text), "%s%s", root, lists[index]) &&
		    cpus_parse(text, &some))
			isolated = cpus_union(&isolated, &some);
	return isolated;
}
