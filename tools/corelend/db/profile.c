// SPDX-License-Identifier: MIT
/* corelend profile: fills one row of the store, a cell at a time, so that it can be resumed. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "common/escape.h"
#include "common/hash.h"
#include "common/knobs.h"
#include "common/units.h"
#include "lib/tm/rtm.h"
#include "tools/corelend/commands.h"
#include "tools/corelend/db/profile_run.h"
#include "tools/corelend/db/store_matrix.h"
#include "tools/corelend/db/store_options.h"
#include "tools/corelend/run/child.h"
#include "tools/corelend/util/options.h"
#include "tools/eval/support.h"
#include "common/clock.h"

#define MOST_RUNS 99

static const char usage[] =
	"Usage: corelend profile [OPTION]... -- PROG [ARGUMENT]...\n"
	"\n"
	"Runs PROG under every configuration and measures its speed. PROG gets no input, and\n"
	"its output is discarded. The results are printed as CSV and saved as a row in the\n"
	"store, which later runs learn from. To resume after an interruption, run the same\n"
	"command again.\n"
	"\n"
	"  --runs N         run each configuration N times and take the median (default: 3)\n"
	"  --kpi KPI        what to count per second: runs (the default) if PROG does a fixed\n"
	"                   amount of work; updates, commits or progress if it runs for a\n"
	"                   fixed time\n"
	"  --name NAME      the name of the row (default: the command line)\n"
	"  --json           print the results as JSON\n" STORE_OPTIONS_USAGE "\n"
	"Example: corelend profile -- ./program input.txt > row.csv\n";

struct profile {
	char **command;
	char *name;
	size_t runs;
	bool as_json;
	struct store_options store_options;
	struct store store;
	struct workload_key key;
	struct row row;
	uint32_t backends;
};

static double count_work(const json_t *report, const char *kpi)
{
	if (!strcmp(kpi, "runs"))
		return 1;
	return json_number_value(json_object_get(
		strcmp(kpi, "progress") ? json_object_get(report, "tm") : report, kpi));
}

static double client_work(const json_t *client)
{
	return count_work(client, "commits") + count_work(client, "progress");
}

static uint32_t runnable_backends(void)
{
	uint32_t backends = 0;

	for (enum corelend_backend backend = 1; backend < CORELEND_BACKEND_COUNT; backend++)
		if (!backend_uses_hardware(backend) || tm_rtm_usable())
			backends |= 1U << backend;
	return backends;
}

/* The row is of the busiest process in the tree, which may be under a script. */
static bool identify_workload(struct profile *profile, json_t *report)
{
	json_t *busiest = NULL, *client, *features;
	const char *build, *machine;
	size_t index;

	json_array_foreach(json_object_get(report, "clients"), index, client)
		if (client_work(client) > client_work(busiest))
			busiest = client;
	if (!busiest ||
	    json_unpack(busiest, "{s:{s:s, s:s, s:i, s:i}, s:{s:o}}", "workload", "build", &build,
			"machine", &machine, "threads", &profile->row.threads, "cpus",
			&profile->row.cpus, "tm", "features", &features)) {
		complain(
			"%s has nothing to tune: it ran no transaction on corelend and reported no progress",
			profile->command[0]);
		return false;
	}
	if (!count_work(report, profile->row.kpi)) {
		complain("%s reported no %s: choose another --kpi", profile->command[0],
			 profile->row.kpi);
		return false;
	}
	snprintf(profile->key.build, sizeof(profile->key.build), "%s", build);
	snprintf(profile->key.machine, sizeof(profile->key.machine), "%s", machine);
	for (enum feature feature = 0; feature < FEATURE_COUNT; feature++) {
		const json_t *value = json_object_get(features, feature_names[feature]);

		profile->row.features[feature] = json_is_number(value) ? json_number_value(value) :
									 NAN;
	}
	profile->backends = count_work(busiest, "commits") ? runnable_backends() : 0;
	return true;
}

static bool identify(struct profile *profile)
{
	struct outcome outcome = profile_run(profile->command, &(struct corelend_knobs){ 0 });
	bool known = outcome.report && identify_workload(profile, outcome.report);

	if (!outcome.report)
		complain("cannot profile %s, since %s: try it with corelend run first",
			 profile->command[0], outcome.failure);
	json_decref(outcome.report);
	return known;
}

static bool resume_row(void *context, const struct workload_key *key, struct row *row)
{
	struct profile *profile = context;

	if (strcmp(key->name, profile->key.name) || strcmp(row->kpi, profile->row.kpi) ||
	    (row->origin != ORIGIN_PROFILE && row->origin != ORIGIN_PROFILING)) {
		free(row->cells);
		return true;
	}
	profile->key = *key;
	profile->row = *row;
	return false;
}

/* The thread count is left out of the key: a short run may never have all its threads at once. */
static bool resume(struct profile *profile)
{
	const struct workload_key key = profile->key;
	const struct store_filter filter = {
		.uid = key.uid,
		.machine = key.machine,
		.build = key.build,
		.name = key.name,
		.own_only = true,
		.cpus = profile->row.cpus,
	};

	profile->key.learnt_ms = wall_clock_ms();
	return store_visit(&profile->store, &filter, resume_row, profile);
}

/* Finishes the line of progress. Returns the median rate, or 0 if a run failed. */
static double measure_cell(const struct profile *profile, const struct corelend_knobs *knobs)
{
	double rates[MOST_RUNS], rate;

	for (size_t run = 0; run < profile->runs; run++) {
		struct outcome outcome = profile_run(profile->command, knobs);

		if (!outcome.report) {
			fprintf(stderr, "failed: %s\n", outcome.failure);
			return 0;
		}
		/* A run that did no work is a result too, but zero would mean that it failed. */
		rates[run] = fmax(count_work(outcome.report, profile->row.kpi), 0.5) /
			     outcome.seconds;
		json_decref(outcome.report);
	}
	rate = median_in_place(rates, profile->runs);
	fprintf(stderr, "%.4g %s a second\n", rate, profile->row.kpi);
	return rate;
}

static bool save(struct profile *profile, enum origin origin)
{
	profile->row.origin = origin;
	return store_put(&profile->store, &profile->key, &profile->row, STORE_REPLACE) &&
	       store_commit(&profile->store);
}

/* Returns how many cells failed, or -1 if the store did. */
static int fill_row(struct profile *profile)
{
	const struct search_bounds bounds = { profile->row.threads, profile->row.cpus,
					      profile->backends };
	const struct corelend_settings no_fixed_knobs = { 0 };
	size_t count = space_enumerate(&bounds, &no_fixed_knobs, NULL);
	struct corelend_knobs *columns = calloc(count, sizeof(*columns));
	char text[KNOBS_TEXT_SIZE];
	int failures = 0;

	if (!columns)
		return count;
	space_enumerate(&bounds, &no_fixed_knobs, columns);
	for (size_t column = 0; column < count && failures >= 0; column++) {
		double rate = row_rate(&profile->row, &columns[column]);

		fprintf(stderr, "[%zu/%zu] %s: %s", column + 1, count,
			knobs_format_only(&columns[column], knobs_of_search(profile->backends),
					  text),
			rate ? "already measured\n" : "");
		if (rate)
			continue;
		rate = measure_cell(profile, &columns[column]);
		if (!rate || !row_add_cell(&profile->row, &columns[column], rate))
			failures++;
		else if (!save(profile, ORIGIN_PROFILING))
			failures = -1;
	}
	free(columns);
	return failures >= 0 && save(profile, ORIGIN_PROFILE) ? failures : -1;
}

static void print_row(const struct profile *profile)
{
	struct matrix matrix = { 0 };

	if (profile->as_json) {
		json_t *row = row_to_json(&profile->key, &profile->row);

		print_json(row);
		json_decref(row);
	} else if (matrix_add_store_row(&matrix, &profile->key, &profile->row)) {
		matrix_sort_columns(&matrix);
		matrix_write(&matrix, stdout);
	}
	matrix_destroy(&matrix);
}

static int run_profile(struct profile *profile)
{
	int failures;

	if (!identify(profile))
		return EXIT_FAILURE;
	failures = resume(profile) ? fill_row(profile) : -1;
	if (failures < 0)
		complain("%s", profile->store.error);
	else
		print_row(profile);
	if (failures > 0)
		complain("%d configuration%s failed: run this again to retry", failures,
			 failures > 1 ? "s" : "");
	free(profile->row.cells);
	return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* A name that is too long keeps its start and a hash of the whole, and so stays distinct. */
static void name_row(struct workload_key *key, char *const *words)
{
	char joined[(sizeof(key->name) - 16) / 4 * 3] = "", escaped[ESCAPED_SIZE(sizeof(joined))];
	uint64_t hash = HASH_START;
	bool whole = true;

	for (; *words; words++) {
		size_t used = strlen(joined);

		whole &= (size_t)snprintf(joined + used, sizeof(joined) - used, "%s%s",
					  used ? " " : "", *words) < sizeof(joined) - used;
		hash = hash_text(hash_text(hash, " "), *words);
	}
	if (!memccpy(key->name, escape_text(joined, escaped), 0, sizeof(key->name)) || !whole) {
		/* Escaped again, in case the cut fell inside a character. */
		snprintf(joined, sizeof(key->name) / 2, "%.100s", escaped);
		snprintf(key->name, sizeof(key->name), "%.200s... %08x",
			 escape_text(joined, escaped), (unsigned int)hash);
	}
}

static bool handle_option(void *context, int option, const char *name, char *text)
{
	static const char *const kpis[] = { "runs", "updates", "commits", "progress" };
	struct profile *profile = context;
	size_t kpi;

	switch (option) {
	case 'r':
		return parse_whole(name, text, 1, MOST_RUNS, &profile->runs);
	case 'k':
		if (!parse_choice("KPI", text, kpis, ARRAY_SIZE(kpis), &kpi))
			return false;
		snprintf(profile->row.kpi, sizeof(profile->row.kpi), "%s", kpis[kpi]);
		break;
	case 'n':
		profile->name = text;
		break;
	case 'j':
		profile->as_json = true;
		break;
	default:
		store_options_handle(&profile->store_options, option, text);
	}
	return true;
}

int command_profile(int argc, char **argv)
{
	static const struct option options[] = {
		STORE_OPTIONS,
		{ "runs", required_argument, NULL, 'r' },
		{ "kpi", required_argument, NULL, 'k' },
		{ "name", required_argument, NULL, 'n' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	static const struct command_syntax syntax = { usage, options, "+:h", handle_option };
	struct profile profile = { .runs = 3, .row.kpi = "runs" };
	int status = parse_options(argc, argv, &syntax, &profile);
	char path[PATH_MAX];

	if (status != OPTIONS_ACCEPTED)
		return status;
	if (optind == argc) {
		complain("no program to profile: give one, as in corelend profile -- ./program");
		return EXIT_USAGE;
	}
	profile.command = argv + optind;
	name_row(&profile.key, profile.name ? (char *[]){ profile.name, NULL } : profile.command);
	status = child_find(profile.command[0], path);
	if (status ||
	    !store_options_open(&profile.store_options, true, &profile.store, &profile.key.uid))
		return status ?: EXIT_FAILURE;
	status = run_profile(&profile);
	store_close(&profile.store);
	return status;
}
