// SPDX-License-Identifier: MIT
#include "tools/corelend/util/chart.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/escape.h"
#include "common/units.h"
#include "tools/eval/support.h"

/* The size of each panel of a pair, and where their legend starts, in pixels. */
#define PAIR_WIDTH 340
#define PAIR_HEIGHT 260
#define PAIR_LEGEND_TOP (CHART_TOP_MARGIN + PAIR_HEIGHT + CHART_BOTTOM_MARGIN)

/* Okabe and Ito's colours, which colour-blind readers can tell apart. Dashes extend them. */
static const char *const colours[] = { "#0072b2", "#d55e00", "#009e73", "#cc79a7",
				       "#e69f00", "#56b4e9", "#000000" };
static const char *const dashes[] = { "none", "7 4", "2 3", "9 3 2 3" };

void chart_begin(FILE *file, int width, int height)
{
	fprintf(file,
		"<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' "
		"viewBox='0 0 %d %d' font-family='sans-serif' font-size='13'>\n"
		"<rect width='100%%' height='100%%' fill='white'/>\n",
		width, height, width, height);
}

void chart_end(FILE *file)
{
	fputs("</svg>\n", file);
}

void chart_pair_begin(FILE *file, size_t series_count)
{
	chart_begin(file, 2 * PAIR_WIDTH + 5 * CHART_LEFT_MARGIN / 2,
		    PAIR_LEGEND_TOP + series_count * CHART_LEGEND_STEP);
}

struct chart_panel chart_pair_panel(FILE *file, int side)
{
	return (struct chart_panel){
		.file = file,
		.left = CHART_LEFT_MARGIN + side * (CHART_LEFT_MARGIN + PAIR_WIDTH),
		.top = CHART_TOP_MARGIN,
		.width = PAIR_WIDTH,
		.height = PAIR_HEIGHT,
	};
}

void chart_pair_legend(FILE *file, const char *text, size_t series)
{
	chart_legend(file, CHART_LEFT_MARGIN, PAIR_LEGEND_TOP + series * CHART_LEGEND_STEP, text,
		     series);
}

/* From three to eight steps, of 1, 2 or 5 times a power of ten. */
static double round_step(double span)
{
	double unit = pow(10, floor(log10(span)));

	return span > 5 * unit ? 2 * unit : span > 2 * unit ? unit : unit / 2;
}

static struct chart_axis cover(double low, double high, double least_step)
{
	struct chart_axis axis;

	if (!(high > low))
		high = low + 1;
	axis.step = fmax(round_step(high - low), least_step);
	axis.low = floor(low / axis.step) * axis.step;
	axis.high = ceil(high / axis.step) * axis.step;
	axis.logarithmic = false;
	return axis;
}

struct chart_axis chart_linear_axis(double low, double high)
{
	return cover(low, high, 0);
}

struct chart_axis chart_logarithmic_axis(double low, double high)
{
	struct chart_axis axis = cover(log10(low), log10(high), 1);

	axis.logarithmic = true;
	return axis;
}

static double share_along(const struct chart_axis *axis, double value)
{
	return ((axis->logarithmic ? log10(value) : value) - axis->low) / (axis->high - axis->low);
}

double chart_x(const struct chart_panel *panel, double value)
{
	return panel->left + panel->width * share_along(&panel->x, value);
}

double chart_y(const struct chart_panel *panel, double value)
{
	return panel->top + panel->height * (1 - share_along(&panel->y, value));
}

/* Returns false past the last one. */
static bool tick_value(const struct chart_axis *axis, int tick, double *value)
{
	double level = (round(axis->low / axis->step) + tick) * axis->step;

	*value = axis->logarithmic ? pow(10, level) : level;
	return level < axis->high + axis->step / 2;
}

void chart_axes(const struct chart_panel *panel, const char *title, const char *x_title)
{
	int middle = panel->left + panel->width / 2, bottom = panel->top + panel->height;
	FILE *file = panel->file;
	double value;

	chart_text(file, middle, panel->top - 16, "text-anchor='middle' font-weight='bold'", title);
	chart_text(file, middle, bottom + 38, "text-anchor='middle'", x_title);
	for (int tick = 0; tick_value(&panel->y, tick, &value); tick++)
		fprintf(file,
			"<path d='M%d %.1fh%d' stroke='#ddd'/>\n"
			"<text x='%d' y='%.1f' text-anchor='end'>%g</text>\n",
			panel->left, chart_y(panel, value), panel->width, panel->left - 8,
			chart_y(panel, value) + 4, value);
	for (int tick = 0; tick_value(&panel->x, tick, &value); tick++)
		fprintf(file, "<text x='%.1f' y='%d' text-anchor='middle'>%g</text>\n",
			chart_x(panel, value), bottom + 18, value);
}

const char *chart_colour(size_t series)
{
	return colours[series % ARRAY_SIZE(colours)];
}

static void end_stroke(FILE *file, size_t series)
{
	fprintf(file, "' fill='none' stroke='%s' stroke-width='2' stroke-dasharray='%s'/>\n",
		chart_colour(series), dashes[series / ARRAY_SIZE(colours) % ARRAY_SIZE(dashes)]);
}

static void print_point(const struct chart_panel *panel, struct chart_point point)
{
	if (!isnan(point.y))
		fprintf(panel->file, "%.1f,%.1f ", chart_x(panel, point.x),
			chart_y(panel, point.y));
}

void chart_line(const struct chart_panel *panel, const struct chart_point *points, size_t count,
		size_t series)
{
	fputs("<polyline points='", panel->file);
	for (size_t index = 0; index < count; index++)
		print_point(panel, points[index]);
	end_stroke(panel->file, series);
}

void chart_dots(const struct chart_panel *panel, const struct chart_point *points, size_t count,
		size_t series)
{
	for (const struct chart_point *point = points; point < points + count; point++)
		if (!isnan(point->y))
			fprintf(panel->file, "<circle cx='%.1f' cy='%.1f' r='3' fill='%s'/>\n",
				chart_x(panel, point->x), chart_y(panel, point->y),
				chart_colour(series));
}

void chart_band(const struct chart_panel *panel, const struct chart_point *lower,
		const struct chart_point *upper, size_t count, size_t series)
{
	fputs("<polygon points='", panel->file);
	for (size_t index = 0; index < count; index++)
		print_point(panel, lower[index]);
	for (size_t index = count; index--;)
		print_point(panel, upper[index]);
	fprintf(panel->file, "' fill='%s' fill-opacity='0.2'/>\n", chart_colour(series));
}

void chart_legend(FILE *file, int left, int top, const char *text, size_t series)
{
	fprintf(file, "<path d='M%d %dh32", left, top);
	end_stroke(file, series);
	chart_text(file, left + 40, top + 4, "", text);
}

void chart_text(FILE *file, double x, double y, const char *attributes, const char *text)
{
	fprintf(file, "<text x='%.1f' y='%.1f' %s>", x, y, attributes);
	chart_escape(file, text);
	fputs("</text>\n", file);
}

void chart_escape(FILE *file, const char *text)
{
	char *printable = allocate(ESCAPED_SIZE(strlen(text) + 1), 1);

	for (const char *next = escape_text(text, printable); *next; next++)
		fprintf(file, strchr("<>&'\"", *next) ? "&#%d;" : "%c", *next);
	free(printable);
}
