// SPDX-License-Identifier: MIT
/* The results of corelend eval as SVG: MDFO and MAPE against trials, a line for each result. */
#include <math.h>
#include <string.h>

#include "agent/units.h"
#include "tools/corelend/eval.h"

/* In pixels. */
#define PANEL_WIDTH 340
#define PANEL_HEIGHT 260
#define MARGIN 64
#define TOP 40
#define LEGEND_TOP (TOP + PANEL_HEIGHT + 64)
#define LEGEND_STEP 20
#define LEAST_LABEL_GAP 22

/* Wider than this ratio, the values get a logarithmic axis. */
#define WIDEST_LINEAR_RANGE 100

/* Okabe and Ito's colours, which colour-blind readers can tell apart. Dashes extend them. */
static const char *const colours[] = { "#0072b2", "#d55e00", "#009e73", "#cc79a7",
				       "#e69f00", "#56b4e9", "#000000" };
static const char *const dashes[] = { "none", "7 4", "2 3", "9 3 2 3" };

/* On a logarithmic axis, the bottom, top and step are exponents of ten. */
struct panel {
	const char *key, *title;
	int left;
	double first_trials, last_trials;
	bool logarithmic;
	double bottom, top, step;
};

static double number_at(const json_t *object, const char *key)
{
	const json_t *value = json_object_get(object, key);

	return json_is_number(value) ? json_number_value(value) : NAN;
}

static void scale_panel(struct panel *panel, const json_t *results)
{
	double lowest = INFINITY, highest = 0, unit;
	const json_t *result, *score;
	size_t index, place;

	json_array_foreach(results, index, result) {
		json_array_foreach(json_object_get(result, "scores"), place, score) {
			lowest = fmin(lowest, number_at(score, panel->key));
			highest = fmax(highest, number_at(score, panel->key));
			panel->last_trials = number_at(score, "trials");
			if (!place)
				panel->first_trials = panel->last_trials;
		}
	}
	panel->logarithmic = lowest > 0 && highest > WIDEST_LINEAR_RANGE * lowest;
	if (panel->logarithmic) {
		panel->bottom = floor(log10(lowest));
		highest = log10(highest) - panel->bottom;
	}
	highest = highest ?: 1;
	/* From three to eight steps, of 1, 2 or 5 times a power of ten. */
	unit = pow(10, floor(log10(highest)));
	panel->step = highest > 5 * unit ? 2 * unit : highest > 2 * unit ? unit : unit / 2;
	if (panel->logarithmic)
		panel->step = ceil(panel->step);
	panel->top = panel->bottom + ceil(highest / panel->step) * panel->step;
}

static double place_trials(const struct panel *panel, double trials)
{
	double span = panel->last_trials - panel->first_trials;

	return panel->left + PANEL_WIDTH * (span ? (trials - panel->first_trials) / span : 0.5);
}

static double place_value(const struct panel *panel, double value)
{
	return TOP + PANEL_HEIGHT * (panel->top - (panel->logarithmic ? log10(value) : value)) /
			     (panel->top - panel->bottom);
}

static void print_axes(const struct panel *panel, const json_t *scores, bool passive)
{
	int middle = panel->left + PANEL_WIDTH / 2;
	double labelled = -INFINITY;
	const json_t *score;
	size_t index;

	printf("<text x='%d' y='%d' text-anchor='middle' font-weight='bold'>%s</text>\n", middle,
	       TOP - 16, panel->title);
	printf("<text x='%d' y='%d' text-anchor='middle'>%s</text>\n", middle,
	       TOP + PANEL_HEIGHT + 38, passive ? "known cells" : "trials");
	for (int tick = 0; tick < (panel->top - panel->bottom) / panel->step + 0.5; tick++) {
		double level = panel->bottom + tick * panel->step;
		double value = panel->logarithmic ? pow(10, level) : level;

		printf("<path d='M%d %.1fh%d' stroke='#ddd'/>\n", panel->left,
		       place_value(panel, value), PANEL_WIDTH);
		printf("<text x='%d' y='%.1f' text-anchor='end'>%g</text>\n", panel->left - 8,
		       place_value(panel, value) + 4, value);
	}
	json_array_foreach(scores, index, score) {
		double x = place_trials(panel, number_at(score, "trials"));

		if (x < labelled + LEAST_LABEL_GAP)
			continue;
		labelled = x;
		printf("<text x='%.1f' y='%d' text-anchor='middle'>%g</text>\n", x,
		       TOP + PANEL_HEIGHT + 18, number_at(score, "trials"));
	}
}

static void end_line(size_t index)
{
	printf("' fill='none' stroke='%s' stroke-width='2' stroke-dasharray='%s'/>\n",
	       colours[index % ARRAY_SIZE(colours)],
	       dashes[index / ARRAY_SIZE(colours) % ARRAY_SIZE(dashes)]);
}

static void print_series(const struct panel *panel, const json_t *scores, size_t index)
{
	const json_t *score;
	size_t place;

	printf("<polyline points='");
	json_array_foreach(scores, place, score)
		if (!isnan(number_at(score, panel->key)))
			printf("%.1f,%.1f ", place_trials(panel, number_at(score, "trials")),
			       place_value(panel, number_at(score, panel->key)));
	end_line(index);
	json_array_foreach(scores, place, score)
		if (!isnan(number_at(score, panel->key)))
			printf("<circle cx='%.1f' cy='%.1f' r='3' fill='%s'/>\n",
			       place_trials(panel, number_at(score, "trials")),
			       place_value(panel, number_at(score, panel->key)),
			       colours[index % ARRAY_SIZE(colours)]);
}

static void print_escaped(const char *text)
{
	for (; *text; text++) {
		if (strchr("<>&", *text))
			printf("&#%d;", *text);
		else
			putchar((unsigned char)*text < ' ' ? ' ' : *text);
	}
}

static void print_legend(const json_t *result, size_t index)
{
	size_t y = LEGEND_TOP + index * LEGEND_STEP;
	char text[EVAL_TEXT_SIZE];

	printf("<path d='M%d %zuh32", MARGIN, y);
	end_line(index);
	printf("<text x='%d' y='%zu'>", MARGIN + 40, y + 4);
	for (size_t setting = 0; setting < EVAL_SETTING_COUNT; setting++) {
		const json_t *value = json_object_get(result, eval_settings[setting]);

		if (!json_is_string(value) && !json_number_value(value))
			continue;
		fputs(setting ? ", " : "", stdout);
		if (json_is_number(value))
			printf("%s ", eval_settings[setting]);
		print_escaped(eval_setting_text(result, setting, text));
	}
	puts("</text>");
}

void eval_print_plot(const json_t *report)
{
	const json_t *results = json_object_get(report, "results"), *result;
	struct panel panels[] = {
		{ .key = "mdfo", .title = "Distance from the optimum (MDFO, %)", .left = MARGIN },
		{ .key = "mape",
		  .title = "Prediction error (MAPE, %)",
		  .left = 2 * MARGIN + PANEL_WIDTH },
	};
	int width = 2 * PANEL_WIDTH + 5 * MARGIN / 2;
	size_t height = LEGEND_TOP + json_array_size(results) * LEGEND_STEP, index;

	printf("<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%zu' "
	       "viewBox='0 0 %d %zu' font-family='sans-serif' font-size='13'>\n"
	       "<rect width='100%%' height='100%%' fill='white'/>\n",
	       width, height, width, height);
	for (struct panel *panel = panels; panel < panels + ARRAY_SIZE(panels); panel++) {
		scale_panel(panel, results);
		print_axes(panel, json_object_get(json_array_get(results, 0), "scores"),
			   json_is_true(json_object_get(report, "passive")));
		json_array_foreach(results, index, result)
			print_series(panel, json_object_get(result, "scores"), index);
	}
	json_array_foreach(results, index, result)
		print_legend(result, index);
	puts("</svg>");
}
