/* SPDX-License-Identifier: MIT */
/* The second half of a client's round: its controllers decide, and its source applies that. */
#ifndef CORELEND_AGENT_DECIDE_H
#define CORELEND_AGENT_DECIDE_H

#include "agent/client.h"

void decide(struct client *client, uint64_t now_ns);

/* Whether its grant or a controller's choice has changed since the client's last decision. */
bool decision_is_stale(const struct client *client);

/* Ends the client's decision and records @reason. The next round makes a new one. */
void decision_withdraw(struct client *client, const char *reason);

/* Call after a reload. If that has changed the client's settings, its tuning starts again. */
void decision_reconfigure(struct client *client);

#endif
