// SPDX-License-Identifier: MIT
#include "tools/corelend/explain/decisions.h"

#include <math.h>
#include <stdio.h>

#include "tools/corelend/util/format.h"
#include "tools/corelend/util/json_get.h"
#include "tools/corelend/util/style.h"

/* Columns: where a decision's words begin, and those on what was measured under it. */
#define DECISION_INDENT 12
#define READING_INDENT 14

#define LAST_PART_MS 0.25

/* Trials are printed in step with the decisions. */
struct progress {
	const json_t *client;
	size_t trials_printed;
	double untuned_rate;
};

static void print_trial(struct progress *progress, const json_t *trial, const json_t *decision)
{
	const char *knobs = get_text(trial, "configuration");
	const char *purpose = get_text(trial, "purpose");
	bool untuned = !strcmp(purpose, "baseline") || !strcmp(purpose, "recheck");
	bool named = strstr(get_text(decision, "reason"), knobs);
	double rate = get_real(trial, "per_second");
	char ratio[64] = "";

	if (untuned)
		progress->untuned_rate = rate;
	else if (progress->untuned_rate > 0 && strcmp(purpose, "remembered"))
		snprintf(ratio, sizeof(ratio), ": %s the untuned speed",
			 format_gain(rate / progress->untuned_rate).text);
	printf("%*s", READING_INDENT, "");
	style_fold(READING_INDENT, "%s%s%s: %s %s a second, over %s%s",
		   strcmp(purpose, "search") ? purpose : "trial", named ? "" : " of ",
		   named ? "" : knobs, format_count(rate).text, get_text(trial, "kpi"),
		   format_duration(get_real(trial, "milliseconds")).text, ratio);
}

/* A baseline also takes in what the runtime has logged before the decision to measure it. */
static double trial_time_ms(const json_t *trial)
{
	double half_ms = get_real(trial, "milliseconds") / 2;
	bool is_baseline = !strcmp(get_text(trial, "purpose"), "baseline");

	return get_real(trial, "ended_at_ms") -
	       (is_baseline ? fmin(half_ms, LAST_PART_MS) : half_ms);
}

/* Prints those that were mostly over by @until_ms, and returns whether there were any. */
static bool print_trials(struct progress *progress, const json_t *decision, double until_ms)
{
	const json_t *trials = json_object_get(json_object_get(progress->client, "tuning"),
					       "trials");
	size_t before = progress->trials_printed;
	const json_t *trial;

	while ((trial = json_array_get(trials, progress->trials_printed)) &&
	       trial_time_ms(trial) < until_ms) {
		print_trial(progress, trial, decision);
		progress->trials_printed++;
	}
	return progress->trials_printed > before;
}

static void print_reading(const json_t *decision, const char *kpi)
{
	char aborts[48] = "", hits[48] = "";

	if (get_real(decision, "abort_rate"))
		snprintf(aborts, sizeof(aborts), "; %s aborted",
			 format_share(get_real(decision, "abort_rate")).text);
	if (*get_text(decision, "lent_cpus"))
		snprintf(hits, sizeof(hits), "; %s ran ahead",
			 format_share(get_real(decision, "hit_rate")).text);
	printf("%*s", READING_INDENT, "");
	style_fold(READING_INDENT, "then %s %s a second, over %s%s%s",
		   format_count(get_real(decision, "per_second")).text, kpi,
		   format_duration(get_real(decision, "milliseconds")).text, aborts, hits);
}

void explain_decisions(const json_t *client)
{
	const json_t *history = json_object_get(client, "history"), *decision;
	const json_t *decisions = json_object_get(history, "decisions");
	long long dropped = get_real(history, "decisions_made") - json_array_size(decisions);
	struct progress progress = { client, 0, 0 };
	size_t index;

	if (json_array_size(decisions))
		style_print(STYLE_HEADING, "\n%*s  %s\n", DECISION_INDENT - 2, "Time",
			    "Decision, and what was measured under it");
	if (dropped > 0)
		printf("%*s(%lld earlier decision%s not kept)\n", DECISION_INDENT, "", dropped,
		       plural(dropped));
	json_array_foreach(decisions, index, decision) {
		double at_ms = get_real(decision, "at_ms");

		print_trials(&progress, NULL, at_ms);
		printf("%*.*f s  ", DECISION_INDENT - 4, at_ms < 1e7 ? 3 : 0, at_ms / 1000);
		style_fold(DECISION_INDENT, "%s", get_text(decision, "reason"));
		if (!print_trials(&progress, decision,
				  at_ms + get_real(decision, "milliseconds")) &&
		    get_real(decision, "per_second"))
			print_reading(decision, get_text(history, "kpi"));
	}
	print_trials(&progress, NULL, INFINITY);
}
