// SPDX-License-Identifier: MIT
/* What "corelend top" asks for every second: so little that a thousand clients delay no round. */
#include "agent/report/busy.h"
#include "agent/report/history.h"
#include "agent/report/report.h"
#include "common/cpus.h"
#include "common/to_json.h"

static json_t *summary_to_json(const struct client *client)
{
	const struct report_options options = { REPORT_OVERVIEW, client_stats(client).knobs };
	const struct corelend_counts *totals = &client->view.totals;
	json_t *object =
		json_pack("{s:i, s:s, s:o, s:o, s:s, s:o, s:o, s:{s:I, s:I}, s:{s:I, s:I, s:I}}",
			  "pid", client->view.pid, "name", client->name, "configuration",
			  configuration_to_json(&client->decision.knobs, options.knobs),
			  "lent_cpus", cpus_to_json(&client->decision.lent_cpus), "reason",
			  client->reason, "age_ms", age_to_json(client), "work",
			  work_to_json(&client->history), "tm", "commits",
			  (json_int_t)totals->commits, "aborts", (json_int_t)totals->aborts,
			  "speculation", "calls", (json_int_t)totals->calls, "dispatched",
			  (json_int_t)totals->calls_dispatched, "committed",
			  (json_int_t)totals->calls_committed);

	report_controllers(client, &options, object);
	return object;
}

json_t *overview_to_json(const struct agent *agent, uid_t viewer)
{
	struct corelend_cpus lent = { 0 };
	json_t *clients = json_array();
	const struct client *client;

	TAILQ_FOREACH(client, &agent->clients, link) {
		for_each_cpu_in(cpu, &client->decision.lent_cpus)
			cpus_add(&lent, cpu);
		if (client_is_visible(client, viewer))
			json_array_append_new(clients, summary_to_json(client));
	}
	return json_pack("{s:o, s:o, s:o, s:o?}", "agent", identity_to_json(agent), "lent_cpus",
			 cpus_to_json(&lent), "clients", clients, "busy",
			 busy_to_json(agent, viewer, 0));
}
