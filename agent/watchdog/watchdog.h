/* SPDX-License-Identifier: MIT */
/*
 * A process that looks after the agent's clients when the agent cannot. If the agent dies or stalls
 * it gives threads their own masks back, which the module cannot: that cannot see cpusets, and so
 * may only narrow. It also holds each client's channel, of which the program keeps no descriptor,
 * and hands those to the next agent.
 */
#ifndef CORELEND_AGENT_WATCHDOG_WATCHDOG_H
#define CORELEND_AGENT_WATCHDOG_WATCHDOG_H

#include <corelend/socket.h>

#include "common/affinity/journal.h"

/**
 * struct watchdog - zeroed, it is not running
 * @socket_path: set by the caller: where the next agent will listen, or NULL if none will
 * @local: set by the caller: no module withdraws decisions or narrows masks
 * @journal: shared with it; NULL until it is first started
 * @pid: it, or 0
 * @control_fd: a socket, on which it gets its held clients and sees the agent end
 * @generation: how many were started; each needs all the clients again
 * @started_ns: when the last was, or failed to
 * @ensured_ns: when it was last found running
 */
struct watchdog {
	const char *socket_path;
	bool local;
	struct journal *journal;
	pid_t pid;
	int control_fd;
	unsigned int generation;
	uint64_t started_ns;
	uint64_t ensured_ns;
};

/* Starts the watchdog, or wakes it if it may be resting. Returns 0 or a negative errno. */
int watchdog_ensure(struct watchdog *watchdog);

/* Gives it a client, as a CORELEND_REQUEST_HAND_OVER. False if it must be tried again later. */
bool watchdog_register(struct watchdog *watchdog, const struct corelend_request *request,
		       int channel, int pidfd);

/* Shows the watchdog that the agent is alive, and replaces one that is not. */
void watchdog_heartbeat(struct watchdog *watchdog);

/* Lets it go. It stays for as long as it has clients for a next agent. */
void watchdog_stop(struct watchdog *watchdog);

/* The watchdog process. @control_fd is its end of that. */
_Noreturn void watchdog_main(const struct watchdog *watchdog, int control_fd);

#endif
