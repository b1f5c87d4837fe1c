// SPDX-License-Identifier: MIT
#include "agent/controllers/named/named.h"

#include <stdio.h>

#include "common/to_json.h"

struct named_state {
	const struct client_view *client;
};

static bool named_probe(void *state, const struct client_view *client,
			const struct section *section)
{
	struct named_state *named = state;

	named->client = client;
	return client->named;
}

static const char *explain_turns(const struct client_view *client)
{
	if (client->settings.knobs.gang != CORELEND_GANG_AUTO)
		return "runs freely, since gang=off";
	switch (client->naming.outcome) {
	case GANG_NO_RIVAL:
		return "spins, but no other named program that spins needs its CPUs";
	case GANG_LITTLE_WASTE:
		return "runs freely, since too little time is lost to spinning";
	case GANG_TRYING:
		return is_dry_run(client) ?
			       "would try taking turns on the cores" :
			       "takes turns on the cores, to measure whether that gains";
	case GANG_NO_GAIN:
		return "runs freely, since taking turns showed no gain";
	case GANG_GAIN:
		return "takes turns on the cores";
	case GANG_REFUSED:
		return "runs freely, since it could not be held";
	default:
		return "runs freely, since it has not been seen spinning";
	}
}

static bool named_explain(const void *state, char *text, size_t size)
{
	const struct client_view *client = ((const struct named_state *)state)->client;
	char gain[64] = "";

	if (!client->named)
		return false;
	if (client->naming.outcome == GANG_GAIN)
		snprintf(gain, sizeof(gain), ", which gives about %.1f times the useful work",
			 client->naming.gain);
	snprintf(text, size, "named by root: %s%s", explain_turns(client), gain);
	return client->discovered || client->naming.member.spins;
}

/* One with no runtime has nothing for frequent samples to show. */
static bool named_has_settled(const void *state)
{
	return ((const struct named_state *)state)->client->discovered;
}

static void named_stats(const void *state, struct controller_stats *stats)
{
	if (!((const struct named_state *)state)->client->named)
		return;
	stats->knobs |= 1U << CORELEND_KNOB_GANG;
	stats->has_findings = true;
}

/* Null where the CPU cannot count them. */
static json_t *tsx_aborts_to_json(const struct client_view *client)
{
	uint64_t aborts = 0, available = 0;

	for (size_t slot = 0; slot < client->task_count; slot++) {
		const struct corelend_hardware_counts *counts = &client->tasks[slot].hardware;

		available |= counts->available;
		aborts += counts->conflict_aborts + counts->capacity_aborts;
	}
	return available ? json_integer(aborts) : json_null();
}

static void named_report(const void *state, const struct report_options *options, json_t *object)
{
	const struct named_state *named = state;
	const struct naming *naming = named && named->client->named ? &named->client->naming : NULL;

	if (naming)
		json_object_set_new(object, "named",
				    json_pack("{s:o, s:b, s:I, s:I, s:o}", "by",
					      text_to_json(naming->label), "held", naming->held,
					      "turns", (json_int_t)naming->turns, "held_ms",
					      (json_int_t)(naming->held_ns / MILLISECOND),
					      "tsx_aborts", tsx_aborts_to_json(named->client)));
}

const struct controller_ops named_controller = {
	.name = "named",
	.state_size = sizeof(struct named_state),
	.probe = named_probe,
	.explain = named_explain,
	.has_settled = named_has_settled,
	.stats = named_stats,
	.report = named_report,
};
