// SPDX-License-Identifier: MIT
/* The results of corelend eval as JSON, and the table that is drawn from that. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "tools/corelend/eval/eval.h"

const char *const eval_settings[EVAL_SETTING_COUNT] = {
	"method", "normalisation", "features", "sparsity", "noise", "family",
};

json_t *name_to_json(const char *name)
{
	json_t *string = json_string(name);
	char *plain;

	if (string || !name)
		return string ?: json_null();
	plain = strdup(name);
	require_memory(plain);
	for (char *byte = plain; *byte; byte++)
		if (*byte & 0x80)
			*byte = '?';
	string = json_string(plain);
	free(plain);
	return string;
}

/* Null where there was nothing to average. */
static json_t *mean_to_json(double sum, size_t count)
{
	return json_real(sum / count) ?: json_null();
}

static json_t *picks_to_json(const struct study *study, const struct outcome *outcome)
{
	json_t *picks = json_object();

	for (size_t index = 0; index < CANDIDATE_COUNT; index++) {
		struct recipe recipe = candidate_recipe(&study->recipe, index);
		const struct hyperparameters *parameters = &recipe.parameters;
		char text[128];
		int length = snprintf(text, sizeof(text), "%s", recipe.method->name);

		if (parameters->neighbours)
			snprintf(text + length, sizeof(text) - length, " --neighbours %zu",
				 parameters->neighbours);
		if (parameters->factors)
			snprintf(text + length, sizeof(text) - length,
				 " --factors %zu --regularisation %g", parameters->factors,
				 parameters->regularisation);
		if (outcome->picks[index])
			json_object_set_new(picks, text, json_integer(outcome->picks[index]));
	}
	return picks;
}

json_t *eval_result_to_json(const struct study *study, const struct outcome *outcome)
{
	const struct recipe *recipe = &study->recipe;
	bool learns = method_has_learner(recipe->method);
	bool one_family = study->families && study->held_out != EVERY_FAMILY;
	json_t *scores = json_array();

	for (size_t index = 0; index < study->rules.checkpoint_count; index++) {
		const struct tally *tally = &outcome->tallies[index];

		json_array_append_new(
			scores,
			json_pack("{s:I, s:o, s:o, s:o}", "trials",
				  (json_int_t)study->rules.checkpoints[index], "trials_used",
				  mean_to_json(tally->trials, tally->workloads), "mdfo",
				  mean_to_json(100 * tally->distance, tally->workloads), "mape",
				  mean_to_json(100 * tally->error, tally->predictions)));
	}
	return json_pack("{s:s, s:s?, s:o, s:f, s:f, s:o, s:I, s:o, s:o}", "method",
			 recipe->method->name, "normalisation",
			 learns ? normalisation_names[recipe->normalisation] : NULL, "features",
			 learns ? json_integer(recipe->features) : json_null(), "sparsity",
			 100 * study->sparsity, "noise", 100 * study->rules.noise, "family",
			 name_to_json(one_family ? study->families->names[study->held_out] : NULL),
			 "workloads", (json_int_t)outcome->tallies->workloads, "scores", scores,
			 "picks", picks_to_json(study, outcome));
}

const char *eval_setting_text(const json_t *result, size_t setting, char text[EVAL_TEXT_SIZE])
{
	const json_t *value = json_object_get(result, eval_settings[setting]);

	if (!json_is_number(value))
		return json_string_value(value) ?: "-";
	snprintf(text, EVAL_TEXT_SIZE, json_is_real(value) ? "%g%%" : "%g",
		 json_number_value(value));
	return text;
}

/* Or 0, for a setting that no result uses. */
static int setting_width(const json_t *results, size_t setting)
{
	size_t width = strlen(eval_settings[setting]), index;
	char text[EVAL_TEXT_SIZE];
	const json_t *result;
	bool used = false;

	json_array_foreach(results, index, result) {
		const json_t *value = json_object_get(result, eval_settings[setting]);

		used |= json_is_string(value) || json_number_value(value);
		width = MAX(width, strlen(eval_setting_text(result, setting, text)));
	}
	return used ? width : 0;
}

static void print_scores(const json_t *result, const char *key, const char *heading, int decimals)
{
	const json_t *score;
	char text[EVAL_TEXT_SIZE];
	size_t index;

	json_array_foreach(json_object_get(result, "scores"), index, score) {
		const json_t *value = json_object_get(score, key);
		double number = json_number_value(value);

		if (heading)
			snprintf(text, sizeof(text), "%s@%lld", heading,
				 json_integer_value(json_object_get(score, "trials")));
		else if (json_is_null(value))
			snprintf(text, sizeof(text), "-");
		else
			snprintf(text, sizeof(text), number < 1e5 ? "%.*f" : "%.*e", decimals,
				 number);
		printf(" %8s", text);
	}
}

static void print_line(const json_t *result, const int *widths, bool stop, bool heading)
{
	char text[EVAL_TEXT_SIZE];

	for (size_t setting = 0; setting < EVAL_SETTING_COUNT; setting++)
		if (widths[setting])
			printf("%-*s", widths[setting] + 2,
			       heading ? eval_settings[setting] :
					 eval_setting_text(result, setting, text));
	print_scores(result, "mdfo", heading ? "MDFO" : NULL, 2);
	print_scores(result, "mape", heading ? "MAPE" : NULL, 1);
	if (stop)
		print_scores(result, "trials_used", heading ? "used" : NULL, 1);
	putchar('\n');
}

void eval_print_table(const json_t *report)
{
	const json_t *results = json_object_get(report, "results"), *result;
	bool stop = json_is_true(json_object_get(report, "stop"));
	int widths[EVAL_SETTING_COUNT];
	const char *pick;
	json_t *count;
	size_t index;

	for (size_t setting = 0; setting < EVAL_SETTING_COUNT; setting++)
		widths[setting] = setting_width(results, setting);
	print_line(json_array_get(results, 0), widths, stop, true);
	json_array_foreach(results, index, result) {
		print_line(result, widths, stop, false);
		json_object_foreach(json_object_get(result, "picks"), pick, count)
			printf("  picked in %lld of the splits: %s\n", json_integer_value(count),
			       pick);
	}
}
