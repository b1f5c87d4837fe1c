// SPDX-License-Identifier: MIT
/* What the local agent costs, and what sharing the cores gains. */
#include <err.h>
#include <math.h>
#include <sched.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/units.h"
#include "tools/bench/bench.h"

#define RIVALS 3

struct cost {
	double cores, wakes, megabytes;
};

static struct cost measure_crowd(const char *kind, unsigned int count,
				 const struct bench_options *options)
{
	struct cost cost;
	json_t *figures;

	forget_everything();
	shell("corelend run --quiet -- crowd %s %u %g >report.json", kind, count,
	      2 * options->seconds);
	figures = load_report();
	if (json_unpack(figures, "{s:F, s:F, s:F}", "cores", &cost.cores, "wakes", &cost.wakes,
			"megabytes", &cost.megabytes))
		errx(EXIT_FAILURE, "crowd printed no figures");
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
		shell("corelend run --set threads=1 --set placement=compact -- crowd %s >report.json",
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
	at_most("Wakes a second with no client", measure_crowd("light", 0, options).wakes, 0, "");
	at_most("Of one core: 10 busy pools", 100 * measure_crowd("pools", 10, options).cores, 0.5,
		"%");
	at_most("Of one core: 10 busy serial programs",
		100 * measure_crowd("serial", 10, options).cores, 0.5, "%");
	at_most("Of one core: 10 serial programs that nap, with loans",
		100 * measure_crowd("napping", 10, options).cores, 0.5, "%");
	for (size_t index = 0; index < ARRAY_SIZE(counts); index++) {
		costs[index] = measure_crowd("light", counts[index], options);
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
		measure_crowd("light,napping,bursts,teams", counts[2], options).megabytes, 50,
		" MB");
}

/* Starts them all at once on two CPUs, and notes how soon each ends, and all of them together. */
static void race(const char *prefix, const char *const programs[RIVALS],
		 struct contender results[RIVALS + 1])
{
	double total_seconds = 0;
	pid_t pids[RIVALS];
	uint64_t started_ns;

	forget_everything();
	started_ns = monotonic_ns();
	for (size_t index = 0; index < RIVALS; index++) {
		struct contender run = contender("exec %s %s >/dev/null 2>&1", prefix,
						 programs[index]);

		if (posix_spawn(&pids[index], "/bin/sh", NULL, NULL,
				(char *[]){ "sh", "-c", run.command, NULL }, environ))
			errx(EXIT_FAILURE, "cannot start %s", programs[index]);
	}
	for (size_t ended = 0; ended < RIVALS; ended++) {
		size_t index = 0;
		double seconds;
		int status;
		pid_t pid = wait(&status);

		while (index < RIVALS && pids[index] != pid)
			index++;
		if (index == RIVALS || status)
			errx(EXIT_FAILURE, "one of the programs failed under '%s'", prefix);
		seconds = (double)(monotonic_ns() - started_ns) / SECOND;
		results[index].speeds[results[index].rounds++] = 1 / seconds;
		total_seconds += seconds;
	}
	results[RIVALS].speeds[results[RIVALS].rounds++] = 1 / total_seconds;
}

static cpu_set_t keep_two_cpus(void)
{
	cpu_set_t own, two;

	sched_getaffinity(0, sizeof(own), &own);
	CPU_ZERO(&two);
	for (int cpu = 0; cpu < CPU_SETSIZE && CPU_COUNT(&two) < 2; cpu++)
		if (CPU_ISSET(cpu, &own))
			CPU_SET(cpu, &two);
	sched_setaffinity(0, sizeof(two), &two);
	return own;
}

void bench_sharing(const struct bench_options *options)
{
	static const char *const mixes[][RIVALS] = {
		{ "tree --threads 8 --operations 3000000",
		  "hashmap --threads 8 --operations 6000000",
		  "bank --threads 8 --operations 20000000" },
		{ "compute --threads 8 --operations 300000",
		  "list --threads 8 --operations 1500000",
		  "reservation --threads 8 --operations 300000" },
	};
	/* The last is corelend's own TM with nothing tuned, which is already faster than libitm. */
	static const char *const prefixes[] = { "corelend run --", "",
						"corelend run --dry-run --" };
	cpu_set_t own = keep_two_cpus();
	char what[96];

	for (size_t mix = 0; mix < ARRAY_SIZE(mixes); mix++) {
		struct contender results[ARRAY_SIZE(prefixes)][RIVALS + 1] = { 0 };

		for (size_t turn = 0; turn < options->rounds * ARRAY_SIZE(prefixes); turn++) {
			size_t which = (turn + turn / ARRAY_SIZE(prefixes)) % ARRAY_SIZE(prefixes);

			race(prefixes[which], mixes[mix], results[which]);
		}
		for (size_t index = 0; index <= RIVALS; index++) {
			snprintf(what, sizeof(what), "Three at once: %s",
				 index < RIVALS ? mixes[mix][index] : "in total");
			ratio_target(what, speed_ratio(&results[0][index], &results[1][index]),
				     AT_LEAST, index < RIVALS ? 1 : 2);
			printf("       against a dry run: %s\n",
			       ratio_text(speed_ratio(&results[0][index], &results[2][index])));
		}
	}
	sched_setaffinity(0, sizeof(own), &own);
}
