// SPDX-License-Identifier: MIT
/*
 * The listener has one queue for everyone, so it is emptied as fast as can be, into a list for each
 * user. Those lists are then served in turn.
 */
#include "agent/ipc/server.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "agent/fd/channel_lock.h"
#include "agent/fd/deferred_close.h"
#include "agent/join.h"
#include "agent/loop.h"
#include "agent/named/named.h"
#include "agent/report/report.h"
#include "agent/sources/channel.h"
#include "common/knobs.h"
#include "common/protocol.h"
#include "common/clock.h"

/* Connections are accepted for this long at a time, so that a flood cannot hold up the rounds. */
#define ACCEPT_SLICE (20 * MILLISECOND)

/* Each user is then served for this long: some twenty joins. */
#define USER_SLICE (5 * MILLISECOND)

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

#define REFUSAL_SIZE 160
#define CANNOT_REPLY \
	"the agent cannot create a reply: its limit on file size, descriptors or memory is too low"
#define THROTTLED "its user has used too much of the agent's CPU time; try again in a moment"

_Static_assert(STUCK_PER_USER + PACKET_CAPACITY + CLIENTS_PER_USER <= DEFERRED_CLOSES_PER_USER,
	       "the helper's main thread must never have to close what a user sent");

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
	bool silent, has_fds;
	struct session *session;
	uint64_t accepted_ns, report_ns;
};

/* The agent's own user could stop it outright, and so needs no guarding against. */
static bool is_trusted(const struct ucred *peer)
{
	return peer->uid == geteuid();
}

static void drop_socket(const struct user *user, int socket)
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

static void hang_up(struct connection *connection)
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
	if (server->defers_finish && connection->session && is_trusted(&connection->peer)) {
		server_finish_session(server);
		server->finishing = connection->socket;
	} else {
		drop_socket(connection->user, connection->socket);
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

static void refuse(struct user *user, int socket, const struct ucred *peer, const char *why)
{
	user_log(user, LOG_WARNING, "refused process %d of user %u: %s", peer->pid, peer->uid, why);
	reply(user, socket, json_pack("{s:s}", "error", why));
}

static bool is_throttled(const struct connection *connection)
{
	return !is_trusted(&connection->peer) &&
	       user_is_throttled(&connection->server->agent->users, connection->user,
				 monotonic_ns());
}

static struct session *find_session(const struct connection *connection, uint64_t token)
{
	const struct sessions *sessions = &connection->server->sessions;
	struct session *own = session_find(sessions, connection->peer.uid, token);

	/* What root runs may drop its privileges, as servers do. */
	return own ?: session_find(sessions, 0, token);
}

/* The runtime reads no reply, so the user hears of it through the session. */
static void refuse_join(struct connection *connection, uint64_t token, const char *refusal)
{
	struct session *session = find_session(connection, token);
	char note[PLATFORM_ERROR_SIZE + 32];

	connection->server->agent->totals.refused++;
	user_log(connection->user, LOG_WARNING, "process %d runs untuned: %s", connection->peer.pid,
		 refusal);
	snprintf(note, sizeof(note), "a process ran untuned: %s", refusal);
	if (session)
		session_note(session, note);
}

/* Returns NULL once @packet has a descriptor and no other. */
static const char *find_channel(struct connection *connection, struct packet *packet)
{
	uint64_t began_ns = monotonic_ns(), now_ns;
	const char *refusal;

	if (!connection->has_fds && !packet->count)
		return "it could not create a channel: check whether ulimit -f or ulimit -n is too low";
	if (!connection->has_fds)
		return packet->count == 1 ? NULL :
					    "it sent more than one descriptor as its channel";
	packet->count = 1;
	refusal = fd_proxy_fetch(&connection->server->agent->fd_proxy, connection->user->uid,
				 connection->socket, packet->descriptors);
	now_ns = monotonic_ns();
	/* Charged for the helper's work on its packet, but not for a wait for the helper. */
	if (refusal)
		user_charge(connection->user, MIN(now_ns - began_ns, USER_SLICE), now_ns);
	return refusal;
}

static void join(struct connection *connection, const struct corelend_request *request,
		 struct packet *packet)
{
	struct session *session = find_session(connection, request->run);
	struct join_args args = {
		.user = connection->user,
		.uid = connection->peer.uid,
		.pid = connection->peer.pid,
		.build_id = request->build_id,
		.source = &channel_source,
		.source_arg = &(struct channel_args){ .fd = packet->descriptors },
	};
	const char *refusal;

	if (session) {
		args.group = &session->group;
		args.settings = session->settings;
	}
	/* Its user's settings went with the session, and tuning it might go against them. */
	if (request->run && !session)
		refusal = "the \"corelend run\" that started it has exited";
	else if (is_throttled(connection))
		refusal = THROTTLED;
	else
		refusal = find_channel(connection, packet) ?:
				  client_join(connection->server->agent, &args);
	if (refusal)
		refuse_join(connection, request->run, refusal);
}

static const char *take_over(struct connection *connection, const struct corelend_request *request,
			     struct packet *packet)
{
	struct agent *agent = connection->server->agent;
	struct join_args args = {
		.uid = request->uid,
		.pid = request->pid,
		.pidfd = &packet->descriptors[1],
		.build_id = request->build_id,
		.settings = request->settings,
		.source = &channel_source,
		.source_arg = &(struct channel_args){ .fd = packet->descriptors, .adopted = true },
	};
	const char *refusal;

	if (!is_trusted(&connection->peer))
		return "only the agent's own user may hand a client over";
	if (packet->count != 2 || !settings_valid(&request->settings))
		return "the hand-over message is incomplete or invalid";
	args.user = agent_user(agent, request->uid);
	refusal = args.user ? client_join(agent, &args) : OUT_OF_MEMORY;
	if (!refusal)
		reply(connection->user, connection->socket, json_object());
	return refusal;
}

static const char *open_session(struct connection *connection,
				const struct corelend_request *request)
{
	struct server *server = connection->server;

	if (!settings_valid(&request->settings))
		return "the settings are not valid";
	if (!request->run || session_find(&server->sessions, connection->peer.uid, request->run))
		return "the run's token is zero or in use";
	connection->session = session_open(&server->sessions, server->agent, connection->user,
					   &connection->peer, request);
	return connection->session ? NULL : OUT_OF_MEMORY;
}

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
		reply(connection->user, connection->socket, session_to_json(connection->session));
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

static const char *refuse_version(struct connection *connection,
				  const struct corelend_request *request, size_t size)
{
	static char refusal[REFUSAL_SIZE];

	snprintf(
		refusal, sizeof(refusal),
		"it speaks version %u of corelend's interface, and the agent version %u: install both from one release, and restart the agent",
		request->version, CORELEND_UAPI_VERSION);
	if (size < offsetof(struct corelend_request, settings) ||
	    request->kind != CORELEND_REQUEST_JOIN)
		return refusal;
	refuse_join(connection, request->run, refusal);
	return NULL;
}

static bool is_about_names(const struct corelend_request *request)
{
	return request->kind == CORELEND_REQUEST_ATTACH ||
	       request->kind == CORELEND_REQUEST_DETACH || request->kind == CORELEND_REQUEST_NAMES;
}

static const char *serve_names(struct connection *connection,
			       const struct corelend_name_request *request)
{
	json_t *names = NULL;
	const char *refusal = named_serve(connection->server->agent, &connection->peer, request,
					  &names);

	if (!refusal)
		reply(connection->user, connection->socket, names);
	return refusal;
}

/* Returns NULL, or why the request is refused. Only one about names fills all of @whole. */
static const char *handle_request(struct connection *connection,
				  const struct corelend_name_request *whole, size_t size,
				  struct packet *packet)
{
	const struct corelend_request *request = &whole->head;
	struct agent *agent = connection->server->agent;
	struct user *user = connection->user;
	uid_t viewer = connection->peer.uid;

	if (size >= sizeof(request->version) && request->version != CORELEND_UAPI_VERSION)
		return refuse_version(connection, request, size);
	if (size != (is_about_names(request) ? sizeof(*whole) : sizeof(*request)))
		return "the request has the wrong size";
	if (connection->has_fds && request->kind != CORELEND_REQUEST_JOIN)
		return "only a join request may carry a descriptor";
	if (is_throttled(connection) && request->kind != CORELEND_REQUEST_JOIN &&
	    request->kind != CORELEND_REQUEST_OPEN_RUN)
		return THROTTLED;
	if (connection->session && !connection->report_ns &&
	    request->kind == CORELEND_REQUEST_REPORT)
		report(connection);
	else if (connection->session)
		return "a run may ask only for its report";
	else if (request->kind == CORELEND_REQUEST_JOIN)
		join(connection, request, packet);
	else if (request->kind == CORELEND_REQUEST_HAND_OVER)
		return take_over(connection, request, packet);
	else if (request->kind == CORELEND_REQUEST_OPEN_RUN)
		return open_session(connection, request);
	else if (request->kind == CORELEND_REQUEST_STATUS)
		reply(user, connection->socket, status_to_json(agent, viewer));
	else if (request->kind == CORELEND_REQUEST_OVERVIEW)
		reply(user, connection->socket, overview_to_json(agent, viewer));
	else if (request->kind == CORELEND_REQUEST_CLIENT)
		reply(user, connection->socket, process_to_json(agent, viewer, request->pid));
	else if (is_about_names(request))
		return serve_names(connection, whole);
	else
		return "the request is of an unknown kind, or is not valid on this connection";
	return NULL;
}

/* Returns false if there was nothing to do. Otherwise it may be gone afterwards. */
static bool serve(struct connection *connection)
{
	struct corelend_name_request request = { 0 };
	struct user *user = connection->user;
	struct packet packet = { 0 };
	const char *refusal = NULL;
	ssize_t size = is_trusted(&connection->peer) ?
			       protocol_receive_packet(connection->socket, &request,
						       sizeof(request), &packet, PACKET_CAPACITY) :
			       protocol_receive_plain(connection->socket, &request, sizeof(request),
						      &connection->has_fds);

	if (size == -EAGAIN) {
		/* Even looking takes time, where there are thousands. */
		if (!connection->silent ||
		    monotonic_ns() - connection->accepted_ns < LONGEST_SILENCE ||
		    !is_throttled(connection))
			return false;
		refusal = THROTTLED;
	}
	if (connection->silent)
		TAILQ_REMOVE(&user->silent, connection, queue_link);
	connection->silent = false;
	if (size > 0)
		refusal = handle_request(connection, &request, size, &packet);
	for (size_t index = 0; index < packet.count; index++)
		if (packet.descriptors[index] >= 0)
			close(packet.descriptors[index]);
	if (refusal)
		refuse(user, connection->socket, &connection->peer, refusal);
	if (size <= 0 || refusal || !connection->session || connection->has_fds)
		hang_up(connection);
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
		refuse(user, socket, &peer, refusal);
	if (refusal)
		drop_socket(user, socket);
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
		hang_up(connection);
	}
	server_finish_session(server);
	sd_event_source_unref(server->watch);
	sd_event_source_unref(server->pause);
	sd_event_source_unref(server->post_event);
	sd_event_source_unref(server->deadline);
	/* Connections that were never taken may hold descriptors too. */
	drop_socket(NULL, server->listener);
}
