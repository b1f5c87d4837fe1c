// SPDX-License-Identifier: MIT
/*
 * The tuned runtime against libitm, a peer, and its own fixed configurations.
 *
 * Short runs first screen every candidate on every workload. The best are then measured afresh and
 * at length, so that none is flattered by having been picked for a lucky run.
 */
#include <err.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/units.h"
#include "tools/bench/bench.h"

#define SCREENING_SECONDS 0.2
#define SCREENING_ROUNDS 2
#define CHOOSING_SECONDS 0.6

static const struct workload {
	const char *command;
	bool classic; /* counts in the mean against libitm's default */
} workloads[] = {
	{ "tree", true },     { "hashmap", true },	     { "list", true },
	{ "bank", true },     { "bank --accounts 4", true }, { "compute", true },
	{ "readers", false }, { "kmeans", false },	     { "reservation", false },
	{ "queue", false },   { "pingpong", false },
};

static const unsigned int thread_counts[] = { 2, 8 };

#define FIXED(backend, threads)                                                                  \
	{                                                                                        \
#backend "/" #threads,                                                           \
			"corelend run --set backend=" #backend " --set threads=" #threads " --", \
			true                                                                     \
	}

static const struct candidate {
	const char *name, *prefix;
	bool ours;
} candidates[] = {
	{ "peer", "LD_LIBRARY_PATH=peer", false },
	{ "default", "", false },
	{ "ml_wt", "ITM_DEFAULT_METHOD=ml_wt", false },
	{ "gl_wt", "ITM_DEFAULT_METHOD=gl_wt", false },
	{ "serialirr", "ITM_DEFAULT_METHOD=serialirr", false },
	FIXED(lock, 1),
	FIXED(lock, all),
	FIXED(norec, 2),
	FIXED(norec, all),
	FIXED(tl2, 2),
	FIXED(tl2, all),
	FIXED(tinystm, 2),
	FIXED(tinystm, all),
	FIXED(swisstm, 2),
	FIXED(swisstm, all),
};

enum finalist {
	TUNED,
	LIBITM,
	BEST_OTHER,
	BEST_FIXED,
	BEST_ON_AVERAGE,
	CHOSEN, /* what a tuned run settled on, fixed */
	FINALISTS,
	CHOICE = FINALISTS, /* no runner: CHOSEN against BEST_FIXED */
};

struct race {
	const struct workload *workload;
	unsigned int threads;
	double screened[ARRAY_SIZE(candidates)];
	struct ratio against[CHOICE + 1];
};

static struct contender entrant(const struct race *race, const char *prefix, double seconds)
{
	return contender("%s %s --threads %u --seconds %g", prefix, race->workload->command,
			 race->threads, seconds);
}

static void screen(struct race *race, const struct bench_options *options)
{
	struct contender entrants[ARRAY_SIZE(candidates)];
	size_t first = !options->has_peer;

	for (size_t candidate = first; candidate < ARRAY_SIZE(candidates); candidate++)
		entrants[candidate] = entrant(race, candidates[candidate].prefix,
					      SCREENING_SECONDS);
	measure(entrants + first, ARRAY_SIZE(candidates) - first, METRIC_THROUGHPUT,
		SCREENING_ROUNDS);
	for (size_t candidate = first; candidate < ARRAY_SIZE(candidates); candidate++)
		race->screened[candidate] = median_speed(&entrants[candidate]);
}

/* The candidate, ours or not, with the best geometric mean over @count races. */
static const struct candidate *best_candidate(const struct race *races, size_t count, bool ours)
{
	const struct candidate *best = candidates;
	double best_score = -INFINITY;

	for (size_t candidate = 0; candidate < ARRAY_SIZE(candidates); candidate++) {
		double score = 0;

		for (size_t race = 0; race < count; race++)
			score += log(races[race].screened[candidate]);
		if (candidates[candidate].ours == ours && score > best_score) {
			best = &candidates[candidate];
			best_score = score;
		}
	}
	return best;
}

/* Lets a tuned run choose, and returns the candidate that is fixed to its choice. */
static const struct candidate *chosen_candidate(const struct race *race)
{
	const char *chosen = "backend=tinystm threads=all";
	const struct candidate *candidate = candidates;
	char backend[16], threads[16], name[32] = "";
	json_t *report;

	forget_everything();
	shell("%s",
	      entrant(race, "corelend run --report report.json --", CHOOSING_SECONDS).command);
	report = load_report();
	json_unpack(report, "{s:[{s:{s:s}}]}", "clients", "tuning", "chosen", &chosen);
	if (sscanf(chosen, "backend=%15s threads=%15s", backend, threads) == 2)
		snprintf(name, sizeof(name), "%s/%s", backend, threads);
	json_decref(report);
	while (strcmp(candidate->name, name))
		if (++candidate == candidates + ARRAY_SIZE(candidates))
			errx(EXIT_FAILURE, "the tuner chose %s, which is not among the candidates",
			     name);
	return candidate;
}

static void run_final(struct race *race, const struct candidate *best_on_average,
		      const struct bench_options *options)
{
	const struct candidate *other = best_candidate(race, 1, false),
			       *fixed = best_candidate(race, 1, true);
	const struct candidate *chosen = chosen_candidate(race);
	const char *const prefixes[FINALISTS] = { "corelend run --",	   "",
						  other->prefix,	   fixed->prefix,
						  best_on_average->prefix, chosen->prefix };
	struct contender entrants[FINALISTS];
	size_t places[FINALISTS], count = 0;

	/* One command may hold two places, and then runs once. */
	for (enum finalist finalist = 0; finalist < FINALISTS; finalist++) {
		size_t *place = &places[finalist];

		entrants[count] = entrant(race, prefixes[finalist], options->seconds);
		for (*place = 0; strcmp(entrants[*place].command, entrants[count].command);
		     ++*place)
			;
		count += *place == count;
	}
	measure(entrants, count, METRIC_THROUGHPUT, options->rounds);
	for (enum finalist finalist = 0; finalist < FINALISTS; finalist++)
		race->against[finalist] = speed_ratio(&entrants[TUNED],
						      &entrants[places[finalist]]);
	race->against[CHOICE] = speed_ratio(&entrants[places[CHOSEN]],
					    &entrants[places[BEST_FIXED]]);
	printf("%-18s %7u %7.2f  %-24s %-22s %-10s %-21s %-12s %s\n", race->workload->command,
	       race->threads, median_speed(&entrants[TUNED]) / 1e6,
	       ratio_text(race->against[LIBITM]), ratio_text(race->against[BEST_OTHER]),
	       other->name, ratio_text(race->against[BEST_FIXED]), fixed->name, chosen->name);
}

/* Over the classic workloads at @threads, or over every race when that is 0. */
static struct ratio geometric_mean(const struct race *races, size_t count, enum finalist against,
				   unsigned int threads)
{
	struct ratio sum = { 0 };
	double terms = 0;

	for (const struct race *race = races; race < races + count; race++) {
		if (threads && (race->threads != threads || !race->workload->classic))
			continue;
		sum.value += log(race->against[against].value);
		sum.low += log(race->against[against].low);
		sum.high += log(race->against[against].high);
		terms++;
	}
	return (struct ratio){ exp(sum.value / terms), exp(sum.low / terms),
			       exp(sum.high / terms) };
}

static struct ratio worst(const struct race *races, size_t count, enum finalist against)
{
	struct ratio least = races->against[against];

	for (const struct race *race = races; race < races + count; race++)
		if (race->against[against].value < least.value)
			least = race->against[against];
	return least;
}

static void summarise(const struct race *races, size_t count,
		      const struct candidate *best_on_average)
{
	char what[80];

	putchar('\n');
	ratio_target("Six workloads against libitm's default, 2 threads, mean",
		     geometric_mean(races, count, LIBITM, 2), AT_LEAST, 3.5);
	ratio_target("The same, 8 threads", geometric_mean(races, count, LIBITM, 8), AT_LEAST, 10);
	snprintf(what, sizeof(what), "All against our best single configuration (%s), mean",
		 best_on_average->name);
	ratio_target(what, geometric_mean(races, count, BEST_ON_AVERAGE, 0), AT_LEAST, 1.15);
	ratio_target("Each against the best of libitm's methods and the peer, worst",
		     worst(races, count, BEST_OTHER), AT_LEAST, 0.9);
	ratio_target("The same, mean", geometric_mean(races, count, BEST_OTHER, 0), AT_LEAST, 1.3);
	ratio_target("The tuner's choice against the best fixed configuration, worst",
		     worst(races, count, CHOICE), AT_LEAST, 0.95);
	ratio_target("The same, mean", geometric_mean(races, count, CHOICE, 0), AT_LEAST, 0.95);
	ratio_target("Tuned, trials and all, against its choice fixed, mean",
		     geometric_mean(races, count, CHOSEN, 0), AT_LEAST, 0.97);
}

void bench_transactions(const struct bench_options *options)
{
	struct race races[ARRAY_SIZE(workloads) * ARRAY_SIZE(thread_counts)] = { 0 };
	const struct candidate *best_on_average;
	size_t count = 0;

	for (size_t index = 0; index < ARRAY_SIZE(races); index++) {
		races[count].workload = &workloads[index / ARRAY_SIZE(thread_counts)];
		races[count].threads = thread_counts[index % ARRAY_SIZE(thread_counts)];
		if (is_selected(options, races[count].workload->command))
			screen(&races[count++], options);
	}
	best_on_average = best_candidate(races, count, true);
	printf("%-18s %7s %7s  %-24s %-33s %-34s %s\n", "Tuned workload", "Threads", "M op/s",
	       "Against libitm's default",
	       options->has_peer ? "The best of libitm and the peer" :
				   "The best of libitm (no peer)",
	       "Our best fixed", "Chosen");
	for (size_t race = 0; race < count; race++)
		run_final(&races[race], best_on_average, options);
	if (!options->workload)
		summarise(races, count, best_on_average);
}
