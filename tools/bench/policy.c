// SPDX-License-Identifier: MIT
/* The live policy against fixed ones, and the simulator's predictions against measurement. */
#include <err.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/units.h"
#include "tools/bench/dispatch.h"

/* A neighbour that leaves its core idle enough to be lent. Otherwise no policy is asked. */
#define BUSY_NS (4 * MILLISECOND)
#define IDLE_NS (16 * MILLISECOND)

#define MOST_PREDICTION_ERROR 15

/* The speculation section's, shortened. Calls of 1 us are left out, since no policy is asked. */
static const struct workload {
	const char *title, *program, *arguments;
} workloads[] = {
	{ "zlib", "compress", "six /dev/null" },
	{ "bzip2", "compress", "--bzip2 four /dev/null" },
	{ "Annealing", "anneal", "600 5000" },
	{ "Repeated list walk", "match", "5 1000" },
	{ "Nested loops", "sweep", "60 10000" },
	{ "20 us calls", "darts", "15000 7500" },
	{ "Parser with a shared table", "weblog", "short-log" },
	{ "Branch and bound", "salesman", "18 1" },
	{ "Random reads, frozen", "lookup", "--freeze 300 5000" },
	{ "Random reads of 64 MB", "lookup", "200 5000" },
	{ "Fully dependent", "chain", "500 300000" },
	{ "Fully dependent, short", "chain", "40000 3000" },
};

/* With these, calls of 5 and of 20 us are both dependent and independent, as longer ones are. */
static const struct workload counterparts[] = {
	{ "5 us calls", "darts", "45000 2000" },
	{ "Fully dependent, 20 us", "chain", "10000 12000" },
};

enum rival {
	RIVAL_LEARNER,
	RIVAL_ALWAYS,
	RIVAL_THRESHOLD,
	RIVAL_GUARDED_LEARNER,
	RIVAL_GUARDED_THRESHOLD,
	RIVAL_COUNT
};

/*
 * Of the workloads, 10 us shuts out only the short dependent calls. A greater threshold would give
 * up the gain of 20 us calls, long before it reached any other that loses.
 */
static const struct {
	const char *name, *environment;
} rivals[RIVAL_COUNT] = {
	{ "learner", "RIVAL_UNGUARDED=1" },
	{ "always", "RIVAL_UNGUARDED=1 RIVAL_THRESHOLD_US=0" },
	{ "10 us", "RIVAL_UNGUARDED=1 RIVAL_THRESHOLD_US=10" },
	{ "learner+g", "" },
	{ "10 us+g", "RIVAL_THRESHOLD_US=10" },
};

static bool is_wanted(const struct workload *workload, const struct bench_options *options)
{
	return !options->workload || strstr(workload->title, options->workload) ||
	       strstr(workload->program, options->workload);
}

static void make_inputs(void)
{
	if (access("short-log", F_OK))
		shell("cc1=$(gcc -print-prog-name=cc1); head -c 6M $cc1 >six; "
		      "head -c 4M $cc1 >four; weblog-plain --invent 800000 >short-log; sync -f .");
}

static pid_t start_neighbour(void)
{
	pid_t child = fork();

	if (child < 0)
		err(EXIT_FAILURE, "fork");
	if (child)
		return child;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	for (;;) {
		for (uint64_t until_ns = monotonic_ns() + BUSY_NS; monotonic_ns() < until_ns;)
			continue;
		nanosleep(&(struct timespec){ .tv_nsec = IDLE_NS }, NULL);
	}
}

/* For each rival and round, the sum over @count workloads of the logarithm of its speed. */
struct totals {
	size_t count, rounds;
	double log_speeds[RIVAL_COUNT][MOST_ROUNDS];
};

static void race(const struct workload *workload, struct totals *totals)
{
	struct contender contenders[RIVAL_COUNT];

	for (size_t rival = 0; rival < RIVAL_COUNT; rival++)
		contenders[rival] = contender(
			"corelend run -q -- env LD_LIBRARY_PATH=\"$BUILD/bench/rival\" %s %s %s",
			rivals[rival].environment, workload->program, workload->arguments);
	measure(contenders, RIVAL_COUNT, METRIC_WALL_TIME, totals->rounds);
	printf("  %-28s", workload->title);
	for (size_t rival = 0; rival < RIVAL_COUNT; rival++) {
		printf(" %9.0f", 1000 / median_speed(&contenders[rival]));
		for (size_t round = 0; round < totals->rounds; round++)
			totals->log_speeds[rival][round] += log(contenders[rival].speeds[round]);
	}
	putchar('\n');
	totals->count++;
}

static double mean_ms(const struct totals *totals, enum rival rival, size_t round)
{
	return 1000 / exp(totals->log_speeds[rival][round] / totals->count);
}

static struct interval lead_over(const struct totals *totals, enum rival one, enum rival other)
{
	double ratios[MOST_ROUNDS];

	for (size_t round = 0; round < totals->rounds; round++)
		ratios[round] = mean_ms(totals, other, round) / mean_ms(totals, one, round);
	return geometric_interval_of(ratios, totals->rounds);
}

static void race_all(const struct workload *list, size_t count, struct totals *totals,
		     const struct bench_options *options)
{
	for (size_t index = 0; index < count; index++)
		if (is_wanted(&list[index], options))
			race(&list[index], totals);
	if (!totals->count)
		return;
	for (size_t round = 0; round < totals->rounds; round++) {
		printf("  Round %2zu, %2zu workloads%6s", round + 1, totals->count, "");
		for (size_t rival = 0; rival < RIVAL_COUNT; rival++)
			printf(" %9.1f", mean_ms(totals, rival, round));
		putchar('\n');
	}
	interval_target("The learner alone, against always dispatching",
			lead_over(totals, RIVAL_LEARNER, RIVAL_ALWAYS), 1);
	interval_target("The learner alone, against the threshold",
			lead_over(totals, RIVAL_LEARNER, RIVAL_THRESHOLD), 1);
	interval_target("With the guards, against the threshold with the guards",
			lead_over(totals, RIVAL_GUARDED_LEARNER, RIVAL_GUARDED_THRESHOLD), 1);
	interval_figure("With the guards, against itself alone",
			lead_over(totals, RIVAL_GUARDED_LEARNER, RIVAL_LEARNER));
}

static void compare_policies(const struct bench_options *options)
{
	struct totals totals = { .rounds = options->rounds };

	make_inputs();
	printf("  %-28s", "Milliseconds; +g with guards");
	for (size_t rival = 0; rival < RIVAL_COUNT; rival++)
		printf(" %9s", rivals[rival].name);
	putchar('\n');
	race_all(workloads, ARRAY_SIZE(workloads), &totals, options);
	race_all(counterparts, ARRAY_SIZE(counterparts), &totals, options);
}

void bench_policy(const struct bench_options *options)
{
	with_two_cpus(compare_policies, options);
}

static void compare_beside_neighbour(const struct bench_options *options)
{
	pid_t neighbour = start_neighbour();

	compare_policies(options);
	kill(neighbour, SIGKILL);
	waitpid(neighbour, NULL, 0);
}

void bench_busy_policy(const struct bench_options *options)
{
	with_two_cpus(compare_beside_neighbour, options);
}

static void predict(const struct workload *workload, size_t rounds)
{
	struct contender builds[] = {
		contender("%s-plain %s", workload->program, workload->arguments),
		contender("corelend run -q -- %s %s", workload->program, workload->arguments),
	};
	char what[128], figure[64];
	struct ratio measured;
	double predicted, error;
	json_t *report;

	/* Memory that a virtual machine has never used can take a tenth of a second to fault in. */
	shell("%s", builds[1].command);
	shell("corelend trace record -o calls.trace -- %s %s", workload->program,
	      workload->arguments);
	shell("corelend sim --cpus 2 --policy learner --json calls.trace >report.json");
	report = load_report();
	predicted = json_number_value(json_object_get(report, "speedup"));
	measure(builds, ARRAY_SIZE(builds), METRIC_WALL_TIME, rounds);
	measured = speed_ratio(&builds[1], &builds[0]);
	error = 100 * (predicted / measured.value - 1);
	snprintf(what, sizeof(what), "%s: measured %s", workload->title, ratio_text(measured));
	snprintf(figure, sizeof(figure), "simulated %.2fx, %+.0f%%", predicted, error);
	target(what, figure, fabs(error), AT_MOST, MOST_PREDICTION_ERROR, "%");
	printf("%-6s   simulated", "");
	for (size_t index = 1; index < json_array_size(json_object_get(report, "outlook"));
	     index++) {
		const json_t *machine = json_array_get(json_object_get(report, "outlook"), index);

		printf("%s %.2fx on %g cores", index > 1 ? "," : "",
		       json_number_value(json_object_get(machine, "speedup")),
		       json_number_value(json_object_get(machine, "cpus")));
	}
	putchar('\n');
	json_decref(report);
}

static void predict_all(const struct bench_options *options)
{
	make_inputs();
	for (size_t index = 0; index < ARRAY_SIZE(workloads); index++)
		if (is_wanted(&workloads[index], options))
			predict(&workloads[index], options->rounds);
}

void bench_prediction(const struct bench_options *options)
{
	with_two_cpus(predict_all, options);
}
