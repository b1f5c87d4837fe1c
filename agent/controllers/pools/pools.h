/* SPDX-License-Identifier: MIT */
/* An OpenMP client's part in a round. For any other client these do nothing. */
#ifndef CORELEND_AGENT_CONTROLLERS_POOLS_POOLS_H
#define CORELEND_AGENT_CONTROLLERS_POOLS_POOLS_H

#include <jansson.h>

#include "agent/client.h"
#include "agent/controllers/pools/available_cpus.h"
#include "common/learn/openmp/team_size.h"
#include "common/learn/openmp/wait_policy.h"

/**
 * struct teams - made when a client's channel first says that it has loaded libgomp
 * @client: whose
 * @busy: it is among the agent's busy_teams
 * @busy_link: there
 * @flags: the channel's CORELEND_TEAMS_*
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
 * @usage: the CPUs that it has used of late
 * @room: finds @cpus
 * @cpus: how many it can count on
 * @fewest_cpus: the least that it had while it started regions
 * @free_cpus: how many it could count on without its quota
 * @sharers: the busy OpenMP processes on its CPUs, with itself
 * @capacity: the CPUs that its quota and those leave it
 * @ceiling: how many it was allowed at first, which is part of its key in the store
 * @waits: see there
 * @recalled: whether the store has been asked, and @sizer started
 * @sizer: see there
 * @sites: a copy of the channel's. Last, since most programs touch few of these pages
 */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): what is always used comes first */
struct teams {
	const struct client *client;
	bool busy;
	LIST_ENTRY(teams) busy_link;
	uint32_t flags;
	size_t site_count;
	uint64_t regions, resizable, resized, resized_for[CORELEND_CAUSE_COUNT], sleeping;
	unsigned int widest;
	bool permitted;
	double surplus_threads;

	struct corelend_cpus mask;
	bool load_unknown;
	uint64_t sampled_ns, own_ns, idle_ns;
	double usage;
	struct room room;
	unsigned int cpus, fewest_cpus, free_cpus, sharers;
	double capacity;
	unsigned int ceiling;
	struct waits waits;

	bool recalled;
	struct sizer sizer;
	struct corelend_team_site sites[CORELEND_TEAM_SITES];
};

/* Learns from the round's samples, publishes the plan, and may limit the threads in @knobs. */
void teams_decide(struct client *client, struct corelend_knobs *knobs, uint64_t now_ns);

/* Whether the client needs rounds as often as a search does. */
bool teams_are_trying(const struct client *client);

/* Whether the client needs rounds as often as a loan does. */
bool teams_are_busy(const struct client *client);

/* Whether it is a new OpenMP client that can do without the quick rounds of one. */
bool teams_have_settled(const struct client *client);

/* For a client that departs: takes its last counts, and stores what was learnt. */
void teams_conclude(struct client *client);

/* @teams may be NULL. */
void teams_free(struct teams *teams);

/* Writes a clause on what is in force and why, or "". */
void teams_explain(const struct client *client, char *text, size_t size);

/* Sets "openmp" in a client's JSON, and "advice" if there is any. */
void teams_describe(const struct client *client, json_t *object);

static inline uint64_t teams_regions(const struct client *client)
{
	return client->teams ? client->teams->regions : 0;
}

#endif
