// SPDX-License-Identifier: MIT
#include "agent/ipc/connection.h"

#include <errno.h>
#include <stdlib.h>

#include "agent/fd/deferred_close.h"
#include "common/clock.h"
#include "common/protocol.h"

#define CANNOT_REPLY \
	"the agent cannot create a reply: its limit on file size, descriptors or memory is too low"

_Static_assert(STUCK_PER_USER + PACKET_CAPACITY + CLIENTS_PER_USER <= DEFERRED_CLOSES_PER_USER,
	       "the helper's main thread must never have to close what a user sent");

void socket_drop(const struct user *user, int socket)
{
	shutdown(socket, SHUT_RDWR);
	if (!user)
		close_without_waiting(socket);
	else if (user->uid == geteuid())
		close(socket);
	else
		deferred_close(user->uid, socket, false);
}

void server_finish_session(struct server *server)
{
	if (server->finishing >= 0)
		close(server->finishing);
	server->finishing = -1;
}

void connection_close(struct connection *connection)
{
	struct server *server = connection->server;

	if (connection->session)
		session_close(connection->session);
	if (connection->silent)
		TAILQ_REMOVE(&connection->user->silent, connection, queue_link);
	if (connection->report_ns)
		TAILQ_REMOVE(&server->reporting, connection, queue_link);
	TAILQ_REMOVE(&server->connections, connection, link);
	sd_event_source_unref(connection->watch);
	if (server->defers_finish && connection->session && peer_is_trusted(&connection->peer)) {
		server_finish_session(server);
		server->finishing = connection->socket;
	} else {
		socket_drop(connection->user, connection->socket);
	}
	connection->user->connections--;
	free(connection);
}

static void reply(struct user *user, int socket, json_t *object)
{
	int memfd = protocol_send_json(socket, object);

	json_decref(object);
	if (memfd == -ENOMEM) {
		object = json_pack("{s:s}", "error", CANNOT_REPLY);
		memfd = protocol_send_json(socket, object);
		json_decref(object);
	}
	/* Without a reply or a hang-up, the peer would wait out its whole time. */
	if (memfd >= 0)
		user_keep_reply(user, memfd);
	else
		shutdown(socket, SHUT_RDWR);
}

void connection_reply(const struct connection *connection, json_t *object)
{
	reply(connection->user, connection->socket, object);
}

void socket_refuse(struct user *user, int socket, const struct ucred *peer, const char *why)
{
	user_log(user, LOG_WARNING, "refused process %d of user %u: %s", peer->pid, peer->uid, why);
	reply(user, socket, json_pack("{s:s}", "error", why));
}

bool connection_is_throttled(const struct connection *connection)
{
	return !peer_is_trusted(&connection->peer) &&
	       user_is_throttled(&connection->server->agent->users, connection->user,
				 monotonic_ns());
}
