/* SPDX-License-Identifier: MIT */
/* What speculation did for a client, in words and as JSON. */
#ifndef CORELEND_AGENT_CONTROLLERS_SPECULATION_REPORT_H
#define CORELEND_AGENT_CONTROLLERS_SPECULATION_REPORT_H

#include "agent/controller.h"

bool speculation_explain(const void *state, char *text, size_t size);
void speculation_report(const void *state, const struct report_options *options, json_t *client);

#endif
