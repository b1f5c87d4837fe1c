// SPDX-License-Identifier: MIT
/*
 * The listener has one queue for everyone, so it is emptied as fast as can be, into a list for each
 * user. Those lists are then served in turn.
 */
#include "agent/ipc/server.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "agent/fd/channel_lock.h"
#include "agent/ipc/request.h"
#include "agent/loop.h"
#include "common/clock.h"

/* Connections are accepted for this long at a time, so that a flood cannot hold up the rounds. */
#define ACCEPT_SLICE (20 * MILLISECOND)

/* How long a report waits for the processes of its session to be served: a thousand joins. */
#define JOIN_BACKLOG_TIMEOUT (500 * MILLISECOND)

/* A reply costs ten times a bare hang-up, so a user past its connections gets one this often. */
#define REFUSAL_PERIOD MILLISECOND

/* An honest peer speaks within this long of connecting, even on a loaded machine. */
#define LONGEST_SILENCE SECOND

/* How long to stop listening when the agent has no file descriptors left; raise its ulimit -n. */
#define PAUSE_US 100000

/* How long a report waits where there may be no later chance to write: a slow disk's commit. */
#define CONTAINED_TIMEOUT (2 * SECOND)

static void send_ready_reports(struct server *server)
{
	uint64_t timeout_ns = server->contained ? CONTAINED_TIMEOUT : STORE_TIMEOUT;
	uint64_t now_ns = monotonic_ns();
	struct connection *connection, *next;

	for (connection = TAILQ_FIRST(&server->reporting); connection; connection = next) {
		next = TAILQ_NEXT(connection, queue_link);
		if (now_ns - connection->report_ns < timeout_ns &&
		    store_is_busy_for(&server->agent->store, &connection->session->group.store,
				      server->contained))
			continue;
		TAILQ_REMOVE(&server->reporting, connection, queue_link);
		connection->report_ns = 0;
		agent_charge(server->agent, NULL);
		connection_reply(connection, session_to_json(connection->session));
		agent_charge(server->agent, connection->user);
	}
	connection = TAILQ_FIRST(&server->reporting);
	if (connection)
		sd_event_source_set_time(server->deadline,
					 (connection->report_ns + timeout_ns) / MICROSECOND + 1);
	sd_event_source_set_enabled(server->deadline, connection ? SD_EVENT_ONESHOT : SD_EVENT_OFF);
}

static bool serve_all_users(struct server *server, const struct user *awaited);

static void report(struct connection *connection)
{
	struct server *server = connection->server;
	uint64_t deadline_ns = monotonic_ns() + JOIN_BACKLOG_TIMEOUT;
	struct client *client;

	connection->wants_report = false;
	/* A short program may have come and gone, with its channel still in the queue. */
	while (!serve_all_users(server, connection->user) && monotonic_ns() < deadline_ns)
		;
	TAILQ_FOREACH(client, &server->agent->clients, link) {
		if (client->group != &connection->session->group)
			continue;
		client->due_ns = 0;
		client->view.ended |= pidfd_has_ended(client->handle.pidfd);
	}
	loop_run_round_for(server->agent, connection->user);
	connection->report_ns = monotonic_ns();
	TAILQ_INSERT_TAIL(&server->reporting, connection, queue_link);
	send_ready_reports(server);
}

/* Returns false if there was nothing to do. Otherwise it may be gone afterwards. */
static bool serve(struct connection *connection)
{
	struct corelend_name_request request = { 0 };
	struct user *user = connection->user;
	struct packet packet = { 0 };
	const char *refusal = NULL;
	ssize_t size = peer_is_trusted(&connection->peer) ?
			       protocol_receive_packet(connection->socket, &request,
						       sizeof(request), &packet, PACKET_CAPACITY) :
			       protocol_receive_plain(connection->socket, &request, sizeof(request),
						      &connection->has_fds);

	if (size == -EAGAIN) {
		/* Even looking takes time, where there are thousands. */
		if (!connection->silent ||
		    monotonic_ns() - connection->accepted_ns < LONGEST_SILENCE ||
		    !connection_is_throttled(connection))
			return false;
		refusal = THROTTLED;
	}
	if (connection->silent)
		TAILQ_REMOVE(&user->silent, connection, queue_link);
	connection->silent = false;
	if (size > 0)
		refusal = request_handle(connection, &request, size, &packet);
	if (connection->wants_report)
		report(connection);
	for (size_t index = 0; index < packet.count; index++)
		if (packet.descriptors[index] >= 0)
			close(packet.descriptors[index]);
	if (refusal)
		socket_refuse(user, connection->socket, &connection->peer, refusal);
	if (size <= 0 || refusal || !connection->session || connection->has_fds)
		connection_close(connection);
	return true;
}

/*
 * Oldest first, so that a session is open before any of its processes is served. False if time ran
 * out.
 */
static bool serve_user(struct server *server, struct user *user)
{
	uint64_t deadline_ns;

	if (TAILQ_EMPTY(&user->silent))
		return true;
	deadline_ns = monotonic_ns() + USER_SLICE;
	agent_charge(server->agent, NULL);
	for (struct connection *connection = TAILQ_FIRST(&user->silent), *next; connection;
	     connection = next) {
		bool served;

		next = TAILQ_NEXT(connection, queue_link);
		served = serve(connection);
		agent_charge(server->agent, user);
		if (served && next && monotonic_ns() >= deadline_ns)
			return false;
	}
	return true;
}

/*
 * Returns whether @awaited, which may be NULL, was served to the end. What is left is still
 * watched.
 */
static bool serve_all_users(struct server *server, const struct user *awaited)
{
	struct user *user;
	bool finished = true;

	server_accept(server);
	/* Root is served first, since its sessions are good for other users' processes. */
	LIST_FOREACH(user, &server->agent->users, link)
		if (!user->uid && !serve_user(server, user))
			return false;
	LIST_FOREACH(user, &server->agent->users, link)
		if (user->uid && !serve_user(server, user) && user == awaited)
			finished = false;
	return finished;
}

static int on_packet(sd_event_source *watch, int socket, uint32_t events, void *context)
{
	struct connection *connection = context;
	struct agent *agent = connection->server->agent;
	struct user *user = connection->user;

	if (connection->silent) {
		serve_all_users(connection->server, NULL);
		return 0;
	}
	agent_charge(agent, NULL);
	serve(connection);
	agent_charge(agent, user);
	return 0;
}

static const char *add_connection(struct server *server, struct user *user, int socket,
				  const struct ucred *peer)
{
	struct connection *connection;

	if (user->connections >= CONNECTIONS_PER_USER)
		return "the user has reached the limit on connections to the agent";
	connection = calloc(1, sizeof(*connection));
	if (!connection || sd_event_add_io(server->agent->event, &connection->watch, socket,
					   EPOLLIN, on_packet, connection) < 0) {
		free(connection);
		return OUT_OF_MEMORY;
	}
	connection->server = server;
	connection->user = user;
	connection->socket = socket;
	connection->peer = *peer;
	connection->silent = true;
	connection->accepted_ns = monotonic_ns();
	user->connections++;
	TAILQ_INSERT_TAIL(&user->silent, connection, queue_link);
	TAILQ_INSERT_TAIL(&server->connections, connection, link);
	return NULL;
}

static int on_pause_over(sd_event_source *pause, uint64_t due_us, void *context)
{
	struct server *server = context;

	return sd_event_source_set_enabled(server->watch, SD_EVENT_ON);
}

static bool accept_one(struct server *server)
{
	int socket = accept4(server->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
	const char *refusal = "the kernel did not say who connected, or the agent is out of memory";
	struct ucred peer = { 0 };
	struct user *user = NULL;

	if (socket < 0) {
		if (errno == EAGAIN)
			return false;
		user_log(agent_user(server->agent, geteuid()), LOG_WARNING,
			 "cannot accept a connection: %s", strerror(errno));
		sd_event_source_set_enabled(server->watch, SD_EVENT_OFF);
		sd_event_source_set_time_relative(server->pause, PAUSE_US);
		sd_event_source_set_enabled(server->pause, SD_EVENT_ONESHOT);
		return false;
	}
	if (!getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }))
		user = agent_user(server->agent, peer.uid);
	if (user)
		refusal = add_connection(server, user, socket, &peer);
	if (refusal && (!user || monotonic_ns() - user->replied_ns >= REFUSAL_PERIOD))
		socket_refuse(user, socket, &peer, refusal);
	if (refusal)
		socket_drop(user, socket);
	return true;
}

void server_accept(struct server *server)
{
	uint64_t deadline_ns = monotonic_ns() + ACCEPT_SLICE;

	while (accept_one(server) && monotonic_ns() < deadline_ns)
		;
}

static int on_connection(sd_event_source *watch, int listener, uint32_t events, void *server)
{
	serve_all_users(server, NULL);
	return 0;
}

static int on_post_event(sd_event_source *post_event, void *context)
{
	struct server *server = context;

	if (!TAILQ_EMPTY(&server->reporting))
		send_ready_reports(server);
	return 0;
}

static int on_deadline(sd_event_source *deadline, uint64_t due_us, void *server)
{
	return on_post_event(NULL, server);
}

int server_start(struct server *server, struct agent *agent, int listener)
{
	int error;

	*server = (struct server){ .agent = agent,
				   .listener = listener,
				   .finishing = -1,
				   .contained = process_is_contained() };
	TAILQ_INIT(&server->connections);
	TAILQ_INIT(&server->reporting);
	error = sd_event_add_io(agent->event, &server->watch, listener, EPOLLIN, on_connection,
				server);
	if (error >= 0)
		error = sd_event_add_time(agent->event, &server->pause, CLOCK_MONOTONIC, 0, 0,
					  on_pause_over, server);
	if (error >= 0)
		error = sd_event_add_time(agent->event, &server->deadline, CLOCK_MONOTONIC, 0,
					  MILLISECOND / MICROSECOND, on_deadline, server);
	if (error >= 0)
		error = sd_event_add_post(agent->event, &server->post_event, on_post_event, server);
	return error < 0 ? error : 0;
}

void server_stop(struct server *server)
{
	struct connection *connection, *next;

	for (connection = TAILQ_FIRST(&server->connections); connection; connection = next) {
		next = TAILQ_NEXT(connection, link);
		connection_close(connection);
	}
	server_finish_session(server);
	sd_event_source_unref(server->watch);
	sd_event_source_unref(server->pause);
	sd_event_source_unref(server->post_event);
	sd_event_source_unref(server->deadline);
	/* Connections that were never taken may hold descriptors too. */
	socket_drop(NULL, server->listener);
}
