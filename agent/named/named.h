/* SPDX-License-Identifier: MIT */
/*
 * Tunes the programs that root has named. A process that a name covers is a client for as long as
 * it is busy, so naming a thousand idle ones costs nothing.
 *
 *	table.c		keeps the names, and finds the one that covers a process
 *	named.c		makes clients of the busy processes that are covered
 *	turns.c		has those that spin take turns, which the module carries out
 */
#ifndef CORELEND_AGENT_NAMED_NAMED_H
#define CORELEND_AGENT_NAMED_NAMED_H

#include <jansson.h>
#include <sys/socket.h>

#include "agent/agent.h"

/* For the system agent. Returns 0 or a negative errno. */
int named_start(struct agent *agent);
void named_stop(void);

/* Takes the names from the agent's configuration, which has been read again. */
void named_reconfigure(struct agent *agent);

/* Serves a request about names. Returns NULL and sets *@reply, or returns why it is refused. */
const char *named_serve(struct agent *agent, const struct ucred *peer,
			const struct corelend_name_request *request, json_t **reply);

#endif
