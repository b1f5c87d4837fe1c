// SPDX-License-Identifier: MIT
/* Unmodified serial programs: their speed on two cores, the learner's part in it, and job costs. */
#include <err.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/units.h"
#include "tools/bench/bench.h"

#define PYTHON "/usr/bin/python3 " STOCK

#define FIRST_MEAN_TARGET 1.65
#define SECOND_MEAN_TARGET 1.8
#define NO_HARM 0.97
#define LEARNER_TARGET 1.1
#define JOB_COST_TARGET 3
#define SIXTEEN_CORES_TARGET 11

/* For tools/bench/fixed_rule.c. */
static const char *const rules[] = { "outer 2",	  "outer 8", "outer 32",
				     "outer 128", "inner 2", "inner 32" };

/* SECOND_RUN is last, since it has to follow FIRST_RUN. The others take turns. */
enum way {
	PLAIN,
	FIRST_RUN,
	OPENMP,
	AUTOMATIC,
	SECOND_RUN,
	WAYS
};

/**
 * struct row - one program
 * @title: what it stands for
 * @command: how to run it; its output is compared
 * @least: the target for its speed-up, in both runs
 * @is_kernel: it counts in the means, and has builds with OpenMP and -ftree-parallelize-loops
 * @prepare: a command that makes its input, or NULL
 */
static const struct row {
	const char *title, *command;
	double least;
	bool is_kernel;
	const char *prepare;
} rows[] = {
	{ "matrix: a textbook product", STOCK "matrix", 1.6, .is_kernel = true },
	{ "render: a path tracer", STOCK "render", NO_HARM, .is_kernel = true },
	{ "orbits: an ephemeris", STOCK "orbits", NO_HARM, .is_kernel = true },
	{ "dgemm in Debian's reference BLAS", STOCK "dgemm", .least = 1.5 },
	{ "cdist in Debian's scipy", PYTHON "distances.py", .least = 1.5 },
	{ "rows: a product, 1 row a call", "rows 1", .least = 1.6 },
	{ "rows: 4 a call", "rows 4", .least = 1.6 },
	{ "rows: 20 a call", "rows 20", .least = 1.6 },
	{ "rows: 50 a call", "rows 50", .least = 1.6 },
	{ "table: printf in each iteration", STOCK "table", .least = 1.5 },
	{ "report: std::cout in each iteration", STOCK "report", .least = 1.5 },
	{ "totals: a count, sums and a maximum", STOCK "totals", .least = 1.5 },
	{ "medians: malloc, qsort and free", STOCK "medians", .least = 1.5 },
	{ "words: C++ containers and strings", STOCK "words", .least = 1.5 },
	{ "symmetric: both halves of a matrix", STOCK "symmetric", .least = 1.5 },
	{ "clusters: a short loop in each round", STOCK "clusters", .least = 1.5 },
	{ "steps: the same, in one array of structs", STOCK "steps", .least = 1.5 },
	{ "checksums: a loop over files", STOCK "checksums files/*", 1.5,
	  .prepare = "mkdir -p files && seq 12000000 | split -a 3 -l 12000 - files/" },
	{ "relax: a stencil in place", STOCK "relax", .least = NO_HARM },
	{ "walk: a shared generator", STOCK "walk", .least = NO_HARM },
	{ "xz", "xz -T1 -c part", NO_HARM,
	  .prepare = "head -c 2M \"$(gcc -print-prog-name=cc1)\" >part" },
	{ "gcc", "gcc -O2 -S -o - functions.c", NO_HARM,
	  .prepare = "seq 150 | sed 's/.*/void f&(int *a, int n) { for (int i = 0; i < n; i++) "
		     "for (int j = 0; j < i; j++) a[i] += a[j] % &; }/' >functions.c" },
	{ "sqlite3", "sqlite3 <" STOCK "groups.sql", .least = NO_HARM },
	{ "A Python loop", PYTHON "primes.py", .least = NO_HARM },
};

static void measure_row(const struct row *row, struct contender ways[WAYS], size_t rounds)
{
	ways[PLAIN] = contender("%s >plain", row->command);
	ways[FIRST_RUN] = contender("echo \"$XDG_STATE_HOME\" >store; corelend run -- %s >first",
				    row->command);
	ways[SECOND_RUN] = contender("read -r XDG_STATE_HOME <store; corelend run -- %s >second",
				     row->command);
	ways[OPENMP] = contender("%s-openmp >openmp", row->command);
	ways[AUTOMATIC] = contender("%s-automatic >automatic", row->command);
	if (row->prepare)
		shell("%s && sync -f .", row->prepare);
	for (size_t round = 0; round < rounds; round++) {
		measure(ways, row->is_kernel ? SECOND_RUN : OPENMP, METRIC_WALL_TIME, 1);
		measure(&ways[SECOND_RUN], 1, METRIC_WALL_TIME, 1);
		shell("test -s plain && for way in first second %s; do cmp plain $way >&2 || exit; done",
		      row->is_kernel ? "openmp automatic" : "");
	}
}

static void mean_target(const char *what, double product, unsigned int count, double least)
{
	double mean = pow(product, 1.0 / count);

	target(what, passing_text("%.2fx over %u", mean, count), mean, AT_LEAST, least, "x");
}

static void bench_rows(const struct bench_options *options)
{
	double first_product = 1, second_product = 1;
	unsigned int kernels = 0;

	for (const struct row *row = rows; row < rows + ARRAY_SIZE(rows); row++) {
		struct contender ways[WAYS];
		struct ratio first, second;

		if (!is_selected(options, row->title))
			continue;
		measure_row(row, ways, options->rounds);
		first = speed_ratio(&ways[FIRST_RUN], &ways[PLAIN]);
		second = speed_ratio(&ways[SECOND_RUN], &ways[PLAIN]);
		ratio_target(passing_text("%s, %.2f s", row->title, 1 / median_speed(&ways[PLAIN])),
			     first, AT_LEAST, row->least);
		ratio_target("  a second run", second, AT_LEAST, row->least);
		if (!row->is_kernel)
			continue;
		for (enum way way = OPENMP; way <= AUTOMATIC; way++)
			printf("%-8s %-68s %s\n", "",
			       way == OPENMP ? "OpenMP by hand" : "-ftree-parallelize-loops=2",
			       ratio_text(speed_ratio(&ways[way], &ways[PLAIN])));
		first_product *= first.value;
		second_product *= second.value;
		kernels++;
	}
	if (!kernels)
		return;
	mean_target("The kernels' geometric mean", first_product, kernels, FIRST_MEAN_TARGET);
	mean_target("  a second run", second_product, kernels, SECOND_MEAN_TARGET);
}

void bench_loops(const struct bench_options *options)
{
	with_two_cpus(bench_rows, options);
}

/* Each gets a copy of the build whose runner follows it. */
static void install_rules(void)
{
	for (size_t rule = 0; rule < ARRAY_SIZE(rules); rule++)
		shell("mkdir rule%zu && cd rule%zu && cp -a \"$BUILD\"/bin \"$BUILD\"/lib . && cd lib/corelend"
		      " && cp \"$BUILD\"/bench/fixed-rule corelend-loops && echo %s >rule",
		      rule, rule, rules[rule]);
}

static void compare_rules(const struct bench_options *options)
{
	double products[ARRAY_SIZE(rules)], least = INFINITY;
	unsigned int count = 0;

	install_rules();
	for (size_t rule = 0; rule < ARRAY_SIZE(rules); rule++)
		products[rule] = 1;
	for (const struct row *row = rows; row < rows + ARRAY_SIZE(rows); row++) {
		struct contender ways[1 + ARRAY_SIZE(rules)];

		if (!is_selected(options, row->title))
			continue;
		if (row->prepare)
			shell("%s && sync -f .", row->prepare);
		ways[0] = contender("corelend run -- %s", row->command);
		for (size_t rule = 0; rule < ARRAY_SIZE(rules); rule++)
			ways[1 + rule] = contender("rule%zu/bin/corelend run -- %s", rule,
						   row->command);
		measure(ways, ARRAY_SIZE(ways), METRIC_WALL_TIME, options->rounds);
		for (size_t rule = 0; rule < ARRAY_SIZE(rules); rule++)
			products[rule] *= speed_ratio(&ways[0], &ways[1 + rule]).value;
		count++;
	}
	for (size_t rule = 0; count && rule < ARRAY_SIZE(rules); rule++) {
		printf("%-6s The learner against \"%s ms\": %.3fx\n", "", rules[rule],
		       pow(products[rule], 1.0 / count));
		least = fmin(least, products[rule]);
	}
	if (count)
		mean_target("The learner against the best single rule", least, count,
			    LEARNER_TARGET);
}

void bench_rules(const struct bench_options *options)
{
	with_two_cpus(compare_rules, options);
}

static json_t *read_json(const char *command)
{
	shell("%s >report.json", command);
	return load_report();
}

static void scale_kernels(const struct bench_options *options)
{
	for (const struct row *row = rows; row < rows + ARRAY_SIZE(rows); row++) {
		double costs[MOST_ROUNDS], speedups[MOST_ROUNDS], seconds[MOST_ROUNDS], figure;

		if (!row->is_kernel || !is_selected(options, row->title))
			continue;
		for (size_t round = 0; round < options->rounds; round++) {
			double cost_ns, busy_ns;
			json_t *report;

			forget_everything();
			shell("corelend trace record --loops -o trace -- %s-long", row->command);
			report = read_json("corelend trace summary --json trace");
			if (json_unpack(report, "{s:{s:F, s:F}}", "passes", "cost_ns", &cost_ns,
					"busy_ns", &busy_ns))
				errx(EXIT_FAILURE, "the summary has no costs");
			costs[round] = 100 * cost_ns / busy_ns;
			json_decref(report);
			report = read_json("corelend sim --json --cpus 16 trace");
			speedups[round] = json_number_value(json_object_get(report, "speedup"));
			seconds[round] =
				json_number_value(json_object_get(report, "serial_seconds"));
			json_decref(report);
		}
		figure = median(costs, options->rounds);
		target(passing_text("%s, %.1f s: the program's time for a job", row->title,
				    median(seconds, options->rounds)),
		       passing_text("%.1f%%", figure), figure, AT_MOST, JOB_COST_TARGET, "%");
		figure = median(speedups, options->rounds);
		target("  simulated on 16 cores", passing_text("%.1fx", figure), figure, AT_LEAST,
		       SIXTEEN_CORES_TARGET, "x");
	}
}

void bench_scaling(const struct bench_options *options)
{
	with_two_cpus(scale_kernels, options);
}
