// SPDX-License-Identifier: MIT
/* What the local agent costs, and what sharing the cores gains. */
#include <err.h>
#include <math.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/units.h"
#include "tools/bench/bench.h"
#include "common/clock.h"

#define MIX_SIZE 3

#define THUMBNAILS "thumbnails 120"
#define CIRCUIT "circuit 6"

struct cost {
	double cores, wakes, megabytes;
};

static struct cost measure_many_clients(const char *kind, unsigned int count,
					const struct bench_options *options)
{
	struct cost cost;
	json_t *figures;

	forget_everything();
	shell("corelend run --quiet -- many_clients %s %u %g >report.json", kind, count,
	      2 * options->seconds);
	figures = load_report();
	if (json_unpack(figures, "{s:F, s:F, s:F}", "cores", &cost.cores, "wakes", &cost.wakes,
			"megabytes", &cost.megabytes))
		errx(EXIT_FAILURE, "many_clients printed no figures");
	json_decref(figures);
	return cost;
}

static void at_most(const char *what, double value, double limit, const char *unit)
{
	char figure[32];

	snprintf(figure, sizeof(figure), "%.2f%s", value, unit);
	target(what, figure, value, AT_MOST, limit, unit);
}

static double longest_lease_ms(const char *signal_name, const struct bench_options *options)
{
	double longest_ms = 0;

	for (size_t round = 0; round < options->rounds; round++) {
		json_t *figures;

		forget_everything();
		shell("corelend run --set threads=1 --set placement=compact -- many_clients %s >report.json",
		      signal_name);
		figures = load_report();
		longest_ms = fmax(longest_ms, json_number_value(json_object_get(figures, "ms")));
		json_decref(figures);
	}
	return longest_ms;
}

void bench_lease(const struct bench_options *options)
{
	at_most("Settings back after the agent is killed, at worst",
		longest_lease_ms("KILL", options), 100, " ms");
	at_most("Settings back after the agent is stopped, at worst",
		longest_lease_ms("STOP", options), 3000, " ms");
}

void bench_cost(const struct bench_options *options)
{
	static const unsigned int counts[] = { 10, 100, 1000 };
	struct contender start = contender("exec corelend run --quiet -- true");
	struct cost costs[ARRAY_SIZE(counts)];

	measure(&start, 1, METRIC_WALL_TIME, MOST_ROUNDS);
	at_most("corelend run -- true, with no agent and no store", 1000 / median_speed(&start), 15,
		" ms");
	at_most("Wakes a second with no client", measure_many_clients("light", 0, options).wakes, 0,
		"");
	at_most("Of one core: 10 busy pools",
		100 * measure_many_clients("pools", 10, options).cores, 0.5, "%");
	at_most("Of one core: 10 busy serial programs",
		100 * measure_many_clients("serial", 10, options).cores, 0.5, "%");
	at_most("Of one core: 10 serial programs that nap, with loans",
		100 * measure_many_clients("napping", 10, options).cores, 0.5, "%");
	for (size_t index = 0; index < ARRAY_SIZE(counts); index++) {
		costs[index] = measure_many_clients("light", counts[index], options);
		printf("%5u light clients: %.2f%% of a core, %.0f wakes a second, %.1f MB\n",
		       counts[index], 100 * costs[index].cores, costs[index].wakes,
		       costs[index].megabytes);
	}
	/* By the wake, so that a period which stretches under load hides nothing. */
	at_most("Work for each client in a period, at 1,000 against 100",
		costs[2].cores / costs[2].wakes / counts[2] /
			(costs[1].cores / costs[1].wakes / counts[1]),
		1.5, "x");
	at_most("Memory with 1,000 light clients", costs[2].megabytes, 50, " MB");
	at_most("Memory with 1,000: light, serial, pools and OpenMP",
		measure_many_clients("light,napping,bursts,teams", counts[2], options).megabytes,
		50, " MB");
}

/*
 * For each program, and last for all of them together: how soon it ends, and in how little CPU
 * time.
 */
struct outcome {
	struct contender wall[MIX_SIZE + 1], cpu[MIX_SIZE + 1];
};

/* Starts them all at once. */
static void race(const char *prefix, const char *const programs[MIX_SIZE], struct outcome *outcome)
{
	double total_seconds = 0, total_cpu_seconds = 0;
	pid_t pids[MIX_SIZE];
	uint64_t started_ns;

	forget_everything();
	started_ns = monotonic_ns();
	for (size_t index = 0; index < MIX_SIZE; index++) {
		struct contender run = contender("exec %s %s >/dev/null 2>&1", prefix,
						 programs[index]);

		if (posix_spawn(&pids[index], "/bin/sh", NULL, NULL,
				(char *[]){ "sh", "-c", run.command, NULL }, environ))
			errx(EXIT_FAILURE, "cannot start %s", programs[index]);
	}
	for (size_t ended = 0; ended < MIX_SIZE; ended++) {
		size_t index = 0;
		double seconds, cpu_seconds;
		struct rusage usage;
		int status;
		pid_t pid = wait3(&status, 0, &usage);

		while (index < MIX_SIZE && pids[index] != pid)
			index++;
		if (index == MIX_SIZE || status)
			errx(EXIT_FAILURE, "one of the programs failed under '%s'", prefix);
		seconds = (double)(monotonic_ns() - started_ns) / SECOND;
		cpu_seconds = cpu_seconds_of(&usage);
		note_seconds(&outcome->wall[index], seconds);
		note_seconds(&outcome->cpu[index], cpu_seconds);
		total_seconds += seconds;
		total_cpu_seconds += cpu_seconds;
	}
	note_seconds(&outcome->wall[MIX_SIZE], total_seconds);
	note_seconds(&outcome->cpu[MIX_SIZE], total_cpu_seconds);
}

static double cores_taken(const struct outcome *outcome, size_t index)
{
	return median_speed(&outcome->wall[index]) / median_speed(&outcome->cpu[index]);
}

static void compare_mixes(const struct bench_options *options)
{
	static const char *const mixes[][MIX_SIZE] = {
		{ "tree --threads 8 --operations 3000000",
		  "hashmap --threads 8 --operations 6000000",
		  "bank --threads 8 --operations 20000000" },
		{ "compute --threads 8 --operations 300000",
		  "list --threads 8 --operations 1500000",
		  "reservation --threads 8 --operations 300000" },
		{ "openmp-job " THUMBNAILS, "openmp-job " CIRCUIT,
		  "tree --threads 8 --operations 3000000" },
	};
	/* The last is corelend's own TM with nothing tuned, which is already faster than libitm. */
	static const char *const prefixes[] = { "corelend run --", "",
						"corelend run --dry-run --" };
	char what[96];

	shell("openmp-job prepare " THUMBNAILS " && openmp-job prepare " CIRCUIT);
	for (size_t mix = 0; mix < ARRAY_SIZE(mixes); mix++) {
		struct outcome outcomes[ARRAY_SIZE(prefixes)] = { 0 };
		const struct outcome *tuned = &outcomes[0], *plain = &outcomes[1],
				     *dry = &outcomes[2];

		if (!is_selected(options, mixes[mix][0]))
			continue;
		for (size_t turn = 0; turn < options->rounds * ARRAY_SIZE(prefixes); turn++) {
			size_t which = (turn + turn / ARRAY_SIZE(prefixes)) % ARRAY_SIZE(prefixes);

			race(prefixes[which], mixes[mix], &outcomes[which]);
		}
		for (size_t index = 0; index <= MIX_SIZE; index++) {
			snprintf(what, sizeof(what), "Three at once: %s",
				 index < MIX_SIZE ? mixes[mix][index] : "in total");
			ratio_target(what, speed_ratio(&tuned->wall[index], &plain->wall[index]),
				     AT_LEAST, index < MIX_SIZE ? 1 : 2);
			printf("       against a dry run: %s, on %.2f cores against %.2f\n",
			       ratio_text(speed_ratio(&tuned->wall[index], &dry->wall[index])),
			       cores_taken(tuned, index), cores_taken(dry, index));
		}
	}
}

void bench_sharing(const struct bench_options *options)
{
	with_two_cpus(compare_mixes, options);
}
