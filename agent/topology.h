/* SPDX-License-Identifier: MIT */
/* The machine's shape, reduced from hwloc's tree to the two orders that the agent needs. */
#ifndef CORELEND_AGENT_TOPOLOGY_H
#define CORELEND_AGENT_TOPOLOGY_H

#include <corelend/decision.h>
#include <stdbool.h>
#include <stdint.h>

/**
 * struct topology - the online CPUs
 * @shape: how many packages, cores and CPUs, as in "2x16x32"
 * @count: how many CPUs
 * @compact: each next to those with which it shares most: its core, then caches, then package
 * @spread: each as far as can be from those before it
 * @core: by CPU, a number that SMT siblings share, below CORELEND_MAX_CPUS
 */
struct topology {
	char shape[32];
	unsigned int count;
	uint16_t compact[CORELEND_MAX_CPUS];
	uint16_t spread[CORELEND_MAX_CPUS];
	uint16_t core[CORELEND_MAX_CPUS];
};

/* Reads this machine's shape, or with @synthetic one such as "package:2 core:4 pu:2". */
bool topology_load(struct topology *topology, const char *synthetic);

#endif
