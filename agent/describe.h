/* SPDX-License-Identifier: MIT */
/* The agent's state as JSON, in the forms that Documentation/commands.md gives. */
#ifndef CORELEND_AGENT_DESCRIBE_H
#define CORELEND_AGENT_DESCRIBE_H

#include <jansson.h>

#include "agent/client.h"

/* A message as a string. It may hold a path, and that any bytes. */
json_t *describe_text(const char *text);

json_t *describe_counts(const struct corelend_counts *counts);
json_t *describe_client(const struct client *client);

/* Shows @viewer its own clients, and root all of them. */
json_t *describe_agent(const struct agent *agent, uid_t viewer);

#endif
