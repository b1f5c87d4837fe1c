// SPDX-License-Identifier: MIT
#include "tools/bench/copies.h"

#include <err.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "tools/bench/measure.h"

#define AS_NOBODY "setpriv --reuid=65534 --regid=65534 --clear-groups"
#define NOBODY 65534

/* An agent exits within milliseconds of its last run. */
#define ORPHAN_PATIENCE (10 * SECOND)
#define ORPHAN_PAUSE_US 1000

void copies_share(const char *parent, const char *name)
{
	shell("from=$(realpath \"%s/%s\") to=%s; [ ! -e $to ] || exit 0; chmod a+x . && "
	      "if %s test -r \"$from\"; then ln -s \"$from\" $to; "
	      "else cp -al \"$from\" $to || { rm -rf $to && cp -a \"$from\" $to; }; fi",
	      parent, name, name, geteuid() ? "" : AS_NOBODY);
}

/* This adds the agent's CPU time to that of our children, and keeps it out of the next run. */
static void wait_for_orphans(const char *command)
{
	uint64_t deadline_ns = monotonic_ns() + ORPHAN_PATIENCE;

	for (pid_t ended = 0; ended >= 0; ended = waitpid(-1, NULL, WNOHANG)) {
		if (monotonic_ns() > deadline_ns)
			errx(EXIT_FAILURE, "this left a process running: %s", command);
		if (!ended)
			usleep(ORPHAN_PAUSE_US);
	}
}

static double children_cpu_seconds(void)
{
	struct rusage usage;

	getrusage(RUSAGE_CHILDREN, &usage);
	return cpu_seconds_of(&usage);
}

struct copies_result copies_run(const struct copies *copies)
{
	struct copies_result result = { .cpu_seconds = -children_cpu_seconds() };
	bool as_nobody = copies->as_user && !geteuid();
	const char *state = forget_everything();
	uint64_t started_ns;

	if (as_nobody && chown(state, NOBODY, NOBODY))
		err(EXIT_FAILURE, "%s", state);
	unlink("failed");
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	started_ns = monotonic_ns();
	shell("limit='timeout --signal KILL %f' state=$XDG_STATE_HOME copies= busy=; "
	      "if %s; then $limit sh -c 'while :; do :; done' & busy=$!; fi; "
	      "for n in %.*s; do { $limit %s env -i PATH=/usr/bin:/bin HOME=\"$state\" "
	      "XDG_STATE_HOME=\"$state\" XDG_RUNTIME_DIR=\"$state\" %s %s >out$n || : >failed; } & "
	      "copies=\"$copies $!\"; done; wait $copies; [ -z \"$busy\" ] || kill $busy || :",
	      copies->limit_seconds, copies->beside_busy ? "true" : "false", 2 * (int)copies->count,
	      "1 2 3 4 5 6 7 8 9", as_nobody ? AS_NOBODY : "", copies->prefix, copies->command);
	result.seconds = (double)(monotonic_ns() - started_ns) / SECOND;
	wait_for_orphans(copies->command);
	prctl(PR_SET_CHILD_SUBREAPER, 0);
	result.cpu_seconds += children_cpu_seconds();
	result.cut_off = result.seconds >= copies->limit_seconds;
	result.failed = !result.cut_off && !access("failed", F_OK);
	if (result.failed)
		warnx("this failed: %s %s\n%s", copies->prefix, copies->command, last_errors());
	return result;
}
