// SPDX-License-Identifier: MIT
/* Serial programs on two cores, whole process and learning included, against their plain builds. */
#include <err.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/units.h"
#include "tools/bench/bench.h"

#define LEAST_OF_OPENMP 0.92
#define WORST_CASE 0.96
#define NEIGHBOUR_SLOWDOWN 1.03

/* zlib's working set is under 1 MiB, which each of a worker's lanes may hold a copy of. */
#define WORKER_MIB 16

/* Keeps a command running in the background until the shell ends. */
#define BESIDE "%s >/dev/null & trap \"kill $!; wait\" EXIT; "
#define ENDLESS_CHAIN "chain-plain 1000000 1000000"
#define ENDLESS_ANNEAL " 1000000 5000"

#define RESIDENT "--resident 1024 large"

/**
 * struct row - one line of the table
 * @title: what it stands for
 * @program: the workload
 * @arguments: its arguments; its output is compared between the builds
 * @least: the target for its speed-up
 * @openmp: it has such a build
 * @matches_openmp: it must be nearly as fast as that build
 * @busy: the other core is kept busy meanwhile
 */
static const struct row {
	const char *title;
	const char *program;
	const char *arguments;
	double least;
	bool openmp;
	bool matches_openmp;
	bool busy;
} rows[] = {
	{ "zlib", "compress", "input /dev/stdout", 1.75, .openmp = true, .matches_openmp = true },
	{ "bzip2", "compress", "--bzip2 half /dev/stdout", 1.75, .openmp = true,
	  .matches_openmp = true },
	{ "Annealing", "anneal", "3000 5000", 1.75, .openmp = true, .matches_openmp = true },
	{ "Repeated list walk", "match", "20 1000", 1.5, .openmp = true },
	{ "Nested loops", "sweep", "250 10000", 1.5, .openmp = true },
	{ "20 us calls", "darts", "60000 7500", 1.5, .openmp = true },
	{ "Parser with a shared table", "weblog", "log", .least = 1.4 },
	{ "Branch and bound", "salesman", "20 1", .least = 1.4 },
	{ "zlib with 1 GB resident", "compress", RESIDENT " /dev/stdout", .least = 1.7 },
	{ "Random reads, frozen", "lookup", "--freeze 1500 5000", 1.5, .openmp = true },
	{ "Random reads of 64 MB", "lookup", "1500 5000", .least = WORST_CASE },
	{ "Fully dependent", "chain", "2000 300000", .least = WORST_CASE },
	{ "Fully dependent, short", "chain", "200000 3000", .least = WORST_CASE },
	{ "1 us calls", "darts", "1200000 400", .least = WORST_CASE },
	{ "The other core busy", "anneal", "2500 5000", WORST_CASE, .busy = true },
};

static void make_input(const char *arguments)
{
	if (access("input", F_OK))
		shell("cp \"$(gcc -print-prog-name=cc1)\" input");
	if (strstr(arguments, "half"))
		shell("head -c 16M input >half");
	if (strstr(arguments, "large"))
		shell("cat input input input input >large");
	if (strstr(arguments, "log"))
		shell("weblog-plain --invent 2500000 >log");
	/* Or writing them back would take the idle core. */
	shell("sync -f .");
}

static void bench_row(const struct row *row, const struct bench_options *options)
{
	struct contender builds[3];
	char what[128], beside[128] = "";

	snprintf(what, sizeof(what), "%s: %s %.*s", row->title, row->program,
		 (int)strcspn(row->arguments, "/"), row->arguments);
	if (!is_selected(options, what))
		return;
	make_input(row->arguments);
	if (row->busy)
		snprintf(beside, sizeof(beside), BESIDE, ENDLESS_CHAIN);
	builds[0] = contender("%s%s-plain %s >plain", beside, row->program, row->arguments);
	builds[1] = contender("%scorelend run -- %s %s >tuned", beside, row->program,
			      row->arguments);
	builds[2] = contender("%s-openmp %s >openmp", row->program, row->arguments);
	for (size_t round = 0; round < options->rounds; round++) {
		measure(builds, row->openmp ? 3 : 2, METRIC_WALL_TIME, 1);
		shell("test -s plain && cmp plain tuned >&2 && "
		      "{ ! test -e openmp || cmp plain openmp >&2; } && rm -f plain tuned openmp");
	}
	ratio_target(what, speed_ratio(&builds[1], &builds[0]), AT_LEAST, row->least);
	if (!row->openmp)
		return;
	snprintf(what, sizeof(what), "  against OpenMP, which reaches %.2fx",
		 speed_ratio(&builds[2], &builds[0]).value);
	if (row->matches_openmp)
		ratio_target(what, speed_ratio(&builds[1], &builds[2]), AT_LEAST, LEAST_OF_OPENMP);
	else
		printf("%-6s %-62s %s\n", "", what,
		       ratio_text(speed_ratio(&builds[1], &builds[2])));
}

static void bench_worker_memory(const struct bench_options *options)
{
	static const char what[] = "A worker's memory beside 1 GB resident";
	char figure[32], line[32];
	double mebibytes;
	FILE *file;

	if (!is_selected(options, what))
		return;
	make_input(RESIDENT);
	/* The shell leaves its process ID, which exec hands on to the program. */
	shell("rm -f pid; corelend run -- sh -c 'echo $$ >pid; exec compress " RESIDENT
	      " /dev/null' & "
	      "sleep 0.5; read -r pid <pid; children=/proc/$pid/task/$pid/children; "
	      "while test -e $children && ! grep -q . $children; do sleep 0.2; done; "
	      "sleep 1; read -r worker _ <$children; "
	      "awk '/^VmRSS/ { print $2 }' /proc/$worker/status; wait $!");
	file = fopen("stdout", "r");
	if (!file || !fgets(line, sizeof(line), file))
		errx(EXIT_FAILURE, "compress had no worker to measure: is another core idle?");
	fclose(file);
	mebibytes = strtod(line, NULL) / 1024;
	snprintf(figure, sizeof(figure), "%.1f MiB", mebibytes);
	target(what, figure, mebibytes, AT_MOST, WORKER_MIB, " MiB");
}

/* The neighbour starts when the core is already lent, and reports its own speed. */
static struct contender neighbour_of(const char *program, const char *cgroup)
{
	return contender(BESIDE
			 "sleep 0.2; %s%s%s start=$(date +%%s%%N); chain-plain 1000 500000; "
			 "echo throughput $((1000000000000000 / ($(date +%%s%%N) - start))) >&2",
			 program, cgroup ? "echo $$ >" : "", cgroup ?: "",
			 cgroup ? "/cgroup.procs;" : "");
}

static void bench_neighbour(const char *what, const char *cgroup,
			    const struct bench_options *options)
{
	struct contender pair[] = {
		neighbour_of("anneal-plain" ENDLESS_ANNEAL, cgroup),
		neighbour_of("corelend run -- anneal" ENDLESS_ANNEAL, cgroup),
	};

	measure(pair, 2, METRIC_THROUGHPUT, options->rounds);
	ratio_target(what, speed_ratio(&pair[0], &pair[1]), AT_MOST, NEIGHBOUR_SLOWDOWN);
}

static char own_cgroup[64];

static void remove_cgroup(void)
{
	rmdir(own_cgroup);
}

/* Makes a cgroup that has the CPU controller, under either version. */
static bool make_cgroup(void)
{
	bool first_version = !access("/sys/fs/cgroup/cpu/cpu.shares", F_OK);
	char weight[96];

	snprintf(own_cgroup, sizeof(own_cgroup), "/sys/fs/cgroup%s/corelend-bench-%d",
		 first_version ? "/cpu" : "", getpid());
	snprintf(weight, sizeof(weight), "%s/cpu.%s", own_cgroup,
		 first_version ? "shares" : "weight");
	return !mkdir(own_cgroup, 0700) && !atexit(remove_cgroup) && !access(weight, F_OK);
}

static void bench_neighbours(const struct bench_options *options)
{
	static const char same[] = "A CPU-bound neighbour's time";
	static const char other[] = "A CPU-bound neighbour's time, in another cgroup";

	if (is_selected(options, same))
		bench_neighbour(same, NULL, options);
	if (!is_selected(options, other))
		return;
	if (make_cgroup())
		bench_neighbour(other, own_cgroup, options);
	else
		printf("%-6s %s: no cgroup with the CPU controller can be made\n", "skip", other);
}

void bench_speculation(const struct bench_options *options)
{
	cpu_set_t allowed, two;

	if (sched_getaffinity(0, sizeof(allowed), &allowed) || CPU_COUNT(&allowed) < 2)
		errx(EXIT_FAILURE, "speculation needs two CPUs");
	CPU_ZERO(&two);
	for (int cpu = 0; CPU_COUNT(&two) < 2; cpu++)
		if (CPU_ISSET(cpu, &allowed))
			CPU_SET(cpu, &two);
	sched_setaffinity(0, sizeof(two), &two);
	for (size_t index = 0; index < ARRAY_SIZE(rows); index++)
		bench_row(&rows[index], options);
	bench_worker_memory(options);
	bench_neighbours(options);
	sched_setaffinity(0, sizeof(allowed), &allowed);
}
