/* SPDX-License-Identifier: MIT */
/* What became of a client's loops, in words and as JSON. */
#ifndef CORELEND_AGENT_CONTROLLERS_LOOPS_REPORT_H
#define CORELEND_AGENT_CONTROLLERS_LOOPS_REPORT_H

#include "agent/controller.h"

bool loops_explain(const void *state, char *text, size_t size);
void loops_stats(const void *state, struct controller_stats *stats);
void loops_report(const void *state, const struct report_options *options, json_t *client);

#endif
