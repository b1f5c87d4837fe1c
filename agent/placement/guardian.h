/* SPDX-License-Identifier: MIT */
/*
 * A process that gives threads their own masks back when the agent dies or stalls. The module
 * cannot do that: it cannot see cpusets, and so may only narrow.
 */
#ifndef CORELEND_AGENT_GUARDIAN_H
#define CORELEND_AGENT_GUARDIAN_H

#include "agent/placement/ledger.h"

/* A zeroed guardian is one that is not running. */
struct guardian {
	struct ledger *ledger;
	pid_t pid;
	int lifeline; /* a pipe, which the guardian sees close */
};

/* Starts the guardian unless it runs. Returns 0 or a negative errno. */
int guardian_ensure(struct guardian *guardian);

/* Shows the guardian that the agent is alive, and sends it away if the ledger is empty. */
void guardian_tend(struct guardian *guardian);

void guardian_stop(struct guardian *guardian);

#endif
