/* SPDX-License-Identifier: MIT */
/* The agent's state as JSON, in the forms that Documentation/commands.md gives. */
#ifndef CORELEND_AGENT_REPORT_REPORT_H
#define CORELEND_AGENT_REPORT_REPORT_H

#include <jansson.h>

#include "agent/client.h"

json_t *counts_to_json(const struct corelend_counts *counts);

/* Lets each controller add its keys to the client's @object. */
void report_controllers(const struct client *client, const struct report_options *options,
			json_t *object);

/* The milliseconds since the client joined. */
json_t *age_to_json(const struct client *client);

/* All that is known of a client, as in a report. */
json_t *client_to_json(const struct client *client);

/*
 * A client can make its own description 400 KB long, which takes 10 ms to write. So a reply gives
 * running clients in full only until it has this many bytes of them.
 */
#define REPLY_BUDGET (4 << 20)

/* Takes the length of @object's text off *@budget, down to 0. Returns @object. */
json_t *report_charge(size_t *budget, json_t *object);

json_t *identity_to_json(const struct agent *agent);

/* A user sees its own clients, and root all of them. */
bool client_is_visible(const struct client *client, uid_t viewer);

/* The replies to CORELEND_REQUEST_STATUS, _OVERVIEW and _CLIENT. */
json_t *status_to_json(const struct agent *agent, uid_t viewer);
json_t *overview_to_json(const struct agent *agent, uid_t viewer);
json_t *process_to_json(const struct agent *agent, uid_t viewer, pid_t pid);

#endif
