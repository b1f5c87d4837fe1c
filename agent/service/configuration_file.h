/* SPDX-License-Identifier: MIT */
/* The agent's INI file: see corelend-agent.conf(5). */
#ifndef CORELEND_AGENT_SERVICE_CONFIGURATION_FILE_H
#define CORELEND_AGENT_SERVICE_CONFIGURATION_FILE_H

#include <jansson.h>

#include "agent/configuration.h"

#define CONFIGURATION_SYSTEM_PATH "/etc/corelend/agent.conf"
#define CONFIGURATION_ERROR_SIZE 768

/* What holds where the file says nothing. Only the system agent writes metrics unasked. */
struct configuration configuration_defaults(bool system);

/*
 * Lays the file over @configuration. On failure that is left as it was, and @error is one line that
 * begins "PATH:LINE: ", or "PATH: " if no line is at fault.
 */
bool configuration_read(struct configuration *configuration, const char *path,
			char error[CONFIGURATION_ERROR_SIZE]);

/*
 * Returns an object of sections, each an object of the values as the file would spell them. A key
 * under [attach] has an array of those.
 */
json_t *configuration_file_to_json(const struct configuration *configuration);

#endif
