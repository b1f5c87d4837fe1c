// SPDX-License-Identifier: MIT
/* The report of corelend sim as a table, and as learning curves in SVG. */
#include <math.h>
#include <string.h>

#include "tools/corelend/sim/sim.h"
#include "tools/corelend/util/chart.h"
#include "tools/corelend/util/json_get.h"

#define TEXT_SIZE 96

/* The lower (0) or upper (1) bound of a mean, or itself if it has no interval. */
static double bound_at(const json_t *object, const char *key, size_t side)
{
	char name[TEXT_SIZE];
	const json_t *bounds;

	snprintf(name, sizeof(name), "%s_interval", key);
	bounds = json_object_get(object, name);
	return bounds ? json_number_value(json_array_get(bounds, side)) :
			get_real_or_nan(object, key);
}

/* Of calls or loops, as opposed to paths. */
static bool is_timed(const json_t *report)
{
	return strcmp(get_text(report, "kind"), "paths");
}

static bool is_of_loops(const json_t *report)
{
	return !strcmp(get_text(report, "kind"), "loops");
}

static const char *policy_label(const json_t *report, const json_t *result, char text[TEXT_SIZE])
{
	const char *policy = get_text(result, "policy");
	int length = snprintf(text, TEXT_SIZE, "%s", policy);

	if (json_object_get(result, "threshold"))
		length += snprintf(text + length, TEXT_SIZE - length, " from %g%s",
				   get_real_or_nan(result, "threshold"),
				   !is_timed(report)	       ? "" :
				   strcmp(policy, "confident") ? " us" :
								 "%");
	if (json_object_get(result, "piece"))
		snprintf(text + length, TEXT_SIZE - length, ", pieces of %g",
			 get_real_or_nan(result, "piece"));
	return text;
}

static void print_mean(const json_t *result, const char *key, int width)
{
	double mean = get_real_or_nan(result, key), margin = bound_at(result, key, 1) - mean;
	char text[TEXT_SIZE];

	snprintf(text, sizeof(text), margin ? "%.3f +-%.3f" : "%.3f", mean, margin);
	printf(" %*s", width, text);
}

static void print_share(double share)
{
	if (isnan(share))
		printf(" %9s", "-");
	else
		printf(" %8.1f%%", 100 * share);
}

static void print_heading(const json_t *report)
{
	printf("%s: %.0f %s\nSimulated on %g processors with %g%% other load",
	       get_text(report, "program"), get_real_or_nan(report, "length"),
	       is_of_loops(report) ? "passes through loops" : get_text(report, "kind"),
	       get_real_or_nan(report, "cpus"), 100 * get_real_or_nan(report, "load"));
	if (get_real_or_nan(report, "seeds") > 1)
		printf("; means of %g seeds, with 95%% intervals",
		       get_real_or_nan(report, "seeds"));
	if (!is_timed(report))
		printf("\n%g predictions from %s grammar, %s actions, cost %g, reward %s",
		       get_real_or_nan(report, "predictions"),
		       json_is_true(json_object_get(report, "own_grammar")) ? "its own" :
									      "another trace's",
		       get_text(report, "actions"), get_real_or_nan(report, "cost"),
		       get_text(report, "reward"));
	printf("\n\n%-32s %14s %9s", "POLICY", "SPEED-UP", "COMMITTED");
	if (!is_timed(report))
		printf(" %9s %14s %14s", "INVALID", "USEFUL WORK", "REWARD");
	putchar('\n');
}

void sim_print_table(const json_t *report)
{
	const json_t *result;
	char label[TEXT_SIZE];
	size_t index;

	print_heading(report);
	json_array_foreach(json_object_get(report, "policies"), index, result) {
		printf("%-32s", policy_label(report, result, label));
		print_mean(result, "speedup", 14);
		print_share(get_real_or_nan(result, "committed"));
		if (!is_timed(report)) {
			print_share(get_real_or_nan(result, "invalid"));
			print_mean(result, "useful_work", 14);
			print_mean(result, "reward", 14);
		}
		putchar('\n');
	}
	json_array_foreach(json_object_get(report, "outlook"), index, result) {
		snprintf(label, sizeof(label), "%g cores", get_real_or_nan(result, "cpus"));
		printf("%s%-32s", index ? "" : "\nExpected under corelend run (simulated):\n",
		       label);
		print_mean(result, "speedup", 14);
		print_share(get_real_or_nan(result, "committed"));
		putchar('\n');
	}
}

/* A mean and its bounds against episodes. A policy that does not learn is level. */
struct series {
	size_t count;
	struct chart_point mean[MOST_CHECKPOINTS], lower[MOST_CHECKPOINTS], upper[MOST_CHECKPOINTS];
};

static struct series series_of(const json_t *result, const char *key, double episodes)
{
	const json_t *curve = json_object_get(result, "curve");
	struct series series = { .count = curve ? json_array_size(curve) : 2 };

	for (size_t index = 0; index < series.count; index++) {
		const json_t *point = curve ? json_array_get(curve, index) : result;
		double x = curve ? get_real_or_nan(point, "episodes") : index ? episodes : 1;

		series.mean[index] = (struct chart_point){ x, get_real_or_nan(point, key) };
		series.lower[index] = (struct chart_point){ x, bound_at(point, key, 0) };
		series.upper[index] = (struct chart_point){ x, bound_at(point, key, 1) };
	}
	return series;
}

static void print_panel(const json_t *report, const char *key, const char *title, int side)
{
	struct chart_panel panel = chart_pair_panel(stdout, side);
	const json_t *results = json_object_get(report, "policies"), *result;
	double episodes = is_timed(report) ? SIM_CURVE_RUNS : get_real_or_nan(report, "episodes");
	double lowest = 0, highest = 0;
	size_t index;

	json_array_foreach(results, index, result) {
		struct series series = series_of(result, key, episodes);

		for (size_t point = 0; point < series.count; point++) {
			lowest = fmin(lowest, series.lower[point].y);
			highest = fmax(highest, series.upper[point].y);
		}
	}
	panel.x = is_timed(report) ? chart_linear_axis(0, episodes) :
				     chart_logarithmic_axis(1, episodes);
	panel.y = chart_linear_axis(lowest, highest);
	chart_axes(&panel, title, is_timed(report) ? "run" : "episodes of training");
	json_array_foreach(results, index, result) {
		struct series series = series_of(result, key, episodes);

		if (isnan(series.mean[0].y))
			continue;
		chart_band(&panel, series.lower, series.upper, series.count, index);
		chart_line(&panel, series.mean, series.count, index);
		if (json_object_get(result, "curve"))
			chart_dots(&panel, series.mean, series.count, index);
	}
}

void sim_print_plot(const json_t *report)
{
	const json_t *results = json_object_get(report, "policies"), *result;
	char text[TEXT_SIZE];
	size_t index;

	chart_pair_begin(stdout, json_array_size(results));
	snprintf(text, sizeof(text), "Simulated speed-up on %g processors",
		 get_real_or_nan(report, "cpus"));
	print_panel(report, "speedup", text, 0);
	if (is_timed(report))
		snprintf(text, sizeof(text), "Share of dispatched %s that commit",
			 is_of_loops(report) ? "jobs" : "calls");
	else
		snprintf(text, sizeof(text), "Reward (%s)", get_text(report, "reward"));
	print_panel(report, is_timed(report) ? "committed" : "reward", text, 1);
	json_array_foreach(results, index, result)
		chart_pair_legend(stdout, policy_label(report, result, text), index);
	chart_end(stdout);
}
