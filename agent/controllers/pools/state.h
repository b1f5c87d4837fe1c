/* SPDX-License-Identifier: MIT */
/* What the pools controller keeps for one client. */
#ifndef CORELEND_AGENT_CONTROLLERS_POOLS_STATE_H
#define CORELEND_AGENT_CONTROLLERS_POOLS_STATE_H

#include "agent/controller.h"
#include "agent/controllers/pools/available_cpus.h"
#include "agent/controllers/pools/family.h"
#include "common/learn/openmp/team_size.h"
#include "common/learn/openmp/wait_policy.h"

/**
 * struct pools_state - set up when a client's channel first says that it has a pool
 * @client: whose
 * @shared: its section of the channel
 * @busy: it is using the CPUs
 * @busy_link: among those that are
 * @records: a copy of the channel's pools
 * @lead: the one of them that its reason speaks of, or NULL until any has had work
 * @flags: every CORELEND_POOL_* that any of them has had
 * @site_count: of those that have a key
 * @regions: over all sites
 * @resizable: those of them that OpenMP permits to be resized
 * @resized: those given fewer threads than they asked for
 * @resized_for: most of those again, by enum corelend_team_cause
 * @sleeping: those whose threads slept when they waited
 * @widest: the largest team asked for in the last round that started any
 * @permitted: whether any region of that round could be resized
 * @surplus_threads: over sleeping regions that could not be, the threads that had no CPU
 * @mask: the CPUs that its threads may use
 * @load_unknown: the platform has no sample of any of those
 * @sampled_ns: when the next two were read
 * @own_ns: its CPU time
 * @idle_ns: the idle time of @mask
 * @available: estimates @cpus
 * @cpus: how many each of its processes can count on
 * @fewest_cpus: the least that it had while it started regions
 * @free_cpus: how many it could count on without its quota
 * @sharers: the busy clients with pools on its CPUs, with itself
 * @stacked: the most of the others that were bound to the same CPU as its first thread
 * @capacity: the CPUs that its quota and those leave it
 * @ceiling: how many it was allowed at first, which is part of its key in the store
 * @wait_policy: see there
 * @imposed_threads: the limit that the user or an earlier controller has set, or 0
 * @stored: its model in the store
 * @loaded: that has arrived or has taken too long, and @team_size is started
 * @team_size: see there
 * @family: see there
 * @sites: a copy of the channel's. Last, since most programs touch few of these pages
 */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): what is always used comes first */
struct pools_state {
	const struct client_view *client;
	struct corelend_teams *shared;
	bool busy;
	LIST_ENTRY(pools_state) busy_link;
	struct corelend_pool records[CORELEND_POOLS];
	const struct corelend_pool *lead;
	uint32_t flags;
	size_t site_count;
	uint64_t regions, resizable, resized, resized_for[CORELEND_CAUSE_COUNT], sleeping;
	unsigned int widest;
	bool permitted;
	double surplus_threads;

	struct corelend_cpus mask;
	bool load_unknown;
	uint64_t sampled_ns, own_ns, idle_ns;
	struct available_cpus available;
	unsigned int cpus, fewest_cpus, free_cpus, sharers, stacked;
	double capacity;
	unsigned int ceiling;
	struct wait_policy wait_policy;

	unsigned int imposed_threads;
	struct store_entry stored;
	bool loaded;
	struct team_size team_size;
	struct family family;
	struct corelend_team_site sites[CORELEND_TEAM_SITES];
};

#endif
