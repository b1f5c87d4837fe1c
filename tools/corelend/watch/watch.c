// SPDX-License-Identifier: MIT
/* corelend watch: any process's counters, thread by thread. */
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/process.h"
#include "common/units.h"
#include "tools/corelend/commands.h"
#include "tools/corelend/util/json_get.h"
#include "tools/corelend/util/options.h"
#include "tools/corelend/watch/thread_sampler.h"

#define SHORTEST_INTERVAL_SECONDS 0.01
#define LONGEST_INTERVAL_SECONDS 86400

/* In the flags of /proc/PID/stat: PF_KTHREAD. */
#define KERNEL_THREAD_FLAG 0x00200000

static const char usage[] =
	"Usage: corelend watch [--json] [--interval SECONDS] [--count N] PID\n"
	"\n"
	"Shows what each thread of a process did in each interval, until the process exits: how\n"
	"long it ran and waited for a CPU, its hardware transactions (TSX), and the counts of\n"
	"corelend's runtime if the process uses it. It works on any process and does not tune\n"
	"it. It needs root. \"n/a\" marks a count that could not be measured.\n"
	"\n"
	"  --interval SECONDS  the length of an interval (default: 1)\n"
	"  --count N           stop after N intervals\n"
	"  --json              print each interval as one line of JSON, with null for \"n/a\"\n"
	"\n"
	"Example: sudo corelend watch --count 10 $(pidof program)\n";

struct options {
	pid_t pid;
	double interval_seconds;
	size_t count;
	bool as_json;
};

static const struct column {
	const char *group;
	const char *key;
	const char *heading;
} columns[] = {
	{ "tsx", "starts", "STARTS" },
	{ "tsx", "commits", "COMMITS" },
	{ "tsx", "conflict_aborts", "CONFLICT" },
	{ "tsx", "capacity_aborts", "CAPACITY" },
	{ "runtime", "commits", "COMMITS" },
	{ "runtime", "software_aborts", "SW-ABORT" },
	{ "runtime", "hardware_aborts", "HW-ABORT" },
};

static void print_share(const json_t *row, const char *key, double interval_ns)
{
	if (json_is_integer(json_object_get(row, key)))
		printf(" %5.0f", 100 * get_real(row, key) / interval_ns);
	else
		printf(" %5s", "n/a");
}

static void print_row(const json_t *row, double interval_ns)
{
	if (json_object_get(row, "tid"))
		printf("%7lld %3lld", get_integer(row, "tid"), get_integer(row, "cpu"));
	else
		printf("%7s %3s", "all", "");
	print_share(row, "run_ns", interval_ns);
	print_share(row, "wait_ns", interval_ns);
	for (size_t index = 0; index < ARRAY_SIZE(columns); index++) {
		const json_t *group = json_object_get(row, columns[index].group);

		if (json_is_integer(json_object_get(group, columns[index].key)))
			printf(" %8lld", get_integer(group, columns[index].key));
		else
			printf(" %8s", "n/a");
	}
	if (*get_text(row, "name"))
		printf("  %s", get_text(row, "name"));
	puts(json_is_true(json_object_get(row, "ended")) ? " (ended)" : "");
}

/* @explained holds the unavailable counts whose reason has been printed. */
static void print_table(const json_t *interval, json_t *explained)
{
	double interval_ns = get_real(interval, "interval_ns");
	const char *key;
	json_t *value;
	size_t index;

	json_object_foreach(json_object_get(interval, "unavailable"), key, value) {
		if (!json_object_get(explained, key))
			printf("%s is unavailable: %s\n", key, json_string_value(value));
		json_object_set(explained, key, value);
	}
	printf("\n%lld (%s), over %.2f s\n", get_integer(interval, "pid"),
	       get_text(interval, "name"), interval_ns / SECOND);
	printf("%23s %s %s\n", "", "--------------- TSX ---------------",
	       "-------- runtime ---------");
	printf("%7s %3s %5s %5s", "TID", "CPU", "RUN%", "WAIT%");
	for (index = 0; index < ARRAY_SIZE(columns); index++)
		printf(" %8s", columns[index].heading);
	puts("  NAME");
	json_array_foreach(json_object_get(interval, "threads"), index, value)
		print_row(value, interval_ns);
	print_row(json_object_get(interval, "total"), interval_ns);
}

static void watch(struct thread_sampler *sampler, int pidfd, const struct options *options)
{
	int interval_ms = options->interval_seconds * 1000;
	json_t *explained = json_object();
	bool ended = false;

	for (size_t done = 0; done < options->count && !ended; done++) {
		json_t *interval;

		ended = poll(&(struct pollfd){ pidfd, POLLIN, 0 }, 1, interval_ms) > 0;
		interval = thread_sampler_interval(sampler);
		if (options->as_json) {
			json_dumpf(interval, stdout, JSON_COMPACT);
			putchar('\n');
		} else {
			print_table(interval, explained);
		}
		json_decref(interval);
		if (fflush(stdout))
			break;
	}
	json_decref(explained);
}

static bool is_kernel_thread(pid_t pid)
{
	struct task_status status;

	return process_task_status(pid, pid, &status) && status.flags & KERNEL_THREAD_FLAG;
}

/* Returns a pidfd, or complains. */
static int open_process(pid_t pid)
{
	int pidfd = pidfd_open(pid, 0);

	if (pidfd < 0 && errno == ESRCH)
		complain("there is no process %d", pid);
	else if (pidfd < 0 && (errno == EINVAL || errno == ENOENT))
		complain("%d is a thread: give the ID of its process", pid);
	else if (pidfd < 0)
		complain("cannot watch process %d: %s", pid, strerror(errno));
	return pidfd;
}

static bool handle_option(void *context, int option, const char *name, char *text)
{
	struct options *options = context;

	if (option == 'i')
		return parse_real(name, text, SHORTEST_INTERVAL_SECONDS, LONGEST_INTERVAL_SECONDS,
				  &options->interval_seconds);
	if (option == 'c')
		return parse_whole(name, text, 1, INT_MAX, &options->count);
	options->as_json = true;
	return true;
}

static int parse(int argc, char **argv, struct options *options)
{
	static const struct option known[] = {
		{ "interval", required_argument, NULL, 'i' },
		{ "count", required_argument, NULL, 'c' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	static const struct command_syntax syntax = { usage, known, NULL, handle_option };
	int status = parse_options(argc, argv, &syntax, options);

	if (status != OPTIONS_ACCEPTED)
		return status;
	if (argc - optind != 1)
		return complain_of_usage(argv[0], "watch takes one PID");
	options->pid = parse_pid(argv[optind]);
	if (options->pid)
		return OPTIONS_ACCEPTED;
	complain("a PID is a whole number above 0, not '%s': see corelend watch --help",
		 argv[optind]);
	return EXIT_USAGE;
}

int command_watch(int argc, char **argv)
{
	struct options options = { .interval_seconds = 1, .count = SIZE_MAX };
	int pidfd, status = parse(argc, argv, &options);
	struct thread_sampler *sampler;
	struct rlimit files;

	if (status != OPTIONS_ACCEPTED)
		return status;
	if (geteuid()) {
		complain("watch needs root; \"corelend top\" shows your own tuned programs");
		return EXIT_FAILURE;
	}
	if (is_kernel_thread(options.pid)) {
		complain("%d is a kernel thread, which runs no transactions", options.pid);
		return EXIT_FAILURE;
	}
	pidfd = open_process(options.pid);
	if (pidfd < 0)
		return EXIT_FAILURE;
	/* Each event of each thread takes a descriptor. */
	if (!getrlimit(RLIMIT_NOFILE, &files))
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	sampler = thread_sampler_open(options.pid);
	if (sampler) {
		watch(sampler, pidfd, &options);
		thread_sampler_close(sampler);
	} else {
		complain("out of memory");
	}
	close(pidfd);
	return sampler ? EXIT_SUCCESS : EXIT_FAILURE;
}
