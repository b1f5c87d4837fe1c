/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_AGENT_REPORT_BUSY_H
#define CORELEND_AGENT_REPORT_BUSY_H

#include <jansson.h>

#include "agent/agent.h"

/* The busy processes that @viewer may see, or only @pid unless that is 0. NULL if none can be. */
json_t *busy_to_json(const struct agent *agent, uid_t viewer, pid_t pid);

#endif
