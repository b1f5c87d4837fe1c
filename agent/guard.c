// SPDX-License-Identifier: MIT
/* The guardian process: it watches the agent, restores what that leaves, and awaits the next. */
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

#include "agent/disposal.h"
#include "agent/guardian.h"
#include "agent/identity.h"
#include "agent/process.h"
#include "agent/socket_directory.h"
#include "agent/units.h"
#include "agent/wire.h"

#define GUARDIAN_NAME "corelend-guard"

/*
 * A stall is counted in looks and not by the clock, which runs on while a suspend has both processes
 * frozen. It is noticed within the lease and one more look.
 */
#define WATCH_PERIOD_MS 500
#define LOOKS_IN_A_STALL (CORELEND_LEASE_MS / WATCH_PERIOD_MS)

/* How often to look for the next agent, and how long that may take over one client. */
#define SUCCESSION_PERIOD (100 * MILLISECOND)
#define HAND_OVER_TIMEOUT_MS (2 * CORELEND_LEASE_MS)

/* Wards that have ended are dropped every so many looks, and when they have doubled from this. */
#define LOOKS_BETWEEN_PRUNINGS 4
#define FEWEST_TO_PRUNE 16

struct ward {
	struct corelend_request request;
	int channel, pidfd;
};

static struct {
	struct ward *all;
	size_t count, count_when_pruned;
} wards;

/* Whatever kills the agent by its name, its group or its terminal must miss the guardian. */
static void leave_agent(int lifeline)
{
	sigset_t everything;

	sigfillset(&everything);
	sigprocmask(SIG_SETMASK, &everything, NULL);
	/* Above all the netlink socket, whose closing tells the module that the agent is gone. */
	dup2(lifeline, STDIN_FILENO);
	close_from_without_waiting(STDIN_FILENO + 1);
	setsid();
	prctl(PR_SET_NAME, GUARDIAN_NAME);
	strncpy(program_invocation_name, GUARDIAN_NAME, strlen(program_invocation_name));
}

static void drop_ward(size_t index)
{
	close(wards.all[index].channel);
	close(wards.all[index].pidfd);
	wards.all[index] = wards.all[--wards.count];
}

static void prune_wards(void)
{
	for (size_t index = wards.count; index--;)
		if (pidfd_has_ended(wards.all[index].pidfd) ||
		    !channel_is_in_use(wards.all[index].channel))
			drop_ward(index);
	wards.count_when_pruned = wards.count;
}

/* False once the agent has gone. */
static bool take_ward(void)
{
	struct ward ward, *grown;
	struct parcel parcel;
	ssize_t size = wire_receive_parcel(STDIN_FILENO, &ward.request, sizeof(ward.request),
					   &parcel, 2);

	if (size <= 0)
		return size == -EAGAIN;
	for (size_t index = wards.count; index--;)
		if (wards.all[index].request.pid == ward.request.pid)
			drop_ward(index);
	if (wards.count >= FEWEST_TO_PRUNE + 2 * wards.count_when_pruned)
		prune_wards();
	grown = parcel.count == 2 ? reallocarray(wards.all, wards.count + 1, sizeof(ward)) : NULL;
	if (!grown) {
		while (parcel.count)
			close(parcel.descriptors[--parcel.count]);
		return true;
	}
	ward.channel = parcel.descriptors[0];
	ward.pidfd = parcel.descriptors[1];
	grown[wards.count++] = ward;
	wards.all = grown;
	return true;
}

static void watch_agent(struct ledger *ledger)
{
	uint64_t seen_ns = 0, next_look_ns = 0;
	unsigned int looks = 0, silent_looks = 0;

	for (;;) {
		uint64_t now_ns = monotonic_ns(), heartbeat_ns;
		/* An agent without clients is silent for good reason, and a new one comes by here. */
		bool resting = !wards.count && silent_looks > LOOKS_IN_A_STALL;
		int wait_ms = (advance(now_ns, next_look_ns) + MILLISECOND - 1) / MILLISECOND;

		if (poll(&(struct pollfd){ STDIN_FILENO, POLLIN, 0 }, 1, resting ? -1 : wait_ms) >
			    0 &&
		    !take_ward())
			return;
		now_ns = monotonic_ns();
		if (now_ns < next_look_ns)
			continue;
		next_look_ns = now_ns + WATCH_PERIOD_MS * MILLISECOND;
		heartbeat_ns = __atomic_load_n(&ledger->heartbeat_ns, __ATOMIC_RELAXED);
		silent_looks = heartbeat_ns == seen_ns ? silent_looks + 1 : 0;
		seen_ns = heartbeat_ns;
		if (silent_looks == LOOKS_IN_A_STALL)
			ledger_restore_during_stall(ledger);
		if (!(++looks % LOOKS_BETWEEN_PRUNINGS))
			prune_wards();
	}
}

static void withdraw_decision(const struct ward *ward)
{
	struct corelend_decision_page *page =
		mmap(NULL, sizeof(*page), PROT_READ | PROT_WRITE, MAP_SHARED, ward->channel,
		     offsetof(struct corelend_channel, decision_page));
	uint32_t sequence;

	if (page == MAP_FAILED)
		return;
	sequence = corelend_last_sequence(page);
	corelend_withdraw(page, &sequence);
	munmap(page, sizeof(*page));
}

/* True once an agent has answered, whether or not it took the ward. */
static bool hand_over(const char *socket_path, const struct ward *ward)
{
	int connection = wire_connect(socket_path);
	json_t *reply = NULL;
	struct ucred peer;
	bool answered;

	if (connection < 0)
		return false;
	answered = !getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer,
			       &(socklen_t){ sizeof(peer) }) &&
		   peer.uid == geteuid() &&
		   !wire_send_parcel(connection, &ward->request, sizeof(ward->request),
				     &(struct parcel){ 2, { ward->channel, ward->pidfd } }) &&
		   !wire_receive_json(connection, HAND_OVER_TIMEOUT_MS, &reply);
	json_decref(reply);
	close(connection);
	return answered;
}

static void await_next_agent(const char *socket_path)
{
	const struct timespec period = { .tv_nsec = SUCCESSION_PERIOD };
	char *directory = dirname(strdupa(socket_path));
	sigset_t dismissal;

	sigemptyset(&dismissal);
	sigaddset(&dismissal, SIGTERM);
	for (prune_wards(); wards.count && !access(directory, F_OK); prune_wards()) {
		while (wards.count && hand_over(socket_path, &wards.all[0]))
			drop_ward(0);
		if (wards.count && sigtimedwait(&dismissal, NULL, &period) > 0)
			return;
	}
}

void guard(const struct guardian *guardian, int lifeline)
{
	/* It may lie among the arguments, which are about to be written over. */
	char *socket_path = guardian->socket_path ? strdupa(guardian->socket_path) : NULL;

	leave_agent(lifeline);
	/* A local agent offers itself to the OOM killer, and its guardian has to outlive it. */
	if (guardian->local)
		process_set_oom_score(0);
	watch_agent(guardian->ledger);
	for (size_t index = 0; guardian->local && index < wards.count; index++)
		withdraw_decision(&wards.all[index]);
	ledger_restore_all(guardian->ledger);
	munmap(guardian->ledger, sizeof(*guardian->ledger));
	if (socket_path)
		await_next_agent(socket_path);
	if (socket_path && guardian->local && !access(socket_path, F_OK))
		socket_directory_tidy(socket_path);
	_exit(0);
}
