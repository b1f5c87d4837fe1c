/* SPDX-License-Identifier: MIT */
/* The parts of a line chart in SVG. Positions are in pixels, and values in the data's own units. */
#ifndef CORELEND_COMMAND_UTIL_CHART_H
#define CORELEND_COMMAND_UTIL_CHART_H

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

/* The room that a panel's labels need around it, and the height of a line of the legend. */
#define CHART_LEFT_MARGIN 64
#define CHART_TOP_MARGIN 40
#define CHART_BOTTOM_MARGIN 64
#define CHART_LEGEND_STEP 20

/* From @low to @high, with a tick at each @step. If @logarithmic, all are exponents of ten. */
struct chart_axis {
	double low, high, step;
	bool logarithmic;
};

/* The plotting area, without its labels. */
struct chart_panel {
	FILE *file;
	int left, top, width, height;
	struct chart_axis x, y;
};

/* One whose @y is NaN is left out. */
struct chart_point {
	double x, y;
};

void chart_begin(FILE *file, int width, int height);
void chart_end(FILE *file);

/*
 * A page of two panels side by side, above a legend of @series_count lines. chart_pair_panel()
 * gives the left (0) or the right (1) one, without axes. chart_end() ends the page.
 */
void chart_pair_begin(FILE *file, size_t series_count);
struct chart_panel chart_pair_panel(FILE *file, int side);
void chart_pair_legend(FILE *file, const char *text, size_t series);

/* An axis with round ticks that covers @low to @high. A logarithmic one needs @low above 0. */
struct chart_axis chart_linear_axis(double low, double high);
struct chart_axis chart_logarithmic_axis(double low, double high);

/* Where a value lies. */
double chart_x(const struct chart_panel *panel, double value);
double chart_y(const struct chart_panel *panel, double value);

/* Draws the grid and the ticks' labels, with @title above and @x_title below. */
void chart_axes(const struct chart_panel *panel, const char *title, const char *x_title);

/* Each @series number has a colour and a dash of its own. */
const char *chart_colour(size_t series);
void chart_line(const struct chart_panel *panel, const struct chart_point *points, size_t count,
		size_t series);
void chart_dots(const struct chart_panel *panel, const struct chart_point *points, size_t count,
		size_t series);

/* Shades what lies between two lines of @count points each. */
void chart_band(const struct chart_panel *panel, const struct chart_point *lower,
		const struct chart_point *upper, size_t count, size_t series);

void chart_legend(FILE *file, int left, int top, const char *text, size_t series);

/* @attributes are SVG's, such as "text-anchor='end'". @text may hold any bytes. */
void chart_text(FILE *file, double x, double y, const char *attributes, const char *text);

/* Writes @text as XML character data, with what is not printable as \xNN. */
void chart_escape(FILE *file, const char *text);

#endif
