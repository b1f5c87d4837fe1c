/* SPDX-License-Identifier: MIT */
/* The agent's socket. Anyone may connect, so every packet is untrusted and none is waited for. */
#ifndef CORELEND_AGENT_SERVER_H
#define CORELEND_AGENT_SERVER_H

#include "agent/agent.h"

/* One for each open run, and for a moment one for each process that joins. */
#define CONNECTIONS_PER_USER 2048

struct server {
	struct agent *agent;
	int listener;
	sd_event_source *watch, *pause;
	TAILQ_HEAD(, connection) connections; /* oldest first */
};

/* Takes over @listener. Returns 0 or a negative errno. */
int server_start(struct server *server, struct agent *agent, int listener);
void server_stop(struct server *server);

/* Takes every connection that is waiting, and the first packet of each that has sent one. */
void server_admit(struct server *server);

#endif
