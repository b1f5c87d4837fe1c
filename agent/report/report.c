// SPDX-License-Identifier: MIT
#include "agent/report/report.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/controllers/pools/pools.h"
#include "common/cpus.h"
#include "common/escape.h"
#include "common/knobs.h"
#include "common/units.h"
#include "common/version.h"

json_t *describe_text(const char *text)
{
	char *escaped = malloc(ESCAPED_SIZE(strlen(text)));
	json_t *string = escaped ? json_string(escape_text(text, escaped)) : NULL;

	free(escaped);
	return string;
}

static json_t *describe_features(const struct corelend_counts *counts)
{
	json_t *object = json_object();
	double features[FEATURE_COUNT];

	features_measure(counts, features);
	for (enum feature feature = 0; feature < FEATURE_COUNT; feature++)
		json_object_set_new(object, feature_names[feature],
				    json_real(features[feature]) ?: json_null());
	return object;
}

json_t *describe_counts(const struct corelend_counts *counts)
{
	return json_pack("{s:{s:I, s:I, s:I, s:o}, s:{s:I, s:I, s:I}, s:I}", "tm", "commits",
			 (json_int_t)counts->commits, "aborts", (json_int_t)counts->aborts,
			 "updates", (json_int_t)counts->updates, "features",
			 describe_features(counts), "speculation", "calls",
			 (json_int_t)counts->calls, "dispatched",
			 (json_int_t)counts->calls_dispatched, "committed",
			 (json_int_t)counts->calls_committed, "progress",
			 (json_int_t)counts->progress);
}

json_t *describe_cpus(const struct corelend_cpus *cpus)
{
	char text[CPUS_TEXT_SIZE];

	return json_string(cpus_format(cpus, text, sizeof(text)));
}

/* Returns a bit for each knob that changes anything for the client, by what it has done so far. */
static unsigned int applicable_knobs(const struct client *client)
{
	bool has_transactions = client->shape.backends || client->totals.commits;
	unsigned int knobs = client->totals.calls ? KNOBS_OF_CALLS : 0;

	if (has_transactions || client->totals.progress)
		knobs |= knobs_of_search(has_transactions);
	if (client->teams && client->teams->resizable)
		knobs |= 1U << CORELEND_KNOB_THREADS;
	if (client->decision.knobs.placement)
		knobs |= 1U << CORELEND_KNOB_PLACEMENT;
	return knobs;
}

json_t *describe_configuration(const struct client *client, const struct corelend_knobs *knobs)
{
	char text[KNOBS_TEXT_SIZE];

	return json_string(knobs_format_only(knobs, applicable_knobs(client), text));
}

static json_t *describe_knobs(const struct client *client)
{
	const struct corelend_knobs *knobs = &client->decision.knobs;
	unsigned int shown = applicable_knobs(client);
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

static json_t *describe_trial(const struct client *client, const struct trial_record *trial)
{
	static const char *const purposes[] = {
		[TUNER_RECALLING] = "remembered",    [TUNER_BASELINE] = "baseline",
		[TUNER_SEARCHING] = "search",	     [TUNER_RECHECKING] = "recheck",
		[TUNER_CONFIRMING] = "confirmation",
	};

	return json_pack("{s:i, s:s, s:o, s:s, s:f, s:f, s:f}", "search", trial->search, "purpose",
			 purposes[trial->stage], "configuration",
			 describe_configuration(client, &trial->knobs), "kpi", kpi_name(trial->kpi),
			 "per_second", round(trial->rate * 10) / 10, "milliseconds",
			 (double)trial->duration_ns / MILLISECOND, "ended_at_ms",
			 (double)trial->ended_ns / MILLISECOND);
}

static json_t *describe_tuner(const struct client *client, bool in_full)
{
	const struct tuner *tuner = &client->tuner;
	json_t *trials = json_array();

	for (size_t index = saturating_delta(TUNER_HISTORY, tuner->trial_count);
	     in_full && index < tuner->trial_count; index++)
		json_array_append_new(
			trials, describe_trial(client, &tuner->history[index % TUNER_HISTORY]));
	return json_pack("{s:i, s:o?, s:o?, s:b, s:o}", "searches", tuner->searches, "chosen",
			 tuner->gain ? describe_configuration(client, &tuner->chosen) : NULL,
			 "gain", tuner->gain ? json_real(tuner->gain) : NULL, "uneven",
			 tuner->uneven, "trials", trials);
}

static json_t *describe_workload(const struct client *client)
{
	struct workload_key key = memory_key(client);

	/* Slots are reused, so the number ever used is the most that were held at once. */
	return json_pack("{s:s, s:s, s:i, s:i}", "build", key.build, "machine", key.machine,
			 "threads",
			 (int)saturating_delta(CORELEND_SHARED_SLOT + 1, client->task_count),
			 "cpus", client->shape.cpus);
}

json_t *describe_age(const struct client *client)
{
	return json_real(
		round((double)saturating_delta(client->joined_ns, monotonic_ns()) / MICROSECOND) /
		1000);
}

static json_t *describe_present(const struct client *client, bool in_full)
{
	uint64_t options_learnt = client->options_learnt +
				  (client->learner ? client->learner->table.updates : 0);
	json_t *object = json_pack(
		"{s:i, s:I, s:s, s:i, s:o, s:o, s:s, s:o?, s:o, s:I}", "pid", client->handle.pid,
		"uid", (json_int_t)client->handle.uid, "name", client->name, "threads",
		client->shape.threads, "knobs", describe_knobs(client), "lent_cpus",
		describe_cpus(&client->decision.lent_cpus), "reason", client->reason, "trouble",
		client->trouble[0] ? describe_text(client->trouble) : NULL, "tuning",
		describe_tuner(client, in_full), "options_learnt", (json_int_t)options_learnt);

	json_object_set_new(object, "share", json_integer(client->consumer.share));
	json_object_set_new(object, "bound", json_boolean(client->consumer.bound));
	json_object_set_new(object, "age_ms", describe_age(client));
	json_object_update_new(object, describe_counts(&client->totals));
	if (in_full) {
		describe_functions(client, json_object_get(object, "speculation"));
		teams_describe(client, object);
	} else {
		json_object_set_new(object, "abridged", json_true());
	}
	json_object_set_new(object, "workload", describe_workload(client));
	return object;
}

json_t *describe_client(const struct client *client)
{
	json_t *object = describe_present(client, true);

	json_object_set_new(object, "history", describe_history(client));
	return object;
}

json_t *describe_within(size_t *room, json_t *description)
{
	if (*room)
		*room = saturating_delta(json_dumpb(description, NULL, 0, JSON_COMPACT), *room);
	return description;
}

bool describe_is_visible(const struct client *client, uid_t viewer)
{
	return !client->ended && (!viewer || client->handle.uid == viewer);
}

json_t *describe_identity(const struct agent *agent)
{
	return json_pack("{s:i, s:s, s:s, s:b}", "pid", getpid(), "platform", agent->platform.name,
			 "version", CORELEND_VERSION, "dry_run", agent->configuration.dry_run);
}

json_t *describe_process(const struct agent *agent, uid_t viewer, pid_t pid)
{
	json_t *clients = json_array();
	const struct client *client;

	TAILQ_FOREACH(client, &agent->clients, link)
		if (client->handle.pid == pid && describe_is_visible(client, viewer))
			json_array_append_new(clients, describe_client(client));
	return json_pack("{s:o, s:o}", "agent", describe_identity(agent), "clients", clients);
}

json_t *describe_agent(const struct agent *agent, uid_t viewer)
{
	json_t *clients = json_array();
	size_t room = DESCRIPTION_ROOM;
	const struct client *client;

	TAILQ_FOREACH(client, &agent->clients, link)
		if (describe_is_visible(client, viewer))
			json_array_append_new(
				clients, describe_within(&room, describe_present(client, room)));
	/* With no client there are no rounds, and nothing is known of the cores. */
	return json_pack("{s:o, s:o?, s:o}", "agent", describe_identity(agent), "idle_cpus",
			 TAILQ_EMPTY(&agent->clients) ? NULL : describe_cpus(&agent->arbiter.idle),
			 "clients", clients);
}
