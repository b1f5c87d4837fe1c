/* SPDX-License-Identifier: MIT */
/* Carries out the placement knob for a client, by means of agent/placement/. */
#ifndef CORELEND_AGENT_AFFINITY_H
#define CORELEND_AGENT_AFFINITY_H

#include "agent/client.h"

/* Pins or unpins the client's threads as @knobs say. Call it before client.decision changes. */
void affinity_update(struct client *client, const struct corelend_knobs *knobs, uint64_t now_ns);

/* Gives its threads their own masks back. */
void affinity_restore(struct client *client);

#endif
