/* SPDX-License-Identifier: MIT */
/* What was done for an OpenMP client, in words and as JSON. */
#ifndef CORELEND_AGENT_CONTROLLERS_POOLS_REPORT_H
#define CORELEND_AGENT_CONTROLLERS_POOLS_REPORT_H

#include "agent/controller.h"

bool pools_explain(const void *state, char *text, size_t size);
void pools_report(const void *state, const struct report_options *options, json_t *client);

#endif
