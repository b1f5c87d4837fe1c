/* SPDX-License-Identifier: MIT */
/* Gang scheduling for named clients: the observer says which spin, and the module holds them. */
#ifndef CORELEND_AGENT_NAMED_TURNS_H
#define CORELEND_AGENT_NAMED_TURNS_H

#include "agent/client.h"

/* Returns 0 or a negative errno. */
int turns_start(struct agent *agent);
void turns_stop(void);

/* After each update of the observer: notes which clients spin, and sees that there are ticks. */
void turns_update(uint64_t now_ns);

/* Releases a client that is about to lose its name. */
void turns_forget(struct client *client);

#endif
