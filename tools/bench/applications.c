// SPDX-License-Identifier: MIT
/*
 * Transactional workloads that are built like applications, timed as whole processes on their first
 * run: against fixed configurations, and against the gain that the summary claims.
 */
#include <math.h>
#include <stdio.h>

#include "common/units.h"
#include "tools/bench/bench.h"

/* With no agent to be found, the runtime runs untuned. */
#define UNTUNED "CORELEND_SOCKET=/dev/null/none LD_LIBRARY_PATH=\"$BUILD\"/lib/corelend"

static const struct application {
	const char *name, *command;
	double against_fixed;
} applications[] = {
	{ "phases of 40 ms", "phases --length 10000 --operations 180000", 1.3 },
	{ "phases of 10 ms", "phases --length 2500 --operations 180000", 1.3 },
	{ "phases, a run of 200 ms", "phases --length 5000 --operations 45000", 1 },
	{ "assembly", "assembly --operations 1500000", 0.9 },
	{ "reservation", "reservation --operations 600000", 0.9 },
};

enum entrant {
	TUNED,
	PLAIN,
	FIRST_FIXED,
	ENTRANTS = FIRST_FIXED + 2
};

static const char *const prefixes[ENTRANTS] = {
	"corelend run --report report.json --",
	UNTUNED,
	"corelend run --set backend=lock --set threads=1 --",
	"corelend run --set backend=lock --set threads=all --",
};

/* Returns 0 if the last tuned run claimed none. */
static double claimed_gain(void)
{
	json_t *report = load_report();
	double gain = 0;

	json_unpack(report, "{s:[{s:{s:F}}]}", "clients", "tuning", "gain", &gain);
	json_decref(report);
	return gain;
}

static void race(const struct application *application, unsigned int threads, size_t rounds)
{
	struct contender entrants[ENTRANTS], *best = &entrants[PLAIN];
	double claims[MOST_ROUNDS], measured, error;
	size_t count = 0;

	for (enum entrant entrant = 0; entrant < ENTRANTS; entrant++)
		entrants[entrant] = contender("%s %s --threads %u", prefixes[entrant],
					      application->command, threads);
	for (size_t round = 0; round < rounds; round++) {
		measure(entrants, ENTRANTS, METRIC_WALL_TIME, 1);
		claims[count] = claimed_gain();
		count += claims[count] > 0;
	}
	for (enum entrant entrant = FIRST_FIXED; entrant < ENTRANTS; entrant++)
		if (median_speed(&entrants[entrant]) > median_speed(best))
			best = &entrants[entrant];
	ratio_target(passing_text("%s, %u threads, against the best fixed", application->name,
				  threads),
		     speed_ratio(&entrants[TUNED], best), AT_LEAST, application->against_fixed);
	if (!count) {
		puts("       No gain was claimed");
		return;
	}
	measured = speed_ratio(&entrants[TUNED], &entrants[PLAIN]).value;
	error = 100 * fabs(median(claims, count) / measured - 1);
	target(passing_text("The error of the gain, which %zu of %zu runs claimed", count, rounds),
	       passing_text("%.0f%% (%.2fx for %.2fx)", error, median(claims, count), measured),
	       error, AT_MOST, 25, "%");
}

static void race_all(const struct bench_options *options)
{
	for (size_t index = 0; index < ARRAY_SIZE(applications); index++) {
		if (!is_selected(options, applications[index].name))
			continue;
		race(&applications[index], 2, options->rounds);
		race(&applications[index], 8, options->rounds);
	}
}

void bench_applications(const struct bench_options *options)
{
	with_two_cpus(race_all, options);
}
