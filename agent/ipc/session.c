// SPDX-License-Identifier: MIT
#include "agent/ipc/session.h"

#include <stdlib.h>
#include <string.h>

#include "agent/report/report.h"
#include "common/to_json.h"
#include "common/clock.h"

/* A build may run a million processes. The totals cover them all; the lists do not. */
#define LISTED_CLIENTS 64
#define LISTED_NOTES 8

#define UNLISTED "some processes are counted but not listed, since "

static void unlist_oldest(struct session *session)
{
	session->user->report_bytes -= json_string_length(json_array_get(session->clients, 0));
	json_array_remove(session->clients, 0);
}

static bool list_client(struct session *session, const struct client *client)
{
	json_t *description = client_to_json(client);
	char *text = json_dumps(description, JSON_COMPACT);
	bool listed;

	if (json_array_size(session->clients) == LISTED_CLIENTS)
		unlist_oldest(session);
	listed = text && session->user->report_bytes + strlen(text) <= REPORT_BYTES_PER_USER &&
		 !json_array_append_new(session->clients, json_string(text));
	if (listed)
		session->user->report_bytes += strlen(text);
	free(text);
	json_decref(description);
	return listed;
}

static json_t *listed_clients(const struct session *session)
{
	json_t *clients = json_array(), *text;
	size_t index;

	json_array_foreach(session->clients, index, text) {
		json_t *client = json_loads(json_string_value(text), 0, NULL);

		/* A short program may have left before the machine's shape was read. */
		json_object_set_new(json_object_get(client, "workload"), "machine",
				    json_string(session->agent->topology.shape));
		json_array_append_new(clients, client);
	}
	return clients;
}

void session_close(struct session *session)
{
	discovery_close(&session->discovery);
	client_group_dissolve(session->agent, &session->group);
	gang_close(&session->gang);
	LIST_REMOVE(session, link);
	while (json_array_size(session->clients))
		unlist_oldest(session);
	json_decref(session->clients);
	json_decref(session->notes);
	free(session);
}

struct session *session_find(const struct sessions *sessions, uid_t uid, uint64_t token)
{
	struct session *session;

	LIST_FOREACH(session, sessions, link)
		if (session->uid == uid && session->token == token)
			break;
	return session;
}

static void add_client(struct session_totals *totals, const struct client *client)
{
	struct controller_stats stats = client_stats(client);

	counts_accumulate(&totals->counts, NULL, &client->view.totals);
	totals->counts.calls_dispatched += stats.iterations;
	totals->counts.calls_committed += stats.committed_iterations;
	totals->processes++;
	totals->regions += stats.regions;
	if (client->source->untuned_forks)
		totals->untuned_forks += client->source->untuned_forks(client);
}

static void on_leave(struct client_group *group, const struct client *client)
{
	struct session *session = container_of(group, struct session, group);

	if (client->view.computes)
		discovery_hasten(&session->discovery);
	if (client_is_hidden(client))
		return;
	add_client(&session->totals, client);
	/* A client's exit cannot be put off, and a thousand may fall in one round. */
	if (user_is_throttled(&session->agent->users, client->view.user, monotonic_ns()))
		session_note(session,
			     UNLISTED "their user has used too much of the agent's CPU time");
	else if (!list_client(session, client))
		session_note(session, UNLISTED
			     "the reports of the user's open runs have reached their memory limit");
}

static void on_store_warning(struct store_group *store, const char *message)
{
	session_note(container_of(store, struct session, group.store), message);
}

struct session *session_open(struct sessions *sessions, struct agent *agent, struct user *user,
			     const struct ucred *peer, const struct corelend_request *request)
{
	struct session *session = calloc(1, sizeof(*session));

	if (!session)
		return NULL;
	*session = (struct session){
		.agent = agent,
		.group = { .store.warn = on_store_warning, .on_leave = on_leave },
		.token = request->run,
		.uid = peer->uid,
		.user = user,
		.settings = request->settings,
		.clients = json_array(),
		.notes = json_array(),
	};
	gang_open(&session->gang, agent, peer, user->uid, &session->settings);
	discovery_open(&session->discovery, agent,
		       &(struct discovery_args){ .owner = *peer,
						 .user = user,
						 .group = &session->group,
						 .settings = &session->settings });
	LIST_INSERT_HEAD(sessions, session, link);
	return session;
}

void session_note(struct session *session, const char *note)
{
	json_t *text = text_to_json(note), *earlier;
	bool known = false;
	size_t index;

	json_array_foreach(session->notes, index, earlier)
		known |= json_equal(earlier, text);
	if (!known && json_array_size(session->notes) < LISTED_NOTES)
		json_array_append(session->notes, text);
	json_decref(text);
}

/*
 * Every client's array @key, in its object @within unless that is NULL, with each item's process.
 */
static json_t *collect(const json_t *clients, const char *within, const char *key)
{
	json_t *items = json_array(), *client, *item;
	size_t index, other;

	json_array_foreach(clients, index, client) {
		json_t *object = within ? json_object_get(client, within) : client;

		json_array_foreach(json_object_get(object, key), other, item) {
			json_t *named = json_pack("{s:O, s:O}", "pid",
						  json_object_get(client, "pid"), "name",
						  json_object_get(client, "name"));

			json_object_update(named, item);
			json_array_append_new(items, named);
		}
	}
	return items;
}

json_t *session_to_json(struct session *session)
{
	struct session_totals totals = session->totals;
	json_t *clients = listed_clients(session), *report;
	size_t budget = REPLY_BUDGET;
	const struct client *client;

	TAILQ_FOREACH(client, &session->agent->clients, link) {
		if (client->group != &session->group || client_is_hidden(client))
			continue;
		add_client(&totals, client);
		if (budget)
			json_array_append_new(clients,
					      report_charge(&budget, client_to_json(client)));
		else
			session_note(session, UNLISTED "too many are still running");
	}
	report = json_pack("{s:s, s:I, s:I}", "platform", session->agent->platform.name,
			   "processes", (json_int_t)totals.processes, "untuned_forks",
			   (json_int_t)totals.untuned_forks);
	json_object_update_new(report, counts_to_json(&totals.counts));
	json_object_set_new(report, "openmp",
			    json_pack("{s:I}", "regions", (json_int_t)totals.regions));
	json_object_set_new(report, "pools", collect(clients, NULL, "pools"));
	json_object_set_new(json_object_get(report, "speculation"), "loops",
			    collect(clients, "speculation", "loops"));
	json_object_set_new(report, "clients", clients);
	json_object_set(report, "notes", session->notes);
	gang_collect(&session->gang);
	gang_report(&session->gang, report);
	return report;
}
