// SPDX-License-Identifier: MIT
/* The results of corelend eval as SVG: MDFO and MAPE against trials, a line for each result. */
#include <math.h>
#include <stdlib.h>

#include "tools/corelend/eval/eval.h"
#include "tools/corelend/util/chart.h"
#include "tools/corelend/util/json_get.h"

/* Wider than this ratio, the values get a logarithmic axis. */
#define WIDEST_LINEAR_RANGE 100

static void scale_panel(struct chart_panel *panel, const json_t *results, const char *key)
{
	double lowest = INFINITY, highest = 0, last_trials = 0;
	const json_t *result, *score;
	size_t index, place;

	json_array_foreach(results, index, result) {
		json_array_foreach(json_object_get(result, "scores"), place, score) {
			lowest = fmin(lowest, get_real_or_nan(score, key));
			highest = fmax(highest, get_real_or_nan(score, key));
			last_trials = fmax(last_trials, get_real_or_nan(score, "trials"));
		}
	}
	panel->x = chart_linear_axis(0, last_trials);
	panel->x.step = ceil(panel->x.step);
	panel->y = lowest > 0 && highest > WIDEST_LINEAR_RANGE * lowest ?
			   chart_logarithmic_axis(lowest, highest) :
			   chart_linear_axis(0, highest);
}

static void print_series(const struct chart_panel *panel, const json_t *scores, const char *key,
			 size_t series)
{
	struct chart_point *points = allocate(json_array_size(scores), sizeof(*points));
	const json_t *score;
	size_t count;

	json_array_foreach(scores, count, score)
		points[count] = (struct chart_point){ get_real_or_nan(score, "trials"),
						      get_real_or_nan(score, key) };
	chart_line(panel, points, count, series);
	chart_dots(panel, points, count, series);
	free(points);
}

static void print_panel(const json_t *report, const char *key, const char *title, int side)
{
	struct chart_panel panel = chart_pair_panel(stdout, side);
	const json_t *results = json_object_get(report, "results"), *result;
	size_t index;

	scale_panel(&panel, results, key);
	chart_axes(&panel, title,
		   json_is_true(json_object_get(report, "passive")) ? "known cells" : "trials");
	json_array_foreach(results, index, result)
		print_series(&panel, json_object_get(result, "scores"), key, index);
}

static void print_legend(const json_t *result, size_t index)
{
	char text[EVAL_TEXT_SIZE], *label = NULL;
	size_t length;
	FILE *stream = open_memstream(&label, &length);

	require_memory(stream);
	for (size_t setting = 0; setting < EVAL_SETTING_COUNT; setting++) {
		const json_t *value = json_object_get(result, eval_settings[setting]);

		if (!json_is_string(value) && !json_number_value(value))
			continue;
		fputs(setting ? ", " : "", stream);
		if (json_is_number(value))
			fprintf(stream, "%s ", eval_settings[setting]);
		fputs(eval_setting_text(result, setting, text), stream);
	}
	require_memory(!fclose(stream));
	chart_pair_legend(stdout, label, index);
	free(label);
}

void eval_print_plot(const json_t *report)
{
	const json_t *results = json_object_get(report, "results"), *result;
	size_t index;

	chart_pair_begin(stdout, json_array_size(results));
	print_panel(report, "mdfo", "Distance from the optimum (MDFO, %)", 0);
	print_panel(report, "mape", "Prediction error (MAPE, %)", 1);
	json_array_foreach(results, index, result)
		print_legend(result, index);
	chart_end(stdout);
}
