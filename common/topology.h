/* SPDX-License-Identifier: MIT */
/* The machine's shape, reduced from hwloc's tree to what the agent needs. */
#ifndef CORELEND_COMMON_TOPOLOGY_H
#define CORELEND_COMMON_TOPOLOGY_H

#include <corelend/decision.h>
#include <stdbool.h>
#include <stdint.h>

struct hwloc_topology;

/**
 * struct topology - the online CPUs
 * @shape: how many packages, cores and CPUs, as in "2x16x32"
 * @count: how many CPUs
 * @compact: the fastest kind first; each next to those with which it shares most: its core, then
 *           caches, then its node and package
 * @spread: one CPU of every core first, the fastest kind first; each as far as can be from those
 *          before it
 * @core: by CPU, a number that SMT siblings share, below CORELEND_MAX_CPUS
 * @cache: the same for those that share their last cache
 * @node: the same for those of one NUMA node
 * @kind: by CPU, how many kinds of core are faster than its own
 */
struct topology {
	char shape[32];
	unsigned int count;
	uint16_t compact[CORELEND_MAX_CPUS];
	uint16_t spread[CORELEND_MAX_CPUS];
	uint16_t core[CORELEND_MAX_CPUS];
	uint16_t cache[CORELEND_MAX_CPUS];
	uint16_t node[CORELEND_MAX_CPUS];
	uint8_t kind[CORELEND_MAX_CPUS];
};

/* What stands in until the shape is read: no CPU is in the orders, and each is a core. */
void topology_init(struct topology *topology);

void topology_reduce(struct topology *topology, struct hwloc_topology *machine);

/* Reads this machine's shape, or with @synthetic one such as "package:2 core:4 pu:2". */
bool topology_load(struct topology *topology, const char *synthetic);

/* The CPUs that the administrator has taken out of the scheduler's reach. @root is usually "". */
struct corelend_cpus topology_isolated(const char *root);

#endif
