/* SPDX-License-Identifier: MIT */
/* A process that has joined, from its arrival to its departure. */
#ifndef CORELEND_AGENT_CLIENT_H
#define CORELEND_AGENT_CLIENT_H

#include <sys/socket.h>

#include "agent/agent.h"
#include "agent/dispatch/learner.h"
#include "agent/history.h"
#include "agent/process.h"
#include "agent/recommend/tuner.h"

/* A client costs the agent a descriptor and some 55 KB, and the module 200 KB of pinned pages. */
#define CLIENTS_PER_USER 1024

struct client {
	TAILQ_ENTRY(client) link;
	struct agent *agent;
	struct run *run; /* NULL outside a run, and once that is closed */
	struct corelend_settings asked; /* by its user */
	struct corelend_settings settings; /* those, over the administrator's */
	struct platform_client handle;
	struct stat channel_file;
	char name[PROCESS_NAME_SIZE];
	uint8_t build_id[CORELEND_BUILD_ID_SIZE];
	sd_event_source *exit_watch;
	bool ended; /* or gone through exec: one more sample, and it departs */

	/* What has been observed. */
	struct corelend_task_sample *tasks;
	size_t task_count;
	struct corelend_counts totals;
	struct shape shape;
	unsigned int quota;
	uint64_t joined_ns, sampled_ns, inspected_ns;
	uint64_t counted_ns; /* when any count last moved */
	uint64_t called_ns, call_gap_ns;

	/* What has been learnt and decided. */
	struct tuner tuner;
	struct learner learner;
	struct teams *teams; /* NULL unless it has loaded libgomp */
	struct borrower borrower;
	struct history history;
	struct corelend_decision decision;
	char reason[CORELEND_REASON_SIZE]; /* empty while no decision stands */
	uint64_t placed_ns; /* 0 while its threads are not placed */
	unsigned int anchor; /* the CPU around which they are */
	bool unplaceable;
	char trouble[PLATFORM_ERROR_SIZE]; /* the first thing that could not be done for it */
};

/*
 * Makes the process @peer, which sent the channel @memfd, a client. Returns NULL, or why it was
 * refused. The descriptor stays the caller's.
 */
const char *client_join(struct agent *agent, const struct ucred *peer, int memfd,
			const struct corelend_request *request, struct run *run);

/* Gives the client its own settings back, and frees it. */
void client_depart(struct client *client);

/* Follows a reload. If that changes the client's settings, its tuning starts again. */
void client_reconfigure(struct client *client);

/* Tells the log, and the user who ran the client, the first time. */
void client_trouble(struct client *client, const char *trouble);

#endif
