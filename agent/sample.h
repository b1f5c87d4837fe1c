/* SPDX-License-Identifier: MIT */
/* The first half of a client's round: it is sampled, and its controllers ask for CPUs. */
#ifndef CORELEND_AGENT_SAMPLE_H
#define CORELEND_AGENT_SAMPLE_H

#include "agent/client.h"

void sample_client(struct client *client, uint64_t now_ns);

/* Reads only which CPUs, quotas and back ends the client has. */
void sample_limits(struct client *client, uint64_t now_ns);

#endif
