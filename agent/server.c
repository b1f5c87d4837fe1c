// SPDX-License-Identifier: MIT
#include "agent/server.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/describe.h"
#include "agent/knobs.h"
#include "agent/run.h"
#include "agent/wire.h"

/* At most this many at a time, so that a flood of connections cannot hold up the rounds. */
#define ADMISSION_BATCH 256

/* How long to stop listening when the agent is out of descriptors. */
#define PAUSE_US 100000

struct connection {
	TAILQ_ENTRY(connection) link;
	struct server *server;
	int socket;
	sd_event_source *watch;
	struct ucred peer;
	struct run *run; /* NULL until its first packet, after which only a run's stays open */
};

static void hang_up(struct connection *connection)
{
	if (connection->run)
		run_close(connection->run);
	TAILQ_REMOVE(&connection->server->connections, connection, link);
	sd_event_source_unref(connection->watch);
	close(connection->socket);
	free(connection);
}

static void reply(int socket, json_t *object)
{
	wire_send_json(socket, object);
	json_decref(object);
}

static void refuse(int socket, const struct ucred *peer, const char *why)
{
	agent_log("refused process %d of user %u: %s", peer->pid, peer->uid, why);
	reply(socket, json_pack("{s:s}", "error", why));
}

static void join(struct connection *connection, const struct corelend_request *request, int memfd)
{
	struct agent *agent = connection->server->agent;
	/* What root runs may drop its privileges, as servers do. */
	struct run *run = run_find(agent, connection->peer.uid, request->run) ?:
				  run_find(agent, 0, request->run);
	/* Its user's settings went with the run, and tuning it might go against them. */
	const char *refusal = request->run && !run ?
				      "the run that it belongs to is over" :
				      client_join(agent, &connection->peer, memfd, request, run);
	char note[PLATFORM_ERROR_SIZE + 32];

	if (!refusal)
		return;
	agent_log("process %d runs untuned: %s", connection->peer.pid, refusal);
	snprintf(note, sizeof(note), "a process ran untuned: %s", refusal);
	if (run)
		run_note(run, note);
}

static const char *open_run(struct connection *connection, const struct corelend_request *request)
{
	struct agent *agent = connection->server->agent;

	if (!settings_valid(&request->settings))
		return "the settings are not valid";
	if (!request->run || run_find(agent, connection->peer.uid, request->run))
		return "the run's token is zero or in use";
	connection->run = run_open(agent, connection->peer.uid, request);
	return connection->run ? NULL : "the agent is out of memory";
}

static void report(struct connection *connection)
{
	/* A short program may have come and gone, with its channel still in the queue. */
	server_admit(connection->server);
	agent_round(connection->server->agent);
	reply(connection->socket, run_report(connection->run));
}

/* Returns NULL, or why the request is refused. */
static const char *obey(struct connection *connection, const struct corelend_request *request,
			size_t size, int passed)
{
	if (size < sizeof(request->version) || request->version != CORELEND_UAPI_VERSION)
		return "it and the agent are from different versions of corelend: restart the agent";
	if (size != sizeof(*request))
		return "the request has the wrong size";
	if (connection->run && request->kind == CORELEND_REQUEST_REPORT)
		report(connection);
	else if (connection->run)
		return "a run may ask only for its report";
	else if (request->kind == CORELEND_REQUEST_JOIN)
		join(connection, request, passed);
	else if (request->kind == CORELEND_REQUEST_OPEN_RUN)
		return open_run(connection, request);
	else if (request->kind == CORELEND_REQUEST_STATUS)
		reply(connection->socket,
		      describe_agent(connection->server->agent, connection->peer.uid));
	else if (request->kind == CORELEND_REQUEST_OVERVIEW)
		reply(connection->socket,
		      describe_overview(connection->server->agent, connection->peer.uid));
	else if (request->kind == CORELEND_REQUEST_CLIENT)
		reply(connection->socket, describe_process(connection->server->agent,
							   connection->peer.uid, request->pid));
	else
		return "the request is of an unknown kind, or out of place";
	return NULL;
}

static void serve(struct connection *connection)
{
	struct corelend_request request;
	const char *refusal = NULL;
	int passed;
	ssize_t size = wire_receive(connection->socket, &request, sizeof(request), &passed);

	if (size == -EAGAIN)
		return;
	if (size > 0)
		refusal = obey(connection, &request, size, passed);
	if (passed >= 0)
		close(passed);
	if (refusal)
		refuse(connection->socket, &connection->peer, refusal);
	if (size <= 0 || refusal || request.kind != CORELEND_REQUEST_OPEN_RUN)
		hang_up(connection);
}

static int on_packet(sd_event_source *watch, int socket, uint32_t events, void *connection)
{
	serve(connection);
	return 0;
}

static const char *take(struct server *server, int socket, const struct ucred *peer)
{
	struct connection *connection;
	unsigned int same_user = 0;

	TAILQ_FOREACH(connection, &server->connections, link)
		same_user += connection->peer.uid == peer->uid;
	if (same_user >= CONNECTIONS_PER_USER)
		return "the user already has the greatest number of connections allowed";
	connection = calloc(1, sizeof(*connection));
	if (!connection || sd_event_add_io(server->agent->event, &connection->watch, socket,
					   EPOLLIN, on_packet, connection) < 0) {
		free(connection);
		return "the agent is out of memory";
	}
	connection->server = server;
	connection->socket = socket;
	connection->peer = *peer;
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
	struct ucred peer = { 0 };
	const char *refusal;

	if (socket < 0) {
		if (errno == EAGAIN)
			return false;
		agent_log("cannot take a connection: %s", strerror(errno));
		sd_event_source_set_enabled(server->watch, SD_EVENT_OFF);
		sd_event_source_set_time_relative(server->pause, PAUSE_US);
		sd_event_source_set_enabled(server->pause, SD_EVENT_ONESHOT);
		return false;
	}
	if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }))
		refusal = "it has no credentials";
	else
		refusal = take(server, socket, &peer);
	if (refusal) {
		refuse(socket, &peer, refusal);
		close(socket);
	}
	return true;
}

void server_admit(struct server *server)
{
	struct connection *connection, *next;

	for (int count = 0; count < ADMISSION_BATCH && accept_one(server); count++)
		;
	/* Oldest first, so that a run is open before any of its processes is heard. */
	for (connection = TAILQ_FIRST(&server->connections); connection; connection = next) {
		next = TAILQ_NEXT(connection, link);
		if (!connection->run)
			serve(connection);
	}
}

static int on_connection(sd_event_source *watch, int listener, uint32_t events, void *server)
{
	server_admit(server);
	return 0;
}

int server_start(struct server *server, struct agent *agent, int listener)
{
	int error;

	*server = (struct server){ .agent = agent, .listener = listener };
	TAILQ_INIT(&server->connections);
	error = sd_event_add_io(agent->event, &server->watch, listener, EPOLLIN, on_connection,
				server);
	if (error >= 0)
		error = sd_event_add_time(agent->event, &server->pause, CLOCK_MONOTONIC, 0, 0,
					  on_pause_over, server);
	return error < 0 ? error : 0;
}

void server_stop(struct server *server)
{
	struct connection *connection, *next;

	for (connection = TAILQ_FIRST(&server->connections); connection; connection = next) {
		next = TAILQ_NEXT(connection, link);
		hang_up(connection);
	}
	sd_event_source_unref(server->watch);
	sd_event_source_unref(server->pause);
	close(server->listener);
}
