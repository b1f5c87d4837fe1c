// SPDX-License-Identifier: MIT
/* What "corelend top" asks for every second: little enough that a thousand clients delay no round. */
#include "agent/controllers/pools/pools.h"
#include "agent/report/report.h"
#include "common/cpus.h"

static json_t *describe_briefly(const struct client *client)
{
	const struct corelend_counts *totals = &client->totals;
	json_t *object = json_pack(
		"{s:i, s:s, s:o, s:o, s:s, s:o, s:o, s:{s:f}, s:{s:I, s:I}, s:{s:I, s:I, s:I, s:o}}",
		"pid", client->handle.pid, "name", client->name, "configuration",
		describe_configuration(client, &client->decision.knobs), "lent_cpus",
		describe_cpus(&client->decision.lent_cpus), "reason", client->reason, "age_ms",
		describe_age(client), "work", describe_work(&client->history), "tuning", "gain",
		client->tuner.gain, "tm", "commits", (json_int_t)totals->commits, "aborts",
		(json_int_t)totals->aborts, "speculation", "calls", (json_int_t)totals->calls,
		"dispatched", (json_int_t)totals->calls_dispatched, "committed",
		(json_int_t)totals->calls_committed, "saved_ms",
		totals->calls ? describe_saving(client) : json_real(0));

	if (teams_regions(client))
		json_object_set_new(object, "openmp",
				    json_pack("{s:i}", "cpus", client->teams->cpus));
	return object;
}

json_t *describe_overview(const struct agent *agent, uid_t viewer)
{
	struct corelend_cpus lent = { 0 };
	json_t *clients = json_array();
	const struct client *client;

	TAILQ_FOREACH(client, &agent->clients, link) {
		for_each_cpu_in(cpu, &client->decision.lent_cpus)
			cpus_add(&lent, cpu);
		if (describe_is_visible(client, viewer))
			json_array_append_new(clients, describe_briefly(client));
	}
	return json_pack("{s:o, s:o, s:o}", "agent", describe_identity(agent), "lent_cpus",
			 describe_cpus(&lent), "clients", clients);
}
