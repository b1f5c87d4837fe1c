// SPDX-License-Identifier: MIT
/*
 * The watchdog process. When the agent dies or stalls, it restores the affinity masks recorded in
 * the journal (common/affinity/journal.h). After a death, it hands the clients to the next agent.
 */
#include <corelend/publish.h>
#include <errno.h>
#include <libgen.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "agent/fd/channel_lock.h"
#include "agent/fd/deferred_close.h"
#include "agent/watchdog/watchdog.h"
#include "common/process.h"
#include "common/protocol.h"
#include "common/socket_directory.h"
#include "common/units.h"
#include "common/clock.h"

#define WATCHDOG_NAME "corelend-guard"

/*
 * A stall is counted in checks and not by the clock, which runs on while a suspend has both
 * processes frozen. It is noticed within the lease and one more check.
 */
#define WATCH_PERIOD_MS 500
#define CHECKS_IN_A_STALL (CORELEND_LEASE_MS / WATCH_PERIOD_MS)

/* How often to look for the next agent. */
#define RECONNECT_PERIOD (100 * MILLISECOND)

/*
 * Held clients that have ended are dropped every so many checks, and when they have doubled from
 * this.
 */
#define CHECKS_BETWEEN_PRUNINGS 4
#define FEWEST_TO_PRUNE 16

struct held_client {
	struct corelend_request request;
	int channel, pidfd;
};

static struct {
	struct held_client *all;
	size_t count, count_when_pruned;
} held_clients;

/* Whatever kills the agent by its name, its group or its terminal must miss the watchdog. */
static void leave_agent(int control_fd)
{
	sigset_t everything;

	sigfillset(&everything);
	sigprocmask(SIG_SETMASK, &everything, NULL);
	/* Above all the netlink socket, whose closing tells the module that the agent is gone. */
	dup2(control_fd, STDIN_FILENO);
	close_from_without_waiting(STDIN_FILENO + 1);
	setsid();
	prctl(PR_SET_NAME, WATCHDOG_NAME);
	strncpy(program_invocation_name, WATCHDOG_NAME, strlen(program_invocation_name));
}

static void drop_held_client(size_t index)
{
	close(held_clients.all[index].channel);
	close(held_clients.all[index].pidfd);
	held_clients.all[index] = held_clients.all[--held_clients.count];
}

static void prune_held_clients(void)
{
	for (size_t index = held_clients.count; index--;)
		if (pidfd_has_ended(held_clients.all[index].pidfd) ||
		    !channel_is_in_use(held_clients.all[index].channel))
			drop_held_client(index);
	held_clients.count_when_pruned = held_clients.count;
}

/* False once the agent has gone. */
static bool take_held_client(void)
{
	struct held_client held_client, *grown;
	struct packet packet;
	ssize_t size = protocol_receive_packet(STDIN_FILENO, &held_client.request,
					       sizeof(held_client.request), &packet, 2);

	if (size <= 0)
		return size == -EAGAIN;
	for (size_t index = held_clients.count; index--;)
		if (held_clients.all[index].request.pid == held_client.request.pid)
			drop_held_client(index);
	if (held_clients.count >= FEWEST_TO_PRUNE + 2 * held_clients.count_when_pruned)
		prune_held_clients();
	grown = packet.count == 2 ? reallocarray(held_clients.all, held_clients.count + 1,
						 sizeof(held_client)) :
				    NULL;
	if (!grown) {
		while (packet.count)
			close(packet.descriptors[--packet.count]);
		return true;
	}
	held_client.channel = packet.descriptors[0];
	held_client.pidfd = packet.descriptors[1];
	grown[held_clients.count++] = held_client;
	held_clients.all = grown;
	return true;
}

static void watch_agent(struct journal *journal)
{
	uint64_t seen_ns = 0, next_check_ns = 0;
	unsigned int checks = 0, silent_checks = 0;

	for (;;) {
		uint64_t now_ns = monotonic_ns(), heartbeat_ns;
		/* An agent without clients is silent, and sends a packet when it has work again. */
		bool resting = !held_clients.count && silent_checks > CHECKS_IN_A_STALL;
		int wait_ms = (saturating_delta(now_ns, next_check_ns) + MILLISECOND - 1) /
			      MILLISECOND;

		if (poll(&(struct pollfd){ STDIN_FILENO, POLLIN, 0 }, 1, resting ? -1 : wait_ms) >
		    0) {
			if (!take_held_client())
				return;
			silent_checks = 0;
		}
		now_ns = monotonic_ns();
		if (now_ns < next_check_ns)
			continue;
		next_check_ns = now_ns + WATCH_PERIOD_MS * MILLISECOND;
		heartbeat_ns = __atomic_load_n(&journal->heartbeat_ns, __ATOMIC_RELAXED);
		silent_checks = heartbeat_ns == seen_ns ? silent_checks + 1 : 0;
		seen_ns = heartbeat_ns;
		if (silent_checks == CHECKS_IN_A_STALL)
			journal_restore_during_stall(journal);
		if (!(++checks % CHECKS_BETWEEN_PRUNINGS))
			prune_held_clients();
	}
}

static void withdraw_decision(const struct held_client *held_client)
{
	struct corelend_decision_page *page =
		mmap(NULL, sizeof(*page), PROT_READ | PROT_WRITE, MAP_SHARED, held_client->channel,
		     offsetof(struct corelend_channel, decision_page));
	uint32_t sequence;

	if (page == MAP_FAILED)
		return;
	sequence = corelend_last_sequence(page);
	corelend_withdraw(page, &sequence);
	munmap(page, sizeof(*page));
}

static void await_next_agent(const char *socket_path)
{
	const struct timespec period = { .tv_nsec = RECONNECT_PERIOD };
	char *directory = dirname(strdupa(socket_path));
	sigset_t dismissal;

	sigemptyset(&dismissal);
	sigaddset(&dismissal, SIGTERM);
	for (prune_held_clients(); held_clients.count && !access(directory, F_OK);
	     prune_held_clients()) {
		while (held_clients.count &&
		       protocol_hand_over(socket_path, &held_clients.all->request,
					  held_clients.all->channel, held_clients.all->pidfd))
			drop_held_client(0);
		if (held_clients.count && sigtimedwait(&dismissal, NULL, &period) > 0)
			return;
	}
}

void watchdog_main(const struct watchdog *watchdog, int control_fd)
{
	/* It may lie among the arguments, which are about to be written over. */
	char *socket_path = watchdog->socket_path ? strdupa(watchdog->socket_path) : NULL;

	leave_agent(control_fd);
	/* A local agent offers itself to the OOM killer, and its watchdog has to outlive it. */
	if (watchdog->local)
		process_set_oom_score(0);
	watch_agent(watchdog->journal);
	for (size_t index = 0; watchdog->local && index < held_clients.count; index++)
		withdraw_decision(&held_clients.all[index]);
	journal_restore_all(watchdog->journal);
	munmap(watchdog->journal, sizeof(*watchdog->journal));
	if (socket_path)
		await_next_agent(socket_path);
	if (socket_path && watchdog->local && !access(socket_path, F_OK))
		socket_directory_tidy(socket_path);
	_exit(0);
}
