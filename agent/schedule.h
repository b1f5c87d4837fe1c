/* SPDX-License-Identifier: MIT */
/* Chooses when each client is sampled next. */
#ifndef CORELEND_AGENT_SCHEDULE_H
#define CORELEND_AGENT_SCHEDULE_H

#include "agent/client.h"

/* For this long after it joins, a client is sampled as often as during a trial. */
#define STARTUP_TIME (100 * MILLISECOND)

/* For a client that has just joined. */
void schedule_first_round(struct client *client);

/* After each decision. */
void schedule_next_round(struct client *client, uint64_t now_ns);

/* Skips a client whose user has used too much of the agent's CPU time. */
void schedule_throttle(struct client *client, uint64_t now_ns);

#endif
