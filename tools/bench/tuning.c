// SPDX-License-Identifier: MIT
/* How soon the tuner settles, and how steadily it stays, read from its own record of trials. */
#include <math.h>

#include "common/units.h"
#include "tools/bench/bench.h"

#define PHASE_MS 1000
#define SECOND_PHASE_MS 950
#define STEADY_SECONDS 60

static const char *const workloads[] = { "tree", "bank", "compute", "queue" };

/* Runs a workload with nothing learnt. Returns its searches, and when the first ended. */
static int observe(const char *workload, const char *options, double *settled_ms)
{
	json_t *report, *trials = NULL, *trial;
	int searches = 0;
	size_t index;

	forget_everything();
	shell("corelend run --report report.json -- %s --threads 8 %s", workload, options);
	report = load_report();
	json_unpack(report, "{s:[{s:{s:i, s:o}}]}", "clients", "tuning", "searches", &searches,
		    "trials", &trials);
	*settled_ms = INFINITY;
	json_array_foreach(trials, index, trial)
		if (json_integer_value(json_object_get(trial, "search")) == 1)
			*settled_ms = json_number_value(json_object_get(trial, "ended_at_ms"));
	json_decref(report);
	return searches;
}

/* Nearly all are in its second phase, whose transactions are a hundred times shorter. */
static double count_commits(const char *settings)
{
	json_int_t commits = 0;
	json_t *report;

	forget_everything();
	shell("corelend run %s --report report.json -- compute --threads 8 --phase %d --seconds %g",
	      settings, PHASE_MS, (PHASE_MS + SECOND_PHASE_MS) / 1000.0);
	report = load_report();
	json_unpack(report, "{s:{s:I}}", "tm", "commits", &commits);
	json_decref(report);
	return commits;
}

static void time_target(const char *what, const double *times_ms, size_t count, double limit_ms)
{
	double low = INFINITY, high = 0;
	char figure[64];

	for (size_t index = 0; index < count; index++) {
		low = fmin(low, times_ms[index]);
		high = fmax(high, times_ms[index]);
	}
	snprintf(figure, sizeof(figure), "%.0f ms (%.0f to %.0f)", median(times_ms, count), low,
		 high);
	target(what, figure, median(times_ms, count), AT_MOST, limit_ms, " ms");
}

void bench_settling(const struct bench_options *options)
{
	double times_ms[MOST_ROUNDS];
	char text[96];

	for (size_t workload = 0; workload < ARRAY_SIZE(workloads); workload++) {
		for (size_t round = 0; round < options->rounds; round++)
			observe(workloads[workload], "--seconds 1", &times_ms[round]);
		snprintf(text, sizeof(text), "Settled after joining: %s, 8 threads",
			 workloads[workload]);
		time_target(text, times_ms, options->rounds, 300);
	}
	for (size_t round = 0; round < options->rounds; round++)
		times_ms[round] = SECOND_PHASE_MS *
				  (1 - count_commits("") /
					       count_commits("--set backend=lock --set threads=1"));
	time_target("Lost after a change in the work", times_ms, options->rounds, 500);
}

void bench_steadiness(const struct bench_options *options)
{
	char text[96], figure[32];
	double settled_ms;

	for (size_t workload = 0; workload < ARRAY_SIZE(workloads); workload++) {
		int restarts;

		snprintf(text, sizeof(text), "--seconds %d", STEADY_SECONDS);
		restarts = observe(workloads[workload], text, &settled_ms) - 1;
		snprintf(text, sizeof(text), "Restarts in a steady minute: %s, 8 threads",
			 workloads[workload]);
		snprintf(figure, sizeof(figure), "%d", restarts);
		target(text, figure, restarts, AT_MOST, 1, "");
	}
}
