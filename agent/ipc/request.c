// SPDX-License-Identifier: MIT
#include "agent/ipc/request.h"

#include <stdio.h>
#include <sys/param.h>

#include "agent/join.h"
#include "agent/named/named.h"
#include "agent/report/report.h"
#include "agent/sources/channel.h"
#include "common/clock.h"
#include "common/knobs.h"

#define REFUSAL_SIZE 160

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
	else if (connection_is_throttled(connection))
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

	if (!peer_is_trusted(&connection->peer))
		return "only the agent's own user may hand a client over";
	if (packet->count != 2 || !settings_valid(&request->settings))
		return "the hand-over message is incomplete or invalid";
	args.user = agent_user(agent, request->uid);
	refusal = args.user ? client_join(agent, &args) : OUT_OF_MEMORY;
	if (!refusal)
		connection_reply(connection, json_object());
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
		connection_reply(connection, names);
	return refusal;
}

const char *request_handle(struct connection *connection, const struct corelend_name_request *whole,
			   size_t size, struct packet *packet)
{
	const struct corelend_request *request = &whole->head;
	struct agent *agent = connection->server->agent;
	uid_t viewer = connection->peer.uid;

	if (size >= sizeof(request->version) && request->version != CORELEND_UAPI_VERSION)
		return refuse_version(connection, request, size);
	if (size != (is_about_names(request) ? sizeof(*whole) : sizeof(*request)))
		return "the request has the wrong size";
	if (connection->has_fds && request->kind != CORELEND_REQUEST_JOIN)
		return "only a join request may carry a descriptor";
	if (connection_is_throttled(connection) && request->kind != CORELEND_REQUEST_JOIN &&
	    request->kind != CORELEND_REQUEST_OPEN_RUN)
		return THROTTLED;
	if (connection->session && !connection->report_ns &&
	    request->kind == CORELEND_REQUEST_REPORT)
		connection->wants_report = true;
	else if (connection->session)
		return "a run may ask only for its report";
	else if (request->kind == CORELEND_REQUEST_JOIN)
		join(connection, request, packet);
	else if (request->kind == CORELEND_REQUEST_HAND_OVER)
		return take_over(connection, request, packet);
	else if (request->kind == CORELEND_REQUEST_OPEN_RUN)
		return open_session(connection, request);
	else if (request->kind == CORELEND_REQUEST_STATUS)
		connection_reply(connection, status_to_json(agent, viewer));
	else if (request->kind == CORELEND_REQUEST_OVERVIEW)
		connection_reply(connection, overview_to_json(agent, viewer));
	else if (request->kind == CORELEND_REQUEST_CLIENT)
		connection_reply(connection, process_to_json(agent, viewer, request->pid));
	else if (is_about_names(request))
		return serve_names(connection, whole);
	else
		return "the request is of an unknown kind, or is not valid on this connection";
	return NULL;
}
