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
#include "common/to_json.h"
#include "tools/corelend/commands.h"
#include "tools/corelend/util/agent_client.h"
#include "tools/corelend/util/options.h"
#include "tools/corelend/watch/table.h"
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
	"it. It needs root. With the system agent it also says whether the process is starved,\n"
	"throttled or spinning. Columns that cannot be filled are left out, and \"n/a\" marks a\n"
	"single count that could not be measured.\n"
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

/* Adds what the system agent has seen of the process: "busy" is null unless it is. */
static void add_agents_view(json_t *interval, pid_t pid)
{
	struct agent_client connection = { .socket = -1 };
	json_t *reply = agent_client_get_process(&connection, pid);
	const json_t *busy = json_object_get(reply, "busy");

	json_object_set(interval, "busy", json_array_get(busy, 0) ?: json_null());
	if (!json_is_array(busy))
		json_object_set_new(json_object_get(interval, "unavailable"), "busy",
				    text_to_json(reply ? "no system agent is observing" :
							 connection.error));
	if (connection.socket >= 0)
		close(connection.socket);
	json_decref(reply);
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
		add_agents_view(interval, options->pid);
		if (options->as_json) {
			json_dumpf(interval, stdout, JSON_COMPACT);
			putchar('\n');
		} else {
			table_print(interval, explained);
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
