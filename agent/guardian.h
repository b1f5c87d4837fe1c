/* SPDX-License-Identifier: MIT */
/*
 * A process that answers for the agent's clients when the agent cannot. If the agent dies or stalls
 * it gives threads their own masks back, which the module cannot: that cannot see cpusets, and so
 * may only narrow. It also holds each client's channel, of which the program keeps no descriptor,
 * and hands those to the next agent.
 */
#ifndef CORELEND_AGENT_GUARDIAN_H
#define CORELEND_AGENT_GUARDIAN_H

#include <corelend/socket.h>

#include "agent/placement/ledger.h"

/**
 * struct guardian - zeroed, it is not running
 * @socket_path: set by the caller: where the next agent will listen, or NULL if none will
 * @local: set by the caller: no module withdraws decisions or narrows masks
 * @ledger: shared with it; NULL until it is first started
 * @pid: it, or 0
 * @lifeline: a socket, on which it gets its wards and sees the agent end
 * @generation: how many were started; each needs all the clients again
 * @started_ns: when the last was, or failed to
 */
struct guardian {
	const char *socket_path;
	bool local;
	struct ledger *ledger;
	pid_t pid;
	int lifeline;
	unsigned int generation;
	uint64_t started_ns;
};

/* Starts the guardian unless it runs. Returns 0 or a negative errno. */
int guardian_ensure(struct guardian *guardian);

/* Gives it a client, as a CORELEND_REQUEST_HAND_OVER. False if it must be tried again later. */
bool guardian_entrust(struct guardian *guardian, const struct corelend_request *request,
		      int channel, int pidfd);

/* Shows the guardian that the agent is alive, and replaces one that is not. */
void guardian_tend(struct guardian *guardian);

/* Lets it go. It stays for as long as it has clients for a next agent. */
void guardian_stop(struct guardian *guardian);

/* Restores the masks that an agent left narrowed, if its guardian was killed with it. */
void guardian_recover(const char *socket_path);

/* The guardian's own life. @lifeline is its end of that. */
_Noreturn void guard(const struct guardian *guardian, int lifeline);

#endif
