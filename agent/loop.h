/* SPDX-License-Identifier: MIT */
/* The agent's rounds: sample the clients, share out the CPUs, decide. None runs without clients. */
#ifndef CORELEND_AGENT_LOOP_H
#define CORELEND_AGENT_LOOP_H

#include "agent/agent.h"

/* @controllers ends with NULL. Returns 0 or a negative errno. */
int loop_start(struct agent *agent, const struct controller_ops *const *controllers);

/* Gives every client its own settings back, and closes the platform. */
void loop_stop(struct agent *agent);

/* Runs a round now, for the clients that are due. Those that have ended are gone after it. */
void loop_run_round(struct agent *agent);

/* The same at a user's request. It is charged for all of it, or it could get others throttled. */
void loop_run_round_for(struct agent *agent, struct user *charge_to);

#endif
