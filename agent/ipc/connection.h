/* SPDX-License-Identifier: MIT */
/* One peer's connection to the agent: how it is answered, and how it ends. */
#ifndef CORELEND_AGENT_IPC_CONNECTION_H
#define CORELEND_AGENT_IPC_CONNECTION_H

#include <sys/socket.h>
#include <unistd.h>

#include "agent/ipc/server.h"

/* Each user is served for this long at a time: some twenty joins. */
#define USER_SLICE (5 * MILLISECOND)

#define THROTTLED "its user has used too much of the agent's CPU time; try again in a moment"

/**
 * struct connection - one that is open
 * @link: among the server's
 * @queue_link: among its user's silent ones until its first packet, after which only a session's
 *              stays open; then among the server's reporting ones, while @report_ns
 * @server: whose
 * @user: the peer's
 * @socket: it
 * @watch: on it
 * @peer: who connected
 * @silent: nothing that it sent has been read yet
 * @has_fds: its last packet has descriptors, and is still queued
 * @wants_report: its last packet asks for its session's report
 * @session: the one that it opened, or NULL
 * @accepted_ns: when it was taken
 * @report_ns: when it asked for the report that it has yet to get, or 0
 */
struct connection {
	TAILQ_ENTRY(connection) link, queue_link;
	struct server *server;
	struct user *user;
	int socket;
	sd_event_source *watch;
	struct ucred peer;
	bool silent, has_fds, wants_report;
	struct session *session;
	uint64_t accepted_ns, report_ns;
};

/* The agent's own user could stop it outright, and so needs no guarding against. */
static inline bool peer_is_trusted(const struct ucred *peer)
{
	return peer->uid == geteuid();
}

bool connection_is_throttled(const struct connection *connection);

/* Takes over @object. */
void connection_reply(const struct connection *connection, json_t *object);

/* Frees it. */
void connection_close(struct connection *connection);

/* These also serve for a socket that has no connection, and whose @user may be NULL. */
void socket_refuse(struct user *user, int socket, const struct ucred *peer, const char *why);
void socket_drop(const struct user *user, int socket);

#endif
