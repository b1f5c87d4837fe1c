// SPDX-License-Identifier: MIT
/* The agent's side of the watchdog. */
#include "agent/watchdog/watchdog.h"

#include <corelend/decision.h>
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/protocol.h"
#include "common/units.h"
#include "common/clock.h"

/* How soon a watchdog that has gone, or could not be started, is tried again. */
#define RESTART_PERIOD (100 * MILLISECOND)

/* Well short of the silence after which a watchdog that holds no client rests. */
#define LONGEST_SILENCE (CORELEND_LEASE_MS * MILLISECOND / 2)

static struct journal *create_journal(const struct watchdog *watchdog)
{
	struct journal *journal = NULL;
	char path[PATH_MAX];

	if (watchdog->socket_path)
		journal = journal_create(journal_path(watchdog->socket_path, path));
	/* A user's directory or limits may not allow the file, which only a second death needs. */
	if (!journal && (watchdog->local || !watchdog->socket_path))
		journal = journal_create(NULL);
	if (journal)
		journal->local = watchdog->local;
	return journal;
}

/* A named program has no channel to register, so nothing else would end the rest. */
static void wake_after_silence(struct watchdog *watchdog)
{
	const struct corelend_request nothing = { 0 };
	uint64_t now_ns = monotonic_ns();

	if (now_ns - watchdog->ensured_ns > LONGEST_SILENCE)
		protocol_send_packet(watchdog->control_fd, &nothing, sizeof(nothing),
				     &(struct packet){ 0 });
	watchdog->ensured_ns = now_ns;
}

int watchdog_ensure(struct watchdog *watchdog)
{
	int ends[2], error;
	pid_t pid;

	if (watchdog->pid && !waitpid(watchdog->pid, NULL, WNOHANG)) {
		wake_after_silence(watchdog);
		return 0;
	}
	if (watchdog->pid)
		close(watchdog->control_fd);
	watchdog->pid = 0;
	watchdog->started_ns = monotonic_ns();
	watchdog->journal = watchdog->journal ?: create_journal(watchdog);
	if (!watchdog->journal ||
	    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends))
		return -errno;
	pid = fork();
	if (!pid)
		watchdog_main(watchdog, ends[0]);
	error = -errno;
	close(ends[0]);
	if (pid < 0) {
		close(ends[1]);
		return error;
	}
	watchdog->pid = pid;
	watchdog->control_fd = ends[1];
	watchdog->generation++;
	return 0;
}

bool watchdog_register(struct watchdog *watchdog, const struct corelend_request *request,
		       int channel, int pidfd)
{
	return watchdog->pid &&
	       !protocol_send_packet(watchdog->control_fd, request, sizeof(*request),
				     &(struct packet){ 2, { channel, pidfd } });
}

void watchdog_heartbeat(struct watchdog *watchdog)
{
	uint64_t now_ns = monotonic_ns();

	if (watchdog->started_ns && now_ns - watchdog->started_ns >= RESTART_PERIOD)
		watchdog_ensure(watchdog);
	if (watchdog->journal)
		journal_heartbeat(watchdog->journal, now_ns);
}

void watchdog_stop(struct watchdog *watchdog)
{
	char path[PATH_MAX];

	if (watchdog->pid) {
		close(watchdog->control_fd);
		kill(watchdog->pid, SIGCONT);
		if (!watchdog->socket_path)
			waitpid(watchdog->pid, NULL, 0);
	}
	if (watchdog->journal) {
		if (watchdog->socket_path)
			journal_unlink(watchdog->journal,
				       journal_path(watchdog->socket_path, path));
		journal_destroy(watchdog->journal);
	}
	*watchdog = (struct watchdog){ 0 };
}
