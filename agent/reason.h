/* SPDX-License-Identifier: MIT */
/* Joins the controllers' explanations into the one reason that a decision carries. */
#ifndef CORELEND_AGENT_REASON_H
#define CORELEND_AGENT_REASON_H

#include "agent/client.h"

void reason_write(const struct client *client, char reason[CORELEND_REASON_SIZE]);

/* Updates the reason of a client that is leaving, with what it did since its last decision. */
void reason_finalize(struct client *client);

#endif
