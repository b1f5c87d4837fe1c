// SPDX-License-Identifier: MIT
#include "agent/report/report.h"

#include <math.h>
#include <unistd.h>

#include "agent/report/busy.h"
#include "agent/report/history.h"
#include "common/knobs.h"
#include "common/to_json.h"
#include "common/version.h"
#include "common/clock.h"

static json_t *features_to_json(const struct corelend_counts *counts)
{
	json_t *object = json_object();
	double features[FEATURE_COUNT];

	features_measure(counts, features);
	for (enum feature feature = 0; feature < FEATURE_COUNT; feature++)
		json_object_set_new(object, feature_names[feature],
				    json_real(features[feature]) ?: json_null());
	return object;
}

json_t *counts_to_json(const struct corelend_counts *counts)
{
	return json_pack("{s:{s:I, s:I, s:I, s:o}, s:{s:I, s:I, s:I}, s:I}", "tm", "commits",
			 (json_int_t)counts->commits, "aborts", (json_int_t)counts->aborts,
			 "updates", (json_int_t)counts->updates, "features",
			 features_to_json(counts), "speculation", "calls",
			 (json_int_t)counts->calls, "dispatched",
			 (json_int_t)counts->calls_dispatched, "committed",
			 (json_int_t)counts->calls_committed, "progress",
			 (json_int_t)counts->progress);
}

static json_t *knobs_to_json(const struct corelend_knobs *knobs, unsigned int shown)
{
	json_t *object = json_object();
	char value[KNOB_VALUE_SIZE];

	if (!backend_uses_hardware(knobs->backend))
		shown &= ~(1U << CORELEND_KNOB_BUDGET | 1U << CORELEND_KNOB_CAPACITY);
	for (enum corelend_knob knob = 0; knob < CORELEND_KNOB_COUNT; knob++)
		if (shown & 1U << knob)
			json_object_set_new(object, knob_name(knob),
					    json_string(knob_format(knobs, knob, value)));
	return object;
}

static json_t *workload_to_json(const struct client *client)
{
	/* Slots are reused, so the number ever used is the most that were held at once. */
	return json_pack("{s:s, s:s, s:i, s:i}", "build", client->store.key.build, "machine",
			 client->agent->topology.shape, "threads",
			 (int)saturating_delta(CORELEND_SHARED_SLOT + 1, client->view.task_count),
			 "cpus", usable_cpus(&client->view));
}

json_t *age_to_json(const struct client *client)
{
	uint64_t age_ns = client->head_start_ns +
			  saturating_delta(client->view.joined_ns, monotonic_ns());

	return json_real(round((double)age_ns / MICROSECOND) / 1000);
}

void report_controllers(const struct client *client, const struct report_options *options,
			json_t *object)
{
	for (const struct controller *controller = client->controllers; controller->ops;
	     controller++)
		if (controller->ops->report)
			controller->ops->report(controller->active ? controller->state : NULL,
						options, object);
}

/* Without its history. */
static json_t *state_to_json(const struct client *client, enum report_detail detail)
{
	const struct report_options options = { detail, client_stats(client).knobs };
	json_t *object = json_pack("{s:i, s:I, s:s, s:i, s:o, s:o, s:s, s:o?, s:i, s:b, s:o}",
				   "pid", client->view.pid, "uid", (json_int_t)client->view.uid,
				   "name", client->name, "threads", client->view.threads, "knobs",
				   knobs_to_json(&client->decision.knobs, options.knobs),
				   "lent_cpus", cpus_to_json(&client->decision.lent_cpus), "reason",
				   client->reason, "trouble",
				   client->first_error[0] ? text_to_json(client->first_error) :
							    NULL,
				   "share", client->cpus.grant.share, "bound",
				   client->cpus.grant.enforced, "age_ms", age_to_json(client));

	json_object_update_new(object, counts_to_json(&client->view.totals));
	report_controllers(client, &options, object);
	if (detail == REPORT_ABRIDGED)
		json_object_set_new(object, "abridged", json_true());
	json_object_set_new(object, "workload", workload_to_json(client));
	return object;
}

json_t *client_to_json(const struct client *client)
{
	json_t *object = state_to_json(client, REPORT_FULL);

	json_object_set_new(object, "history",
			    history_to_json(&client->history, client_stats(client).knobs));
	return object;
}

json_t *report_charge(size_t *budget, json_t *object)
{
	if (*budget)
		*budget = saturating_delta(json_dumpb(object, NULL, 0, JSON_COMPACT), *budget);
	return object;
}

bool client_is_visible(const struct client *client, uid_t viewer)
{
	return !client->view.ended && (!viewer || client->handle.uid == viewer) &&
	       !client_is_hidden(client);
}

json_t *identity_to_json(const struct agent *agent)
{
	return json_pack("{s:i, s:s, s:s, s:b}", "pid", getpid(), "platform", agent->platform.name,
			 "version", CORELEND_VERSION, "dry_run", agent->configuration.dry_run);
}

json_t *process_to_json(const struct agent *agent, uid_t viewer, pid_t pid)
{
	json_t *clients = json_array();
	const struct client *client;

	TAILQ_FOREACH(client, &agent->clients, link)
		if (client->handle.pid == pid && client_is_visible(client, viewer))
			json_array_append_new(clients, client_to_json(client));
	return json_pack("{s:o, s:o, s:o?}", "agent", identity_to_json(agent), "clients", clients,
			 "busy", busy_to_json(agent, viewer, pid));
}

json_t *status_to_json(const struct agent *agent, uid_t viewer)
{
	json_t *clients = json_array();
	size_t budget = REPLY_BUDGET;
	const struct client *client;

	TAILQ_FOREACH(client, &agent->clients, link)
		if (client_is_visible(client, viewer))
			json_array_append_new(
				clients,
				report_charge(&budget,
					      state_to_json(client, budget ? REPORT_FULL :
									     REPORT_ABRIDGED)));
	/* With no client there are no rounds, and nothing is known of the cores. */
	return json_pack("{s:o, s:o?, s:o, s:o?}", "agent", identity_to_json(agent), "idle_cpus",
			 TAILQ_EMPTY(&agent->clients) ? NULL : cpus_to_json(&agent->arbiter.idle),
			 "clients", clients, "busy", busy_to_json(agent, viewer, 0));
}
