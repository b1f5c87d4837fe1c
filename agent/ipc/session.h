/* SPDX-License-Identifier: MIT */
/* One "corelend run": the settings for a tree of processes, and what became of them. */
#ifndef CORELEND_AGENT_IPC_SESSION_H
#define CORELEND_AGENT_IPC_SESSION_H

#include <corelend/socket.h>
#include <jansson.h>

#include "agent/client.h"
#include "agent/gang/gang.h"
#include "agent/sources/discovery.h"

/**
 * struct session - lasts as long as the connection that opened it
 * @link: among the open sessions
 * @agent: whose
 * @group: its clients
 * @token: by which its processes name it when they join
 * @uid: who opened it
 * @user: whose limits that counts against
 * @settings: for its clients
 * @gang: its processes, as gang scheduling knows them
 * @discovery: finds those of them that compute
 * @totals: of the clients that have left
 * @clients: the JSON of each of those as a string, which takes a tenth of the memory
 * @notes: what its user is to be told
 */
struct session {
	LIST_ENTRY(session) link;
	struct agent *agent;
	struct client_group group;
	uint64_t token;
	uid_t uid;
	struct user *user;
	struct corelend_settings settings;
	struct gang_run gang;
	struct discovery discovery;
	struct session_totals {
		struct corelend_counts counts;
		uint64_t processes, regions, untuned_forks;
	} totals;
	json_t *clients;
	json_t *notes;
};

LIST_HEAD(sessions, session);

/* Returns NULL when out of memory. */
struct session *session_open(struct sessions *sessions, struct agent *agent, struct user *user,
			     const struct ucred *peer, const struct corelend_request *request);

/* Clients that outlive their session keep its settings. */
void session_close(struct session *session);

struct session *session_find(const struct sessions *sessions, uid_t uid, uint64_t token);

/* Adds something that the user should be told, once however many processes it concerns. */
void session_note(struct session *session, const char *note);

json_t *session_to_json(struct session *session);

#endif
