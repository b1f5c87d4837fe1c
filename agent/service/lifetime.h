/* SPDX-License-Identifier: MIT */
/* The agent's process: its limits, and the ways in which it ends whatever state it is in. */
#ifndef CORELEND_AGENT_SERVICE_LIFETIME_H
#define CORELEND_AGENT_SERVICE_LIFETIME_H

#include "agent/ipc/server.h"

/* Call first. A @local agent has the limits of the run that started it, but serves others too. */
void lifetime_set_limits(bool local);

/* SIGTERM and SIGINT end the loop, or else the process. Returns 0 or a negative errno. */
int lifetime_handle_signals(sd_event *event, bool local);

/*
 * Makes a local agent, which nobody supervises, end when it is unused or spins. Returns the same.
 */
int lifetime_end_when_unused(struct server *server, const char *socket_path);

#endif
