// SPDX-License-Identifier: MIT
#include "agent/placement/guardian.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/units.h"

#define GUARDIAN_NAME "corelend-guard"

/* How often to look for a stall, which is thus noticed within the lease and this much. */
#define WATCH_PERIOD_MS 250

/* Whatever kills the agent by its name, its group or its terminal must miss the guardian. */
static void leave_agent(int lifeline)
{
	sigset_t everything;

	sigfillset(&everything);
	sigprocmask(SIG_SETMASK, &everything, NULL);
	/* Above all the netlink socket, whose closing tells the module that the agent is gone. */
	dup2(lifeline, STDIN_FILENO);
	close_range(STDIN_FILENO + 1, ~0U, 0);
	setsid();
	prctl(PR_SET_NAME, GUARDIAN_NAME);
	strncpy(program_invocation_name, GUARDIAN_NAME, strlen(program_invocation_name));
}

static _Noreturn void guard(struct ledger *ledger, int lifeline)
{
	uint64_t restored_at = 0;

	leave_agent(lifeline);
	while (poll(&(struct pollfd){ .fd = STDIN_FILENO }, 1, WATCH_PERIOD_MS) <= 0) {
		uint64_t heartbeat_ns = __atomic_load_n(&ledger->heartbeat_ns, __ATOMIC_RELAXED);

		if (heartbeat_ns != restored_at &&
		    advance(heartbeat_ns, monotonic_ns()) > CORELEND_LEASE_MS * MILLISECOND) {
			ledger_restore_all(ledger);
			restored_at = heartbeat_ns;
		}
	}
	ledger_restore_all(ledger);
	_exit(0);
}

static void beat(struct guardian *guardian)
{
	__atomic_store_n(&guardian->ledger->heartbeat_ns, monotonic_ns(), __ATOMIC_RELAXED);
}

int guardian_ensure(struct guardian *guardian)
{
	int ends[2], error;
	pid_t pid;

	if (guardian->pid && !waitpid(guardian->pid, NULL, WNOHANG))
		return 0;
	if (guardian->pid)
		close(guardian->lifeline);
	guardian->pid = 0;
	guardian->ledger = guardian->ledger ?: ledger_create();
	if (!guardian->ledger || pipe2(ends, O_CLOEXEC))
		return -errno;
	beat(guardian);
	pid = fork();
	if (!pid)
		guard(guardian->ledger, ends[0]);
	error = -errno;
	close(ends[0]);
	if (pid < 0) {
		close(ends[1]);
		return error;
	}
	guardian->pid = pid;
	guardian->lifeline = ends[1];
	return 0;
}

void guardian_tend(struct guardian *guardian)
{
	if (guardian->ledger && guardian->ledger->used)
		beat(guardian);
	else
		guardian_stop(guardian);
}

void guardian_stop(struct guardian *guardian)
{
	if (guardian->pid) {
		close(guardian->lifeline);
		/* It may be stopped, and the agent must not wait on that. */
		kill(guardian->pid, SIGCONT);
		waitpid(guardian->pid, NULL, 0);
	}
	if (guardian->ledger)
		ledger_destroy(guardian->ledger);
	*guardian = (struct guardian){ 0 };
}
