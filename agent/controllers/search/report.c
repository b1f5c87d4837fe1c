// SPDX-License-Identifier: MIT
#include "agent/controllers/search/report.h"

#include <math.h>

#include "agent/controllers/search/state.h"
#include "common/to_json.h"

static json_t *trial_to_json(const struct trial_record *trial, unsigned int knobs)
{
	static const char *const purposes[] = {
		[TUNER_WARM_START] = "remembered",   [TUNER_BASELINE] = "baseline",
		[TUNER_SEARCHING] = "search",	     [TUNER_RECHECKING] = "recheck",
		[TUNER_CONFIRMING] = "confirmation",
	};

	return json_pack("{s:i, s:s, s:o, s:s, s:f, s:f, s:f}", "search", trial->search, "purpose",
			 purposes[trial->stage], "configuration",
			 configuration_to_json(&trial->knobs, knobs), "kpi", kpi_name(trial->kpi),
			 "per_second", round(trial->rate * 10) / 10, "milliseconds",
			 (double)trial->duration_ns / MILLISECOND, "ended_at_ms",
			 (double)trial->ended_ns / MILLISECOND);
}

static json_t *tuner_to_json(const struct tuner *tuner, const struct report_options *options)
{
	json_t *trials = json_array();

	for (size_t index = saturating_delta(TUNER_HISTORY, tuner->trial_count);
	     options->detail == REPORT_FULL && index < tuner->trial_count; index++)
		json_array_append_new(trials, trial_to_json(&tuner->history[index % TUNER_HISTORY],
							    options->knobs));
	return json_pack("{s:i, s:o?, s:o?, s:b, s:o}", "searches", tuner->searches, "chosen",
			 tuner->gain ? configuration_to_json(&tuner->chosen, options->knobs) : NULL,
			 "gain", tuner->gain ? json_real(tuner->gain) : NULL, "uneven",
			 tuner->uneven, "trials", trials);
}

void search_report(const void *state, const struct report_options *options, json_t *client)
{
	static const struct tuner unused;
	const struct search_state *search = state;
	const struct tuner *tuner = search ? &search->tuner : &unused;

	json_object_set_new(client, "tuning",
			    options->detail == REPORT_OVERVIEW ?
				    json_pack("{s:f}", "gain", tuner->gain) :
				    tuner_to_json(tuner, options));
}
