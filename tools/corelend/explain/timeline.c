// SPDX-License-Identifier: MIT
/*
 * A client gets a panel for its whole life and a numbered list of its decisions. A search is over
 * in a few pixels of that panel, so the last one gets a panel of its own.
 */
#include "tools/corelend/explain/timeline.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "common/units.h"
#include "tools/corelend/run/summary.h"
#include "tools/corelend/util/chart.h"
#include "tools/corelend/util/format.h"
#include "tools/corelend/util/json_get.h"
#include "tools/eval/support.h"

#define DRAWN_CLIENTS 8

/* In pixels. */
#define WIDTH 1100
#define RIGHT_MARGIN 32
#define SEARCH_WIDTH 340
#define PANEL_HEIGHT 220
#define HEADING_HEIGHT 44
#define LINE_HEIGHT 18
#define LEAST_LABEL_GAP 17
#define LEGEND_PITCH 190

/* Above any true time or rate. It keeps the axes finite whatever a file says. */
#define LARGEST_VALUE 1e15

enum series {
	SERIES_KPI,
	SERIES_TRIAL,
	SERIES_LENT
};

/* Pixels stand for (time - @origin_ms) / @unit_ms, and for rate / @rate_unit. */
struct plot {
	struct chart_panel panel;
	double origin_ms, unit_ms, rate_unit;
};

static double value_at(const json_t *object, const char *key)
{
	return fmin(fmax(get_real(object, key), 0), LARGEST_VALUE);
}

static const json_t *history_list(const json_t *client, const char *key)
{
	return json_object_get(json_object_get(client, "history"), key);
}

static const json_t *trials_of(const json_t *client)
{
	return json_object_get(json_object_get(client, "tuning"), "trials");
}

static double trial_start(const json_t *trial)
{
	return value_at(trial, "ended_at_ms") - value_at(trial, "milliseconds");
}

static double span_end(const json_t *span)
{
	return value_at(span, "at_ms") + value_at(span, "milliseconds");
}

static double highest_rate(const json_t *list, size_t from)
{
	double highest = 0;

	for (; from < json_array_size(list); from++)
		highest = fmax(highest, value_at(json_array_get(list, from), "per_second"));
	return highest;
}

static double place_time(const struct plot *plot, double at_ms)
{
	double x = chart_x(&plot->panel, (at_ms - plot->origin_ms) / plot->unit_ms);

	return fmin(fmax(x, plot->panel.left), plot->panel.left + plot->panel.width);
}

static void draw_axes(struct plot *plot, double end_ms, double highest, const char *kpi,
		      const char *x_title)
{
	static const char *const scales[] = { "", "thousands of ", "millions of ", "billions of " };
	size_t thousands = log10(fmax(highest, 1)) / 3;
	size_t scale = MIN(thousands, ARRAY_SIZE(scales) - 1);
	double span = fmax(end_ms - plot->origin_ms, 1) / plot->unit_ms;
	char title[96];

	plot->rate_unit = pow(1000, scale);
	plot->panel.x = chart_linear_axis(0, span);
	/* Most of a step with nothing in it would look as if the program had stopped. */
	if (plot->panel.x.high - span > plot->panel.x.step / 2)
		plot->panel.x.high = span;
	plot->panel.y = chart_linear_axis(0, fmax(highest, 1) / plot->rate_unit);
	snprintf(title, sizeof(title), "%s%.32s a second", scales[scale],
		 strcmp(kpi, "progress") ? kpi : "units of progress");
	chart_axes(&plot->panel, title, x_title);
}

static void shade(const struct plot *plot, double from_ms, double to_ms, double top,
		  enum series series, double opacity)
{
	double left = place_time(plot, from_ms);

	fprintf(plot->panel.file,
		"<rect x='%.1f' y='%.1f' width='%.1f' height='%.1f' fill='%s' fill-opacity='%g'/>\n",
		left, top, fmax(place_time(plot, to_ms) - left, 0.5),
		plot->panel.top + plot->panel.height - top, chart_colour(series), opacity);
}

static long long first_number(const json_t *client)
{
	const json_t *history = json_object_get(client, "history");

	return value_at(history, "decisions_made") -
	       json_array_size(json_object_get(history, "decisions")) + 1;
}

/* A number that would cover another is left out. Later decisions, which lasted, come first. */
static void mark_decisions(const struct plot *plot, const json_t *client, double end_ms)
{
	const json_t *decisions = history_list(client, "decisions");
	const struct chart_panel *panel = &plot->panel;
	double labelled = INFINITY;

	for (size_t index = json_array_size(decisions); index--;) {
		const json_t *decision = json_array_get(decisions, index);
		double x = place_time(plot, value_at(decision, "at_ms"));

		if (span_end(decision) <= plot->origin_ms || value_at(decision, "at_ms") > end_ms)
			continue;
		fprintf(panel->file, "<path d='M%.1f %dv%d' stroke='#777' stroke-width='0.6'/>\n",
			x, panel->top, panel->height);
		if (x > labelled - LEAST_LABEL_GAP)
			continue;
		labelled = x;
		fprintf(panel->file,
			"<text x='%.1f' y='%d' font-size='11' text-anchor='middle'>%lld</text>\n",
			x, panel->top - 3, first_number(client) + (long long)index);
	}
}

static void draw_lifetime(struct plot *plot, const json_t *client)
{
	const json_t *readings = history_list(client, "readings"), *item;
	size_t count = json_array_size(readings), index;
	double end_ms = span_end(json_array_get(readings, count - 1));
	struct chart_point *points = allocate(2 * count, sizeof(*points));

	draw_axes(plot, end_ms, highest_rate(readings, 0),
		  get_text(json_object_get(client, "history"), "kpi"),
		  "seconds since tuning began");
	json_array_foreach(trials_of(client), index, item)
		shade(plot, trial_start(item), value_at(item, "ended_at_ms"), plot->panel.top,
		      SERIES_TRIAL, 0.25);
	json_array_foreach(history_list(client, "decisions"), index, item)
		if (*get_text(item, "lent_cpus"))
			shade(plot, value_at(item, "at_ms"), span_end(item), plot->panel.top,
			      SERIES_LENT, 0.25);
	mark_decisions(plot, client, end_ms);
	/* Steps, because a reading is a mean over its span. */
	for (index = 0; index < count; index++) {
		const json_t *reading = json_array_get(readings, index);
		double rate = value_at(reading, "per_second") / plot->rate_unit;

		points[2 * index] =
			(struct chart_point){ value_at(reading, "at_ms") / plot->unit_ms, rate };
		points[2 * index + 1] = (struct chart_point){ span_end(reading) / plot->unit_ms,
							      rate };
	}
	chart_line(&plot->panel, points, 2 * count, SERIES_KPI);
	free(points);
}

static void draw_search(struct plot *plot, const json_t *client)
{
	const json_t *trials = trials_of(client);
	size_t first = json_array_size(trials) - 1;
	const json_t *last = json_array_get(trials, first);
	double end_ms = value_at(last, "ended_at_ms");

	while (first && get_integer(json_array_get(trials, first - 1), "search") ==
				get_integer(last, "search"))
		first--;
	plot->origin_ms = trial_start(json_array_get(trials, first));
	draw_axes(plot, end_ms, highest_rate(trials, first), get_text(last, "kpi"),
		  "milliseconds into the last search");
	for (size_t index = first; index < json_array_size(trials); index++) {
		const json_t *trial = json_array_get(trials, index);

		shade(plot, trial_start(trial), value_at(trial, "ended_at_ms"),
		      chart_y(&plot->panel, value_at(trial, "per_second") / plot->rate_unit),
		      SERIES_TRIAL, 0.6);
	}
	/* The decision that ended the search came with its last reading, give or take rounding. */
	mark_decisions(plot, client, end_ms + 0.01);
}

static void list_decisions(FILE *file, const json_t *client, int top)
{
	const json_t *decision;
	size_t index;

	json_array_foreach(history_list(client, "decisions"), index, decision) {
		int y = top + index * LINE_HEIGHT;

		fprintf(file,
			"<text x='%d' y='%d' text-anchor='end' font-weight='bold'>%lld</text>\n"
			"<text x='%d' y='%d' text-anchor='end'>%.3f s</text>\n",
			CHART_LEFT_MARGIN - 8, y, first_number(client) + (long long)index,
			2 * CHART_LEFT_MARGIN, y, value_at(decision, "at_ms") / 1000);
		chart_text(file, 2 * CHART_LEFT_MARGIN + 12, y, "", get_text(decision, "reason"));
	}
}

static int client_height(const json_t *client)
{
	return HEADING_HEIGHT + CHART_TOP_MARGIN + PANEL_HEIGHT + CHART_BOTTOM_MARGIN +
	       json_array_size(history_list(client, "decisions")) * LINE_HEIGHT;
}

static void draw_client(FILE *file, const json_t *client, int top)
{
	struct plot life = { { file, CHART_LEFT_MARGIN, top + HEADING_HEIGHT + CHART_TOP_MARGIN,
			       WIDTH - CHART_LEFT_MARGIN - RIGHT_MARGIN, .height = PANEL_HEIGHT },
			     .unit_ms = 1000 };
	struct plot search = { life.panel, .unit_ms = 1 };
	double gain = summary_gain(client);

	fprintf(file, "<text x='16' y='%d' font-size='16' font-weight='bold'>",
		top + HEADING_HEIGHT - 12);
	chart_escape(file, get_text(client, "name"));
	fprintf(file, " (%lld)%s%s</text>\n", get_integer(client, "pid"), gain ? ": gain " : "",
		gain ? format_gain(gain).text : "");
	if (json_array_size(trials_of(client))) {
		life.panel.width -= SEARCH_WIDTH + CHART_LEFT_MARGIN;
		search.panel.left = WIDTH - RIGHT_MARGIN - SEARCH_WIDTH;
		search.panel.width = SEARCH_WIDTH;
		draw_search(&search, client);
	}
	draw_lifetime(&life, client);
	list_decisions(file, client, life.panel.top + PANEL_HEIGHT + CHART_BOTTOM_MARGIN);
}

static void draw_legend(FILE *file, int top, size_t left_out)
{
	static const char *const names[] = {
		[SERIES_TRIAL] = "a trial", [SERIES_LENT] = "cores lent"
	};
	int left = CHART_LEFT_MARGIN;

	chart_legend(file, left, top, "speed (KPI)", SERIES_KPI);
	for (enum series series = SERIES_TRIAL; series <= SERIES_LENT; series++) {
		left += LEGEND_PITCH;
		fprintf(file,
			"<rect x='%d' y='%d' width='32' height='12' fill='%s' fill-opacity='0.4'/>\n",
			left, top - 6, chart_colour(series));
		chart_text(file, left + 40, top + 4, "", names[series]);
	}
	if (left_out)
		fprintf(file, "<text x='%d' y='%d'>%zu shorter-lived program%s left out</text>\n",
			left + LEGEND_PITCH, top + 4, left_out, plural(left_out));
}

void timeline_print(const json_t *report, FILE *file)
{
	const json_t *drawn[DRAWN_CLIENTS];
	size_t count = summary_longest_lived(report, drawn, DRAWN_CLIENTS);
	int height = 0, top = 0;

	for (size_t index = 0; index < count; index++)
		height += client_height(drawn[index]);
	chart_begin(file, WIDTH, height + 2 * CHART_LEGEND_STEP);
	for (size_t index = 0; index < count; top += client_height(drawn[index++]))
		draw_client(file, drawn[index], top);
	draw_legend(file, height + CHART_LEGEND_STEP,
		    json_array_size(json_object_get(report, "clients")) - count);
	chart_end(file);
}
