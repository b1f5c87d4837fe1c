// SPDX-License-Identifier: MIT
#include "agent/controllers/search/report.h"

#include <math.h>

#include "agent/controllers/search/phases.h"
#include "common/to_json.h"

static json_t *trial_to_json(const struct trial_record *trial, size_t phase, unsigned int knobs)
{
	static const char *const purposes[] = {
		[TUNER_WARM_START] = "remembered",   [TUNER_BASELINE] = "baseline",
		[TUNER_SEARCHING] = "search",	     [TUNER_RECHECKING] = "recheck",
		[TUNER_CONFIRMING] = "confirmation",
	};

	return json_pack("{s:i, s:i, s:s, s:o, s:s, s:f, s:f, s:f}", "phase", (int)phase + 1,
			 "search", trial->search, "purpose", purposes[trial->stage],
			 "configuration", configuration_to_json(&trial->knobs, knobs), "kpi",
			 kpi_name(trial->kpi), "per_second", round(trial->rate * 10) / 10,
			 "milliseconds", (double)trial->duration_ns / MILLISECOND, "ended_at_ms",
			 (double)trial->ended_ns / MILLISECOND);
}

/* The latest trials of all the phases, in order of time. */
static json_t *trials_to_json(const struct search_state *search, unsigned int knobs)
{
	size_t taken[CORELEND_PHASES] = { 0 };
	json_t *trials = json_array();

	for (size_t count = 0; count < TUNER_HISTORY; count++) {
		const struct trial_record *latest = NULL;
		size_t owner = 0;

		for (size_t index = 0; index < search->phase_count; index++) {
			const struct tuner *tuner = &search->phases[index].tuner;
			size_t left = tuner->trial_count - taken[index];
			const struct trial_record *trial =
				&tuner->history[(left - 1) % TUNER_HISTORY];

			if (left && (!latest || trial->ended_ns > latest->ended_ns)) {
				latest = trial;
				owner = index;
			}
		}
		if (!latest)
			break;
		taken[owner]++;
		json_array_insert_new(trials, 0, trial_to_json(latest, owner, knobs));
	}
	return trials;
}

static json_t *chosen_to_json(const struct tuner *tuner, unsigned int knobs)
{
	return tuner->gain ? configuration_to_json(&tuner->chosen, knobs) : json_null();
}

static json_t *gain_to_json(double gain)
{
	return gain ? json_real(gain) : NULL;
}

static json_t *tuning_to_json(const struct search_state *search,
			      const struct report_options *options)
{
	const struct tuner *longest = &phases_longest(search)->tuner;
	bool full = options->detail == REPORT_FULL;
	json_t *phases = json_array();
	unsigned int searches = 0;

	for_each_phase(phase, search) {
		searches += phase->tuner.searches;
		if (full && phase->tuner.searches)
			json_array_append_new(
				phases,
				json_pack("{s:i, s:o, s:f, s:i, s:i}", "phase",
					  (int)(phase - search->phases) + 1, "chosen",
					  chosen_to_json(&phase->tuner, options->knobs),
					  "milliseconds", (double)phase->run_ns / MILLISECOND,
					  "searches", phase->tuner.searches, "retries",
					  phase->rivals.retries));
	}
	return json_pack("{s:i, s:o, s:o?, s:o?, s:b, s:o, s:o}", "searches", searches, "chosen",
			 chosen_to_json(longest, options->knobs), "gain",
			 gain_to_json(phases_gain(search)), "trial_gain",
			 gain_to_json(longest->gain), "uneven", longest->uneven, "phases", phases,
			 "trials", full ? trials_to_json(search, options->knobs) : json_array());
}

void search_report(const void *state, const struct report_options *options, json_t *client)
{
	/* Not const, which would put all its zeroes into the executable. */
	static struct search_state unused;
	const struct search_state *search = state ?: &unused;

	unused.latest = unused.phases;
	json_object_set_new(client, "tuning",
			    options->detail == REPORT_OVERVIEW ?
				    json_pack("{s:f}", "gain", phases_gain(search)) :
				    tuning_to_json(search, options));
}
