// SPDX-License-Identifier: MIT
#include "tools/corelend/db/profile_run.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/knobs.h"
#include "common/units.h"
#include "common/clock.h"

/* "corelend run --report FILE", "--set" and a value for each knob, "--", and the end. */
#define OWN_ARGUMENTS (4 + 2 * CORELEND_KNOB_COUNT + 2)

static int run_quietly(char **arguments)
{
	posix_spawn_file_actions_t actions;
	int status = W_EXITCODE(126, 0);
	pid_t child;

	posix_spawn_file_actions_init(&actions);
	for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
		posix_spawn_file_actions_addopen(&actions, stream, "/dev/null", O_RDWR, 0);
	if (!posix_spawn(&child, "/proc/self/exe", &actions, NULL, arguments, environ))
		waitpid(child, &status, 0);
	posix_spawn_file_actions_destroy(&actions);
	return status;
}

static void check_outcome(struct outcome *outcome, int status, const char *report_path)
{
	json_t *report = json_load_file(report_path, 0, NULL);
	const char *error = json_string_value(json_object_get(report, "error"));

	if (WIFSIGNALED(status))
		snprintf(outcome->failure, sizeof(outcome->failure), "it was killed by SIG%s",
			 sigabbrev_np(WTERMSIG(status)) ?: "RT");
	else if (status)
		snprintf(outcome->failure, sizeof(outcome->failure), "it exited with status %d",
			 WEXITSTATUS(status));
	else if (error || !report)
		snprintf(outcome->failure, sizeof(outcome->failure), "%s",
			 error ?: "corelend run wrote no report");
	else
		outcome->report = json_incref(report);
	json_decref(report);
}

struct outcome profile_run(char **command, const struct corelend_knobs *knobs)
{
	struct outcome outcome = { .failure = "corelend is out of memory" };
	int report = memfd_create("report", MFD_CLOEXEC), status;
	char column[KNOBS_TEXT_SIZE], report_path[64], *rest = column, **arguments, **next;
	uint64_t started_ns;
	size_t length = 0;

	while (command[length])
		length++;
	arguments = calloc(OWN_ARGUMENTS + length, sizeof(*arguments));
	if (arguments && report >= 0) {
		snprintf(report_path, sizeof(report_path), "/proc/%d/fd/%d", getpid(), report);
		/* A loan to its loops would blur the comparison of configurations. */
		next = mempcpy(arguments,
			       (char *[]){ "corelend", "run", "--report", report_path, "--set",
					   "loops=off" },
			       6 * sizeof(*arguments));
		for (knobs_column(knobs, column); rest; *next++ = strsep(&rest, ":"))
			*next++ = "--set";
		*next++ = "--";
		memcpy(next, command, length * sizeof(*command));

		started_ns = monotonic_ns();
		status = run_quietly(arguments);
		outcome.seconds = (double)(monotonic_ns() - started_ns) / SECOND;
		check_outcome(&outcome, status, report_path);
	}
	if (report >= 0)
		close(report);
	free(arguments);
	return outcome;
}
