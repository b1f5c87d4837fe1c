/* SPDX-License-Identifier: MIT */
/* One client's part in a round: its samples go to the learners, and their answers come back. */
#ifndef CORELEND_AGENT_DECIDE_H
#define CORELEND_AGENT_DECIDE_H

#include "agent/client.h"

/* Starts the learners and applies the user's settings. */
void steer_start(struct client *client, uint64_t now_ns);

/* Finds what CPUs and back ends the client has. */
void steer_measure_shape(struct client *client, uint64_t now_ns);

/* For a client whose shared limits leave no room for a worker. */
void steer_explain_no_room(const struct client *client, char *text, size_t size);

/* Before the arbiter's round, and after it. */
void steer_observe(struct client *client, uint64_t now_ns);
void steer_decide(struct client *client, uint64_t now_ns);

/* Ends the client's decision and records @reason. The next round makes a new one. */
void steer_withdraw(struct client *client, const char *reason);

/* Whether the arbiter has changed its mind since the client's last decision. */
bool steer_is_behind(const struct client *client);

/* Sets when the client is next due. */
void steer_schedule(struct client *client, uint64_t now_ns);

/* Passes over a client whose user has had too much of the agent's time. */
void steer_throttle(struct client *client, uint64_t now_ns);

#endif
