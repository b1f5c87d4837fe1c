/* SPDX-License-Identifier: MIT */
/* Ends a client. */
#ifndef CORELEND_AGENT_LEAVE_H
#define CORELEND_AGENT_LEAVE_H

#include "agent/client.h"

/* Saves what was learnt, gives the process its own settings back, and frees the client. */
void client_leave(struct client *client);

#endif
