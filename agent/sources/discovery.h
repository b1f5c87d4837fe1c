/* SPDX-License-Identifier: MIT */
/*
 * Finds the processes of a run whose main thread computes while a CPU is idle, and sets
 * client_view.computes for each. One that is no client yet becomes a discovered one.
 */
#ifndef CORELEND_AGENT_SOURCES_DISCOVERY_H
#define CORELEND_AGENT_SOURCES_DISCOVERY_H

#include <sys/socket.h>

#include "agent/client.h"
#include "agent/sources/early_start.h"

/**
 * struct discovery_args - a run; what these point to must last until discovery_close()
 * @owner: the process at the top of its tree, and whose processes are looked at
 * @user: whose limits they count against
 * @group: which they become clients in
 * @settings: its user's
 */
struct discovery_args {
	struct ucred owner;
	struct user *user;
	struct client_group *group;
	const struct corelend_settings *settings;
};

/**
 * struct discovery - one run's
 * @link: among all that are open
 * @agent: whose
 * @run: see there
 * @timer: for the next scan; NULL if its user has ruled out loops
 * @cpu_count: how many CPUs were online when it was opened
 * @was_busy: none of them was idle at the last reading
 * @active_ns: when it was opened, or a process last began or ceased to be a client that computes
 * @scanned_ns: when @processes were last brought up to date
 * @processes: those of the tree that are known, parents first
 * @process_count: how many
 * @early: whether the latest of them to compute has gained before
 */
struct discovery {
	LIST_ENTRY(discovery) link;
	struct agent *agent;
	struct discovery_args run;
	sd_event_source *timer;
	unsigned int cpu_count;
	bool was_busy;
	uint64_t active_ns, scanned_ns;
	TAILQ_HEAD(, candidate) processes;
	unsigned int process_count;
	struct early_start early;
};

void discovery_open(struct discovery *discovery, struct agent *agent,
		    const struct discovery_args *run);

/* Scans as often as at first again, since another program may be about to start. */
void discovery_hasten(struct discovery *discovery);

/* Ends the run's discovered clients, and the speculation in the loops of its others. */
void discovery_close(struct discovery *discovery);

#endif
