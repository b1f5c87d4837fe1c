// SPDX-License-Identifier: MIT
#include "agent/fd/fd_proxy.h"

#include <corelend/decision.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/fd/channel_lock.h"
#include "agent/fd/deferred_close.h"
#include "common/protocol.h"

#define FD_PROXY_NAME "corelend-porter"

/* No user can make it wait, so one that is silent for two leases was stopped, and is replaced. */
#define TIMEOUT_SECONDS (2 * CORELEND_LEASE_MS / 1000)

/* It comes with a connection to fetch from, or with a channel to empty. */
struct request {
	uid_t owner;
	enum {
		REQUEST_FETCH,
		REQUEST_EMPTY
	} kind;
};

enum result {
	RESULT_CHANNEL,
	RESULT_UNSAFE,
	RESULT_STUCK
};

static enum result unpack(uid_t owner, int connection, int *channel)
{
	struct packet packet;
	char byte;

	if (deferred_close_backlog(owner) >= STUCK_PER_USER)
		return RESULT_STUCK;
	protocol_receive_packet(connection, &byte, 1, &packet, PACKET_CAPACITY);
	if (packet.count == 1 && channel_is_safe(packet.descriptors[0])) {
		*channel = packet.descriptors[0];
		return RESULT_CHANNEL;
	}
	for (size_t index = 0; index < packet.count; index++)
		deferred_close(owner, packet.descriptors[index], false);
	return RESULT_UNSAFE;
}

/*
 * The result is sent twice, the second time when the helper holds nothing any more. Until then its
 * copy of the channel would pass for the sender's: see channel_lock.h.
 */
static void fetch(uid_t owner, int connection)
{
	int channel = -1;
	enum result result = unpack(owner, connection, &channel);

	protocol_send(STDIN_FILENO, &result, sizeof(result), channel);
	if (channel >= 0)
		close(channel);
	close(connection);
	protocol_send(STDIN_FILENO, &result, sizeof(result), -1);
}

static _Noreturn void serve_requests(void)
{
	struct request request;
	int passed;

	while (protocol_receive(STDIN_FILENO, &request, sizeof(request), &passed) > 0) {
		if (request.kind == REQUEST_FETCH)
			fetch(request.owner, passed);
		else if (passed >= 0)
			deferred_close(request.owner, passed, true);
	}
	_exit(0);
}

/* Forks again, since a helper with a stuck thread could never be waited for. */
static _Noreturn void fd_proxy_main(const struct fd_proxy *fd_proxy, int fd)
{
	sigset_t everything;

	sigfillset(&everything);
	sigprocmask(SIG_SETMASK, &everything, NULL);
	dup2(fd, STDIN_FILENO);
	close_from_without_waiting(STDIN_FILENO + 1);
	deferred_close_forget();
	if (fd_proxy->after_fork)
		fd_proxy->after_fork(fd_proxy);
	prctl(PR_SET_NAME, FD_PROXY_NAME);
	strncpy(program_invocation_name, FD_PROXY_NAME, strlen(program_invocation_name));
	if (!fork())
		serve_requests();
	_exit(0);
}

static bool start(struct fd_proxy *fd_proxy)
{
	const struct timeval timeout = { .tv_sec = TIMEOUT_SECONDS };
	int ends[2];
	pid_t child;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return false;
	setsockopt(ends[1], SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
	setsockopt(ends[1], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
	child = fork();
	if (!child)
		fd_proxy_main(fd_proxy, ends[0]);
	close(ends[0]);
	if (child > 0)
		waitpid(child, NULL, 0);
	fd_proxy->running = true;
	fd_proxy->socket = ends[1];
	return true;
}

void fd_proxy_stop(struct fd_proxy *fd_proxy)
{
	if (fd_proxy->running)
		close(fd_proxy->socket);
	fd_proxy->running = false;
}

static bool try_request(struct fd_proxy *fd_proxy, const struct request *request, int passed)
{
	int error;

	if (!fd_proxy->running && !start(fd_proxy))
		return false;
	while ((error = protocol_send(fd_proxy->socket, request, sizeof(*request), passed)) ==
	       -EINTR)
		;
	if (error)
		fd_proxy_stop(fd_proxy);
	return !error;
}

/* A helper that was killed is found out only by the next request. */
static bool send_request(struct fd_proxy *fd_proxy, const struct request *request, int passed)
{
	return (fd_proxy->running && try_request(fd_proxy, request, passed)) ||
	       try_request(fd_proxy, request, passed);
}

static bool receive_result(struct fd_proxy *fd_proxy, enum result *result, int *passed)
{
	ssize_t size;

	while ((size = protocol_receive(fd_proxy->socket, result, sizeof(*result), passed)) ==
	       -EINTR)
		;
	if (size <= 0)
		fd_proxy_stop(fd_proxy);
	return size > 0;
}

const char *fd_proxy_fetch(struct fd_proxy *fd_proxy, uid_t owner, int connection, int *channel)
{
	enum result result;

	*channel = -1;
	if (!send_request(fd_proxy, &(struct request){ owner, REQUEST_FETCH }, connection) ||
	    !receive_result(fd_proxy, &result, channel) ||
	    !receive_result(fd_proxy, &result, &(int){ 0 }))
		return "the agent's helper process for receiving descriptors (corelend-porter) cannot start or does not answer";
	if (result == RESULT_STUCK)
		return "too many close() calls on descriptors from its user are blocked; look for a hung FUSE mount";
	if (result == RESULT_UNSAFE)
		return CHANNEL_IS_UNSAFE;
	return *channel < 0 ? "the agent has no file descriptors left; raise its ulimit -n" : NULL;
}

void fd_proxy_empty(struct fd_proxy *fd_proxy, uid_t owner, int channel)
{
	send_request(fd_proxy, &(struct request){ owner, REQUEST_EMPTY }, channel);
}
