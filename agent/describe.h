/* SPDX-License-Identifier: MIT */
/* The agent's state as JSON, in the forms that Documentation/commands.md gives. */
#ifndef CORELEND_AGENT_DESCRIBE_H
#define CORELEND_AGENT_DESCRIBE_H

#include <jansson.h>

#include "agent/client.h"

/* A message as a string. It may hold a path, and that any bytes. */
json_t *describe_text(const char *text);

json_t *describe_counts(const struct corelend_counts *counts);

/* Why none of a client's calls is speculated, as a clause, or NULL. */
const char *describe_obstacle(const struct corelend_functions *untrusted);

/* The milliseconds that speculation has saved a client, by its own account. */
json_t *describe_saving(const struct corelend_functions *untrusted);

/* Adds "functions" and "obstacle" to a client's "speculation", from what the client says of itself. */
void describe_functions(const struct corelend_functions *untrusted, json_t *speculation);

json_t *describe_client(const struct client *client);

/* Shows @viewer its own clients, and root all of them. */
json_t *describe_agent(const struct agent *agent, uid_t viewer);

#endif
