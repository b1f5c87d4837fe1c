// SPDX-License-Identifier: MIT
#include "agent/session.h"

#include <stdlib.h>
#include <string.h>

#include "agent/controllers/pools/pools.h"
#include "agent/report/report.h"

/* A build may run a million processes. The totals cover them all; the lists do not. */
#define LISTED_CLIENTS 64
#define LISTED_NOTES 8

#define UNLISTED "some processes are counted but not listed, since "

struct run *run_open(struct agent *agent, struct user *user, uid_t uid,
		     const struct corelend_request *request)
{
	struct run *run = calloc(1, sizeof(*run));

	if (!run)
		return NULL;
	*run = (struct run){
		.agent = agent,
		.token = request->run,
		.uid = uid,
		.user = user,
		.settings = request->settings,
		.clients = json_array(),
		.notes = json_array(),
	};
	LIST_INSERT_HEAD(&agent->runs, run, link);
	return run;
}

static void unlist_oldest(struct run *run)
{
	run->user->report_bytes -= json_string_length(json_array_get(run->clients, 0));
	json_array_remove(run->clients, 0);
}

static bool list_client(struct run *run, const struct client *client)
{
	json_t *description = describe_client(client);
	char *text = json_dumps(description, JSON_COMPACT);
	bool listed;

	if (json_array_size(run->clients) == LISTED_CLIENTS)
		unlist_oldest(run);
	listed = text && run->user->report_bytes + strlen(text) <= REPORT_BYTES_PER_USER &&
		 !json_array_append_new(run->clients, json_string(text));
	if (listed)
		run->user->report_bytes += strlen(text);
	free(text);
	json_decref(description);
	return listed;
}

static json_t *listed_clients(const struct run *run)
{
	json_t *clients = json_array(), *text;
	size_t index;

	json_array_foreach(run->clients, index, text) {
		json_t *client = json_loads(json_string_value(text), 0, NULL);

		/* A short program may have left before the machine's shape was read. */
		json_object_set_new(json_object_get(client, "workload"), "machine",
				    json_string(run->agent->topology.shape));
		json_array_append_new(clients, client);
	}
	return clients;
}

void run_close(struct run *run)
{
	struct client *client;

	TAILQ_FOREACH(client, &run->agent->clients, link)
		if (client->run == run)
			client->run = NULL;
	memory_release_run(run);
	LIST_REMOVE(run, link);
	while (json_array_size(run->clients))
		unlist_oldest(run);
	json_decref(run->clients);
	json_decref(run->notes);
	free(run);
}

struct run *run_find(struct agent *agent, uid_t uid, uint64_t token)
{
	struct run *run;

	LIST_FOREACH(run, &agent->runs, link)
		if (run->uid == uid && run->token == token)
			break;
	return run;
}

static uint32_t untuned_forks_of(const struct client *client)
{
	uint32_t count = 0;

	client_read(client, header.untuned_forks, &count);
	return count;
}

void run_account(struct run *run, const struct client *client)
{
	counts_accumulate(&run->totals, NULL, &client->totals);
	run->processes++;
	run->regions += teams_regions(client);
	run->untuned_forks += untuned_forks_of(client);
	/* A departure cannot be put off, and a thousand may fall in one round. */
	if (user_is_throttled(&run->agent->users, client->user, monotonic_ns()))
		run_note(run, UNLISTED "their user has had too much of the agent's time");
	else if (!list_client(run, client))
		run_note(run, UNLISTED "the user's open runs hold too much");
}

void run_note(struct run *run, const char *note)
{
	json_t *text = describe_text(note), *earlier;
	bool known = false;
	size_t index;

	json_array_foreach(run->notes, index, earlier)
		known |= json_equal(earlier, text);
	if (!known && json_array_size(run->notes) < LISTED_NOTES)
		json_array_append(run->notes, text);
	json_decref(text);
}

json_t *run_report(struct run *run)
{
	struct corelend_counts totals = run->totals;
	json_t *clients = listed_clients(run), *report;
	uint64_t processes = run->processes, regions = run->regions, forks = run->untuned_forks;
	size_t room = DESCRIPTION_ROOM;
	const struct client *client;

	TAILQ_FOREACH(client, &run->agent->clients, link) {
		if (client->run != run)
			continue;
		counts_accumulate(&totals, NULL, &client->totals);
		processes++;
		regions += teams_regions(client);
		forks += untuned_forks_of(client);
		if (room)
			json_array_append_new(clients,
					      describe_within(&room, describe_client(client)));
		else
			run_note(run, UNLISTED "too many are still running");
	}
	report = json_pack("{s:s, s:I, s:I}", "platform", run->agent->platform.name, "processes",
			   (json_int_t)processes, "untuned_forks", (json_int_t)forks);
	json_object_update_new(report, describe_counts(&totals));
	json_object_set_new(report, "openmp", json_pack("{s:I}", "regions", (json_int_t)regions));
	json_object_set_new(report, "clients", clients);
	json_object_set(report, "notes", run->notes);
	return report;
}
