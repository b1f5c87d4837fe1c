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

#include "common/units.h"
#include "tools/bench/dispatch.h"
#include "common/clock.h"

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

enum variant {
	VARIANT_LEARNER,
	VARIANT_ALWAYS,
	VARIANT_THRESHOLD,
	VARIANT_GUARDED_LEARNER,
	VARIANT_GUARDED_THRESHOLD,
	VARIANT_COUNT
};

/*
 * Of the workloads, 10 us shuts out only the short dependent calls. A greater threshold would give
 * up the gain of 20 us calls, long before it reached any other that loses. Weighing a call's time
 * by the confidence is worse too: it holds back the first eight calls of zlib and bzip2.
 */
static const struct {
	const char *name, *environment;
} variants[VARIANT_COUNT] = {
	{ "learner", "BASELINE_UNGUARDED=1" },
	{ "always", "BASELINE_UNGUARDED=1 BASELINE_THRESHOLD_US=0" },
	{ "10 us", "BASELINE_UNGUARDED=1 BASELINE_THRESHOLD_US=10" },
	{ "learner+g", "" },
	{ "10 us+g", "BASELINE_THRESHOLD_US=10" },
};

static bool is_wanted(const struct workload *workload, const struct bench_options *options)
{
	return is_selected(options, workload->title) || is_selected(options, workload->program);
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

enum machine {
	MACHINE_IDLE,
	MACHINE_BUSY,
	MACHINE_COUNT
};

/*
 * For each variant, machine and round, the sum over @count workloads of the logarithm of its speed.
 */
struct totals {
	size_t count, rounds;
	double log_speeds[VARIANT_COUNT][MACHINE_COUNT][MOST_ROUNDS];
};

static void race(const struct workload *workload, enum machine machine, struct totals *totals)
{
	pid_t neighbour = machine == MACHINE_BUSY ? start_neighbour() : 0;
	struct contender contenders[VARIANT_COUNT];

	for (size_t variant = 0; variant < VARIANT_COUNT; variant++)
		contenders[variant] = contender(
			"corelend run -q -- env -u LD_AUDIT LD_LIBRARY_PATH=\"$BUILD/bench/baseline_policy\" %s %s %s",
			variants[variant].environment, workload->program, workload->arguments);
	/* The first run finds its files and memory cold, and would always be the learner's. */
	shell("%s %s", workload->program, workload->arguments);
	measure(contenders, VARIANT_COUNT, METRIC_WALL_TIME, totals->rounds);
	if (neighbour) {
		kill(neighbour, SIGKILL);
		waitpid(neighbour, NULL, 0);
	}
	printf("  %-28s %s", workload->title, neighbour ? "busy" : "idle");
	for (size_t variant = 0; variant < VARIANT_COUNT; variant++) {
		printf(" %9.0f", 1000 / median_speed(&contenders[variant]));
		for (size_t round = 0; round < totals->rounds; round++)
			totals->log_speeds[variant][machine][round] +=
				log(contenders[variant].speeds[round]);
	}
	putchar('\n');
}

/* Over the rounds of @machines machines from @first on. */
static struct interval lead_over(const struct totals *totals, enum variant one, enum variant other,
				 enum machine first, size_t machines)
{
	double ratios[MACHINE_COUNT * MOST_ROUNDS];
	size_t count = 0;

	for (size_t machine = first; machine < first + machines; machine++)
		for (size_t round = 0; round < totals->rounds; round++)
			ratios[count++] = exp((totals->log_speeds[one][machine][round] -
					       totals->log_speeds[other][machine][round]) /
					      totals->count);
	return geometric_interval_of(ratios, count);
}

static void judge(const char *what, const struct totals *totals, enum variant one,
		  enum variant other)
{
	interval_target(passing_text("%s, %zu workloads", what, totals->count),
			lead_over(totals, one, other, MACHINE_IDLE, MACHINE_COUNT), 1);
	interval_figure("  idle", lead_over(totals, one, other, MACHINE_IDLE, 1));
	interval_figure("  busy", lead_over(totals, one, other, MACHINE_BUSY, 1));
}

static void race_all(const struct workload *list, size_t count, struct totals *totals,
		     const struct bench_options *options)
{
	for (size_t index = 0; index < count; index++) {
		if (!is_wanted(&list[index], options))
			continue;
		race(&list[index], MACHINE_IDLE, totals);
		race(&list[index], MACHINE_BUSY, totals);
		totals->count++;
	}
	if (!totals->count)
		return;
	judge("The learner against always dispatching", totals, VARIANT_LEARNER, VARIANT_ALWAYS);
	judge("The learner against the threshold", totals, VARIANT_LEARNER, VARIANT_THRESHOLD);
	judge("The same, both with the guards", totals, VARIANT_GUARDED_LEARNER,
	      VARIANT_GUARDED_THRESHOLD);
}

static void compare_policies(const struct bench_options *options)
{
	struct totals totals = { .rounds = options->rounds };

	make_inputs();
	printf("  %-33s", "Milliseconds; +g with guards");
	for (size_t variant = 0; variant < VARIANT_COUNT; variant++)
		printf(" %9s", variants[variant].name);
	putchar('\n');
	race_all(workloads, ARRAY_SIZE(workloads), &totals, options);
	race_all(counterparts, ARRAY_SIZE(counterparts), &totals, options);
}

void bench_policy(const struct bench_options *options)
{
	with_two_cpus(compare_policies, options);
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
