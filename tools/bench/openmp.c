// SPDX-License-Identifier: MIT
/* Debian's own OpenMP programs, alone, beside their copies and under a quota; and the pool API. */
#include <err.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/units.h"
#include "tools/bench/bench.h"
#include "tools/bench/quota.h"

#define TUNED "corelend run --quiet --"
#define DYNAMIC "OMP_DYNAMIC=true "

/* After one run, a fixed setting stays in the race if it was within this factor of the fastest. */
#define CONTENTION_FACTOR 2.0

/* A gain of 3% is small against the noise, so it gets more rounds. */
#define NO_HARM_ROUNDS_FACTOR 3

/**
 * struct program - one job
 * @name: for people, and for --workload
 * @job: for tools/bench/openmp-job
 * @crowded_level: the level at which copies of it have a target against untuned ones, or NULL
 * @crowded_gain: that target
 */
static const struct program {
	const char *name, *job, *crowded_level;
	double crowded_gain;
} programs[] = {
	{ "Tesseract", "page", DYNAMIC, 3 },
	{ "GraphicsMagick thumbnails", "thumbnails 120", "", 4 },
	{ "ngspice", "circuit 6", NULL, 0 },
}, already_best[] = {
	{ "no harm: GraphicsMagick thumbnails", "thumbnails 400", NULL, 0 },
	{ "no harm: GraphicsMagick, a large image", "picture", NULL, 0 },
	{ "no harm: ngspice", "circuit 18", NULL, 0 },
};

/* At the default level under a one-CPU quota. The first two are fastest untuned. */
static const struct quota_case {
	struct program program;
	double gain;
} quota_cases[] = {
	{ { "quota: short regions", "sweeps 8000 100000 0", NULL, 0 }, 0.97 },
	{ { "quota: very short regions", "sweeps 80000 10000 0", NULL, 0 }, 0.97 },
	{ { "quota: long regions between serial phases", "sweeps 150 2000000 2000000", NULL, 0 },
	  1.15 },
};

static const struct load {
	const char *name, *copies;
	bool has_quota;
} loads[] = {
	{ "alone", "1", false },
	{ "2 copies", "1 2", false },
	{ "3 copies", "1 2 3", false },
	{ "one-CPU quota", "1", true },
};

/* The first is never far off, and so sets the time at which the others are given up. */
static const char *const fixed_settings[] = {
	"OMP_THREAD_LIMIT=1",
	"OMP_THREAD_LIMIT=2",
	"OMP_THREAD_LIMIT=2 OMP_WAIT_POLICY=passive",
};

/* Every run's output is compared with that of the untuned program. */
static struct contender checked(const struct program *program, const struct load *load,
				const char *prefix)
{
	return contender("for n in %s; do %s openmp-job %s >out$n & done; wait; "
			 "for n in %s; do cmp expected out$n >&2 || exit; done",
			 load->copies, prefix, program->job, load->copies);
}

static void prepare(const struct program *program)
{
	shell("openmp-job prepare %s && openmp-job %s >expected && test -s expected", program->job,
	      program->job);
}

/* Adds the fixed settings that may be the best. Returns how many. */
static size_t screen(const struct program *program, const struct load *load,
		     struct contender *contenders, const char **names)
{
	double speeds[ARRAY_SIZE(fixed_settings)], fastest = 0;
	size_t count = 0;

	for (size_t index = 0; index < ARRAY_SIZE(fixed_settings); index++) {
		struct contender once =
			contender("for n in %s; do %s timeout %f openmp-job %s >out$n & done; wait",
				  load->copies, fixed_settings[index],
				  fastest ? CONTENTION_FACTOR / fastest : 0, program->job);

		measure(&once, 1, METRIC_WALL_TIME, 1);
		speeds[index] = once.speeds[0];
		fastest = fmax(fastest, speeds[index]);
	}
	for (size_t index = 0; index < ARRAY_SIZE(fixed_settings); index++) {
		if (speeds[index] * CONTENTION_FACTOR > fastest) {
			names[count] = fixed_settings[index];
			contenders[count++] = checked(program, load, fixed_settings[index]);
		}
	}
	return count;
}

/* Returns the speed with OMP_DYNAMIC=true, tuned over untuned. */
static double compare_with_fixed(const struct program *program, const struct load *load,
				 size_t rounds)
{
	struct contender contenders[2 + ARRAY_SIZE(fixed_settings)] = {
		checked(program, load, DYNAMIC TUNED),
		checked(program, load, DYNAMIC),
	};
	struct contender *fixed = &contenders[2];
	const char *names[ARRAY_SIZE(fixed_settings)] = { 0 };
	size_t count = screen(program, load, fixed, names), best = 0;
	char what[96];

	measure(contenders, 2 + count, METRIC_WALL_TIME, rounds);
	for (size_t index = 1; index < count; index++)
		if (median_speed(&fixed[index]) > median_speed(&fixed[best]))
			best = index;
	snprintf(what, sizeof(what), "%s, %s: dynamic, against the best", program->name,
		 load->name);
	ratio_target(what, speed_ratio(&contenders[0], &fixed[best]), AT_LEAST, 0.9);
	printf("       tuned %.2f s; best %.2f s, with %s; libgomp's own dynamic %.2f s\n",
	       1 / median_speed(&contenders[0]), 1 / median_speed(&fixed[best]), names[best],
	       1 / median_speed(&contenders[1]));
	return speed_ratio(&contenders[0], &contenders[1]).value;
}

static void compare_with_untuned(const struct program *program, const struct load *load,
				 size_t rounds)
{
	char text[96];
	struct contender pair[2] = { checked(program, load, "") };

	snprintf(text, sizeof(text), "%s" TUNED, program->crowded_level);
	pair[1] = checked(program, load, text);
	measure(pair, 2, METRIC_WALL_TIME, rounds);
	snprintf(text, sizeof(text), "%s, %s: %s, against untuned", program->name, load->name,
		 *program->crowded_level ? "dynamic" : "default");
	ratio_target(text, speed_ratio(&pair[1], &pair[0]), AT_LEAST, program->crowded_gain);
	printf("       tuned %.2f s; untuned %.2f s\n", 1 / median_speed(&pair[1]),
	       1 / median_speed(&pair[0]));
}

static void bench_programs(const struct bench_options *options)
{
	double logarithms = 0, overall;
	char text[128];
	int cases = 0;

	for (const struct program *program = programs; program < programs + ARRAY_SIZE(programs);
	     program++) {
		bool prepared = false;

		for (const struct load *load = loads; load < loads + ARRAY_SIZE(loads); load++) {
			snprintf(text, sizeof(text), "%s, %s", program->name, load->name);
			if (!is_selected(options, text))
				continue;
			if (!prepared)
				prepare(program);
			prepared = true;
			if (load->has_quota && !quota_enter_or_skip(text))
				continue;
			logarithms += log(compare_with_fixed(program, load, options->rounds));
			cases++;
			quota_leave();
			if (program->crowded_level && strchr(load->copies, ' '))
				compare_with_untuned(program, load, options->rounds);
		}
	}
	if (!cases)
		return;
	overall = exp(logarithms / cases);
	snprintf(text, sizeof(text), "%.2fx (%d cases)", overall, cases);
	target("Dynamic, against libgomp's own: geometric mean", text, overall, AT_LEAST, 1, "x");
}

static void bench_no_harm(const struct program *program, size_t rounds)
{
	struct contender contenders[] = {
		checked(program, loads, ""),
		checked(program, loads, TUNED),
		checked(program, loads, DYNAMIC TUNED),
	};
	char what[96];

	prepare(program);
	measure(contenders, ARRAY_SIZE(contenders), METRIC_WALL_TIME,
		NO_HARM_ROUNDS_FACTOR * rounds);
	for (size_t level = 1; level <= 2; level++) {
		snprintf(what, sizeof(what), "%s: %s", program->name,
			 level == 1 ? "default" : "dynamic");
		ratio_target(what, speed_ratio(&contenders[level], contenders), AT_LEAST, 0.97);
	}
	printf("       untuned %.2f s\n", 1 / median_speed(contenders));
}

static void bench_quota(const struct quota_case *entry, size_t rounds)
{
	struct contender pair[] = { checked(&entry->program, loads, ""),
				    checked(&entry->program, loads, TUNED) };

	prepare(&entry->program);
	if (!quota_enter_or_skip(entry->program.name))
		return;
	measure(pair, 2, METRIC_WALL_TIME, NO_HARM_ROUNDS_FACTOR * rounds);
	quota_leave();
	ratio_target(entry->program.name, speed_ratio(&pair[1], pair), AT_LEAST, entry->gain);
	printf("       untuned %.2f s\n", 1 / median_speed(pair));
}

/* Runs a command that prints two numbers, and holds each to a limit. */
static void bound_pair(const char *command, const char *const names[2], double limit,
		       const char *unit, size_t rounds)
{
	double values[2][MOST_ROUNDS];
	char line[64], *rest;

	for (size_t round = 0; round < rounds; round++) {
		FILE *output;

		forget_everything();
		shell("%s", command);
		output = fopen("stdout", "r");
		if (!output || !fgets(line, sizeof(line), output))
			errx(EXIT_FAILURE, "this printed nothing: %s", command);
		fclose(output);
		values[0][round] = strtod(line, &rest);
		values[1][round] = strtod(rest, NULL);
	}
	for (size_t which = 0; which < 2; which++) {
		double middle = median(values[which], rounds), worst = 0;

		for (size_t round = 0; round < rounds; round++)
			worst = fmax(worst, values[which][round]);
		snprintf(line, sizeof(line), "%.3g%s (at worst %.3g)", middle, unit, worst);
		target(names[which], line, middle, AT_MOST, limit, unit);
	}
}

static void bench_all(const struct bench_options *options)
{
	bench_programs(options);
	for (size_t index = 0; index < ARRAY_SIZE(already_best); index++)
		if (is_selected(options, already_best[index].name))
			bench_no_harm(&already_best[index], options->rounds);
	for (size_t index = 0; index < ARRAY_SIZE(quota_cases); index++)
		if (is_selected(options, quota_cases[index].program.name))
			bench_quota(&quota_cases[index], options->rounds);
	if (is_selected(options, "reactions")) {
		bound_pair(DYNAMIC TUNED " neighbour",
			   (const char *[]){ "Teams adapted after a neighbour starts",
					     "Teams adapted after it stops" },
			   500, " ms", options->rounds);
		bound_pair(TUNED " counting",
			   (const char *[]){ "corelend_progress(), on one thread",
					     "corelend_progress(), on two at once" },
			   5, " ns", options->rounds);
	}
}

void bench_openmp(const struct bench_options *options)
{
	with_two_cpus(bench_all, options);
}
