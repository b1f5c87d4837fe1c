// SPDX-License-Identifier: MIT
#include "agent/run.h"

#include <stdlib.h>

#include "agent/describe.h"
#include "agent/teams/teams.h"

/* A build may run a million processes. The totals cover them all; the lists do not. */
#define LISTED_CLIENTS 64
#define LISTED_NOTES 8

struct run *run_open(struct agent *agent, uid_t uid, const struct corelend_request *request)
{
	struct run *run = calloc(1, sizeof(*run));

	if (!run)
		return NULL;
	*run = (struct run){
		.agent = agent,
		.token = request->run,
		.uid = uid,
		.settings = request->settings,
		.clients = json_array(),
		.notes = json_array(),
	};
	LIST_INSERT_HEAD(&agent->runs, run, link);
	return run;
}

void run_close(struct run *run)
{
	struct client *client;

	TAILQ_FOREACH(client, &run->agent->clients, link)
		if (client->run == run)
			client->run = NULL;
	LIST_REMOVE(run, link);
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

void run_account(struct run *run, const struct client *client)
{
	counts_accumulate(&run->totals, NULL, &client->totals);
	run->processes++;
	run->regions += teams_regions(client);
	json_array_append_new(run->clients, describe_client(client));
	if (json_array_size(run->clients) > LISTED_CLIENTS)
		json_array_remove(run->clients, 0);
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

json_t *run_report(const struct run *run)
{
	struct corelend_counts totals = run->totals;
	json_t *clients = json_copy(run->clients), *report;
	uint64_t processes = run->processes, regions = run->regions;
	const struct client *client;

	TAILQ_FOREACH(client, &run->agent->clients, link) {
		if (client->run != run)
			continue;
		counts_accumulate(&totals, NULL, &client->totals);
		processes++;
		regions += teams_regions(client);
		json_array_append_new(clients, describe_client(client));
	}
	report = json_pack("{s:s, s:I}", "platform", run->agent->platform.name, "processes",
			   (json_int_t)processes);
	json_object_update_new(report, describe_counts(&totals));
	json_object_set_new(report, "openmp", json_pack("{s:I}", "regions", (json_int_t)regions));
	json_object_set_new(report, "clients", clients);
	json_object_set(report, "notes", run->notes);
	return report;
}
