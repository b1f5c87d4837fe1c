// SPDX-License-Identifier: MIT
/* The agent's side of the guardian. */
#include "agent/guardian.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/units.h"
#include "agent/wire.h"

/* How soon a guardian that has gone, or could not be started, is tried again. */
#define RESTART_PERIOD (100 * MILLISECOND)

static const char *ledger_path(const char *socket_path, char path[PATH_MAX])
{
	snprintf(path, PATH_MAX, "%s.ledger", socket_path);
	return path;
}

static struct ledger *create_ledger(const struct guardian *guardian)
{
	struct ledger *ledger = NULL;
	char path[PATH_MAX];

	if (guardian->socket_path)
		ledger = ledger_create(ledger_path(guardian->socket_path, path));
	/* A user's directory or limits may not allow the file, which only a second death needs. */
	if (!ledger && (guardian->local || !guardian->socket_path))
		ledger = ledger_create(NULL);
	if (ledger)
		ledger->local = guardian->local;
	return ledger;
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
	guardian->started_ns = monotonic_ns();
	guardian->ledger = guardian->ledger ?: create_ledger(guardian);
	if (!guardian->ledger ||
	    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends))
		return -errno;
	pid = fork();
	if (!pid)
		guard(guardian, ends[0]);
	error = -errno;
	close(ends[0]);
	if (pid < 0) {
		close(ends[1]);
		return error;
	}
	guardian->pid = pid;
	guardian->lifeline = ends[1];
	guardian->generation++;
	return 0;
}

bool guardian_entrust(struct guardian *guardian, const struct corelend_request *request,
		      int channel, int pidfd)
{
	return guardian->pid && !wire_send_parcel(guardian->lifeline, request, sizeof(*request),
						  &(struct parcel){ 2, { channel, pidfd } });
}

void guardian_tend(struct guardian *guardian)
{
	uint64_t now_ns = monotonic_ns();

	if (guardian->started_ns && now_ns - guardian->started_ns >= RESTART_PERIOD)
		guardian_ensure(guardian);
	if (guardian->ledger)
		ledger_tend(guardian->ledger, now_ns);
}

void guardian_stop(struct guardian *guardian)
{
	char path[PATH_MAX];

	if (guardian->pid) {
		close(guardian->lifeline);
		kill(guardian->pid, SIGCONT);
		if (!guardian->socket_path)
			waitpid(guardian->pid, NULL, 0);
	}
	if (guardian->ledger) {
		if (guardian->socket_path)
			ledger_unlink(guardian->ledger, ledger_path(guardian->socket_path, path));
		ledger_destroy(guardian->ledger);
	}
	*guardian = (struct guardian){ 0 };
}

void guardian_recover(const char *socket_path)
{
	char path[PATH_MAX];

	ledger_recover(ledger_path(socket_path, path));
}
