/* SPDX-License-Identifier: MIT */
/* One client's part in a round: its samples go to the learners, and their answers come back. */
#ifndef CORELEND_AGENT_STEER_H
#define CORELEND_AGENT_STEER_H

#include "agent/client.h"

/* Starts the learners and applies the user's settings. */
void steer_start(struct client *client, uint64_t now_ns);

/* Finds what CPUs and back ends the client has. */
void steer_measure_shape(struct client *client, uint64_t now_ns);

/* Before the arbiter's round, and after it. */
void steer_observe(struct client *client, uint64_t now_ns);
void steer_decide(struct client *client, uint64_t now_ns);

/* Says that the client's decision was withdrawn while the agent stalled. */
void steer_interrupt(struct client *client);

/* How soon the client needs another round. */
uint64_t steer_period(const struct client *client, uint64_t now_ns);

#endif
