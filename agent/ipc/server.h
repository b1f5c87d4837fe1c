/* SPDX-License-Identifier: MIT */
/* The agent's socket. Anyone may connect, so every packet is untrusted and none is waited for. */
#ifndef CORELEND_AGENT_IPC_SERVER_H
#define CORELEND_AGENT_IPC_SERVER_H

#include "agent/agent.h"
#include "agent/ipc/session.h"

/**
 * struct server - see server_start()
 * @agent: whose
 * @listener: the socket
 * @contained: the agent may be killed with its container as soon as a session ends, so a report
 *             waits until what the session learnt is written
 * @defers_finish: set by the caller, who then has to call server_finish_session() after every event
 * @finishing: the connection of the session that has just ended, or -1
 * @watch: on @listener
 * @pause: ends a pause in listening
 * @post_event: after every event, sends the reports that have become ready
 * @deadline: is an event when one has waited long enough
 * @sessions: those that are open
 * @connections: oldest first
 * @reporting: those whose reports wait for the store
 */
struct server {
	struct agent *agent;
	int listener;
	bool contained, defers_finish;
	int finishing;
	sd_event_source *watch, *pause, *post_event, *deadline;
	struct sessions sessions;
	TAILQ_HEAD(, connection) connections, reporting;
};

/* Takes over @listener. Returns 0 or a negative errno. */
int server_start(struct server *server, struct agent *agent, int listener);
void server_stop(struct server *server);

/*
 * Hangs up on a session that has ended. Its command waits for that, and its container ends with it.
 */
void server_finish_session(struct server *server);

/* Accepts the connections that are waiting. They are served later. */
void server_accept(struct server *server);

#endif
