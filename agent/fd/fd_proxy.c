// SPDX-License-Identifier: MIT
#include "agent/fd/fd_proxy.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/fd/channel_lock.h"
#include "agent/fd/deferred_close.h"
#include "agent/users/user.h"
#include "common/protocol.h"

#define FD_PROXY_NAME "corelend-porter"

/* No user can make it wait, so one that is silent for two leases was stopped, and is replaced. */
#define PATIENCE_SECONDS (2 * CORELEND_LEASE_MS / 1000)

_Static_assert(STUCK_PER_USER + PACKET_CAPACITY + CLIENTS_PER_USER <= DEFERRED_CLOSES_PER_USER,
	       "the porter's own thread must never have to close what a user sent");

/* It comes with a connection to fetch from, or with a channel to empty. */
struct order {
	uid_t owner;
	enum {
		ORDER_FETCH,
		ORDER_EMPTY
	} kind;
};

enum verdict {
	VERDICT_CHANNEL,
	VERDICT_UNSAFE,
	VERDICT_STUCK
};

static enum verdict unpack(uid_t owner, int connection, int *channel)
{
	struct packet packet;
	char byte;

	if (deferred_close_backlog(owner) >= STUCK_PER_USER)
		return VERDICT_STUCK;
	protocol_receive_packet(connection, &byte, 1, &packet, PACKET_CAPACITY);
	if (packet.count == 1 && channel_is_safe(packet.descriptors[0])) {
		*channel = packet.descriptors[0];
		return VERDICT_CHANNEL;
	}
	for (size_t index = 0; index < packet.count; index++)
		deferred_close(owner, packet.descriptors[index], false);
	return VERDICT_UNSAFE;
}

/*
 * The verdict goes twice, the second time when the descriptor helper holds nothing any more. Until then its
 * copy of the channel would pass for the sender's: see channel_lock.h.
 */
static void fetch(uid_t owner, int connection)
{
	int channel = -1;
	enum verdict verdict = unpack(owner, connection, &channel);

	protocol_send(STDIN_FILENO, &verdict, sizeof(verdict), channel);
	if (channel >= 0)
		close(channel);
	close(connection);
	protocol_send(STDIN_FILENO, &verdict, sizeof(verdict), -1);
}

static _Noreturn void take_orders(void)
{
	struct order order;
	int passed;

	while (protocol_receive(STDIN_FILENO, &order, sizeof(order), &passed) > 0) {
		if (order.kind == ORDER_FETCH)
			fetch(order.owner, passed);
		else if (passed >= 0)
			deferred_close(order.owner, passed, true);
	}
	_exit(0);
}

/* Forks again, since a descriptor helper with a stuck thread could never be waited for. */
static _Noreturn void become_fd_proxy(struct journal *journal, int line)
{
	sigset_t everything;

	sigfillset(&everything);
	sigprocmask(SIG_SETMASK, &everything, NULL);
	dup2(line, STDIN_FILENO);
	close_from_without_waiting(STDIN_FILENO + 1);
	deferred_close_forget();
	/* Its mapping holds a lock that the next agent needs. */
	if (journal)
		munmap(journal, sizeof(*journal));
	prctl(PR_SET_NAME, FD_PROXY_NAME);
	strncpy(program_invocation_name, FD_PROXY_NAME, strlen(program_invocation_name));
	if (!fork())
		take_orders();
	_exit(0);
}

static bool start(struct fd_proxy *fd_proxy)
{
	const struct timeval patience = { .tv_sec = PATIENCE_SECONDS };
	int ends[2];
	pid_t child;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return false;
	setsockopt(ends[1], SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
	setsockopt(ends[1], SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	child = fork();
	if (!child)
		become_fd_proxy(*fd_proxy->journal, ends[0]);
	close(ends[0]);
	if (child > 0)
		waitpid(child, NULL, 0);
	fd_proxy->running = true;
	fd_proxy->line = ends[1];
	return true;
}

void fd_proxy_stop(struct fd_proxy *fd_proxy)
{
	if (fd_proxy->running)
		close(fd_proxy->line);
	fd_proxy->running = false;
}

static bool try_order(struct fd_proxy *fd_proxy, const struct order *order, int passed)
{
	int error;

	if (!fd_proxy->running && !start(fd_proxy))
		return false;
	while ((error = protocol_send(fd_proxy->line, order, sizeof(*order), passed)) == -EINTR)
		;
	if (error)
		fd_proxy_stop(fd_proxy);
	return !error;
}

/* A descriptor helper that was killed is found out only by the next order. */
static bool give_order(struct fd_proxy *fd_proxy, const struct order *order, int passed)
{
	return (fd_proxy->running && try_order(fd_proxy, order, passed)) ||
	       try_order(fd_proxy, order, passed);
}

static bool hear_verdict(struct fd_proxy *fd_proxy, enum verdict *verdict, int *passed)
{
	ssize_t size;

	while ((size = protocol_receive(fd_proxy->line, verdict, sizeof(*verdict), passed)) ==
	       -EINTR)
		;
	if (size <= 0)
		fd_proxy_stop(fd_proxy);
	return size > 0;
}

const char *fd_proxy_fetch(struct fd_proxy *fd_proxy, uid_t owner, int connection, int *channel)
{
	enum verdict verdict;

	*channel = -1;
	if (!give_order(fd_proxy, &(struct order){ owner, ORDER_FETCH }, connection) ||
	    !hear_verdict(fd_proxy, &verdict, channel) ||
	    !hear_verdict(fd_proxy, &verdict, &(int){ 0 }))
		return "the agent's porter, which takes in channels, cannot start or does not answer";
	if (verdict == VERDICT_STUCK)
		return "its user's earlier descriptors will not close";
	if (verdict == VERDICT_UNSAFE)
		return CHANNEL_IS_UNSAFE;
	return *channel < 0 ? "the agent is out of descriptors" : NULL;
}

void fd_proxy_empty(struct fd_proxy *fd_proxy, uid_t owner, int channel)
{
	give_order(fd_proxy, &(struct order){ owner, ORDER_EMPTY }, channel);
}
