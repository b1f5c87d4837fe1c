/* SPDX-License-Identifier: MIT */
/* The agent's state as JSON, in the forms that Documentation/commands.md gives. */
#ifndef CORELEND_AGENT_REPORT_REPORT_H
#define CORELEND_AGENT_REPORT_REPORT_H

#include <jansson.h>

#include "agent/client.h"

/* A message as a string. It may hold a path, and that any bytes. */
json_t *describe_text(const char *text);

json_t *describe_cpus(const struct corelend_cpus *cpus);

/* Those of @knobs that a search varies and that apply to @client, as a string. */
json_t *describe_configuration(const struct client *client, const struct corelend_knobs *knobs);

json_t *describe_counts(const struct corelend_counts *counts);

/* Why none of a client's calls is speculated, as a clause, or NULL. */
const char *describe_obstacle(const struct client *client);

/* The milliseconds that speculation has saved a client, by its own account. */
json_t *describe_saving(const struct client *client);

/* Adds "functions" and "obstacle" to a client's "speculation", from what the client says of itself. */
void describe_functions(const struct client *client, json_t *speculation);

/* A client's "history", and its KPI's total at the last sample. */
json_t *describe_history(const struct client *client);
json_t *describe_work(const struct history *history);

/* The milliseconds since the client joined. */
json_t *describe_age(const struct client *client);

/* All that is known of a client, as in a report. */
json_t *describe_client(const struct client *client);

/*
 * A client can make its own description 400 KB long, which takes 10 ms to write. So a reply gives
 * running clients in full only until it has this many bytes of them.
 */
#define DESCRIPTION_ROOM (4 << 20)

/* Takes the length of @description's text off *@room, down to 0. Returns @description. */
json_t *describe_within(size_t *room, json_t *description);

json_t *describe_identity(const struct agent *agent);

/* A user sees its own clients, and root all of them. */
bool describe_is_visible(const struct client *client, uid_t viewer);

/* The replies to CORELEND_REQUEST_STATUS, _OVERVIEW and _CLIENT. */
json_t *describe_agent(const struct agent *agent, uid_t viewer);
json_t *describe_overview(const struct agent *agent, uid_t viewer);
json_t *describe_process(const struct agent *agent, uid_t viewer, pid_t pid);

#endif
