// SPDX-License-Identifier: MIT
/* "make bench": every speed target, measured. A miss makes the status non-zero. */
#include "tools/bench/bench.h"

#include <err.h>
#include <getopt.h>
#include <math.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/units.h"
#include "tools/bench/headline.h"

#define USAGE                                                                                \
	"usage: bench [--rounds N] [--seconds S] [--workload REGEX] [--peer LIBRARY] BUILD " \
	"[SECTION]..."

static unsigned int targets, misses;

bool is_selected(const struct bench_options *options, const char *name)
{
	return !options->workload || !regexec(options->workload, name, 0, NULL, 0);
}

void target(const char *what, const char *figure, double value, enum bound bound, double limit,
	    const char *unit)
{
	bool met = bound == AT_LEAST ? value >= limit : value <= limit;

	printf("%-6s %-70s %-26s target %s %g%s\n", met ? "met" : "MISSED", what, figure,
	       bound == AT_LEAST ? ">=" : "<=", limit, unit);
	targets++;
	misses += !met;
}

void ratio_target(const char *what, struct ratio ratio, enum bound bound, double limit)
{
	target(what, ratio_text(ratio), ratio.value, bound, limit, "x");
}

void with_two_cpus(void (*run)(const struct bench_options *options),
		   const struct bench_options *options)
{
	cpu_set_t allowed, two;

	if (sched_getaffinity(0, sizeof(allowed), &allowed) || CPU_COUNT(&allowed) < 2) {
		puts("skip   this section needs two CPUs");
		return;
	}
	CPU_ZERO(&two);
	for (int cpu = 0; CPU_COUNT(&two) < 2; cpu++)
		if (CPU_ISSET(cpu, &allowed))
			CPU_SET(cpu, &two);
	sched_setaffinity(0, sizeof(two), &two);
	run(options);
	sched_setaffinity(0, sizeof(allowed), &allowed);
}

static void bench_headlines(const struct bench_options *options)
{
	struct headline headline = headline_compress(options->rounds);

	ratio_target(headline.title, headline.speedup, AT_LEAST, 1.5);
	json_decref(headline.report);
	headline = headline_transact(options->rounds);
	ratio_target(headline.title, headline.speedup, AT_LEAST, 3);
	json_decref(headline.report);
}

static void bench_decisions(const struct bench_options *options)
{
	static const char key[] = "a decision takes ";
	char line[256], figure[32];
	double first_ms = INFINITY;
	FILE *output;

	shell("decision");
	output = fopen("stdout", "r");
	if (!output)
		err(EXIT_FAILURE, "stdout");
	while (fgets(line, sizeof(line), output)) {
		const char *found = strstr(line, key);

		if (found && isinf(first_ms))
			first_ms = strtod(found + strlen(key), NULL);
		fputs(line, stdout);
	}
	fclose(output);
	snprintf(figure, sizeof(figure), "%.2f ms", first_ms);
	target("One decision, with 1,000 rows of 200 columns", figure, first_ms, AT_MOST, 1, " ms");
}

/*
 * Without --rounds. The policies differ by a few percent, which fewer rounds cannot tell from
 * noise.
 */
#define USUAL_ROUNDS 5
#define MANY_ROUNDS 10

/* The slowest run is what counts there, and a bad choice may come once in many. */
#define HANDOFF_ROUNDS 50

static const struct section {
	const char *name;
	void (*run)(const struct bench_options *options);
	size_t rounds;
} sections[] = {
	{ "headlines", bench_headlines, USUAL_ROUNDS },
	{ "overheads", bench_overheads, USUAL_ROUNDS },
	{ "decisions", bench_decisions, USUAL_ROUNDS },
	{ "settling", bench_settling, USUAL_ROUNDS },
	{ "steadiness", bench_steadiness, USUAL_ROUNDS },
	{ "transactions", bench_transactions, USUAL_ROUNDS },
	{ "applications", bench_applications, USUAL_ROUNDS },
	{ "handoffs", bench_handoffs, HANDOFF_ROUNDS },
	{ "loops", bench_loops, USUAL_ROUNDS },
	{ "rules", bench_rules, USUAL_ROUNDS },
	{ "scaling", bench_scaling, USUAL_ROUNDS },
	{ "speculation", bench_speculation, USUAL_ROUNDS },
	{ "traces", bench_traces, USUAL_ROUNDS },
	{ "paper", bench_paper, USUAL_ROUNDS },
	{ "simulation", bench_simulation, USUAL_ROUNDS },
	{ "policy", bench_policy, MANY_ROUNDS },
	{ "prediction", bench_prediction, MANY_ROUNDS },
	{ "choice", bench_choice, USUAL_ROUNDS },
	{ "openmp", bench_openmp, USUAL_ROUNDS },
	{ "pools", bench_pools, USUAL_ROUNDS },
	{ "module", bench_module, USUAL_ROUNDS },
	{ "observing", bench_observing, USUAL_ROUNDS },
	{ "named", bench_named, USUAL_ROUNDS },
	{ "cost", bench_cost, USUAL_ROUNDS },
	{ "lease", bench_lease, USUAL_ROUNDS },
	{ "sharing", bench_sharing, USUAL_ROUNDS },
};

static const struct section *find_section(const char *name)
{
	for (size_t index = 0; index < ARRAY_SIZE(sections); index++)
		if (!strcmp(name, sections[index].name))
			return &sections[index];
	errx(2, "there is no section '%s': see Documentation/performance.md", name);
}

static void run_section(const struct section *section, const struct bench_options *options)
{
	struct bench_options own = *options;

	own.rounds = options->rounds ?: section->rounds;
	printf("\n== %s, %zu rounds\n", section->name, own.rounds);
	section->run(&own);
}

static const regex_t *compile_pattern(const char *text)
{
	static regex_t pattern;

	if (regcomp(&pattern, text, REG_EXTENDED | REG_NOSUB))
		errx(2, "--workload: '%s' is not an extended regular expression", text);
	return &pattern;
}

/* Returns the peer library's path, or NULL. */
static char *parse(int argc, char **argv, struct bench_options *options)
{
	static const struct option known[] = {
		{ "rounds", required_argument, NULL, 'r' },
		{ "seconds", required_argument, NULL, 's' },
		{ "workload", required_argument, NULL, 'w' },
		{ "peer", required_argument, NULL, 'p' },
		{ 0 },
	};
	const char *peer = NULL;
	char *absolute;
	int option;

	while ((option = getopt_long(argc, argv, "", known, NULL)) != -1) {
		if (option == 'r')
			options->rounds = strtoul(optarg, NULL, 10) ?: SIZE_MAX;
		else if (option == 's')
			options->seconds = strtod(optarg, NULL);
		else if (option == 'w')
			options->workload = compile_pattern(optarg);
		else if (option == 'p')
			peer = optarg;
		else
			errx(2, USAGE);
	}
	if (optind == argc)
		errx(2, USAGE);
	if (options->rounds > MOST_ROUNDS || !(options->seconds > 0))
		errx(2, "give --rounds from 1 to %d, and --seconds above 0", MOST_ROUNDS);
	absolute = peer ? realpath(peer, NULL) : NULL;
	if (peer && !absolute)
		err(2, "%s", peer);
	return absolute;
}

int main(int argc, char **argv)
{
	struct bench_options options = { .seconds = 2 };
	char *peer = parse(argc, argv, &options);

	for (int index = optind + 1; index < argc; index++)
		find_section(argv[index]);
	measure_prepare(argv[optind]);
	if (peer && (mkdir("peer", 0700) || symlink(peer, "peer/libitm.so.1")))
		err(EXIT_FAILURE, "peer");
	options.has_peer = peer;
	free(peer);

	puts("Ratios of medians over interleaved rounds, with the range of the rounds' ratios.");
	for (int index = optind + 1; index < argc; index++)
		run_section(find_section(argv[index]), &options);
	for (size_t index = 0; optind + 1 == argc && index < ARRAY_SIZE(sections); index++)
		run_section(&sections[index], &options);
	printf("\n%u of %u targets met\n", targets - misses, targets);
	return misses ? EXIT_FAILURE : EXIT_SUCCESS;
}
