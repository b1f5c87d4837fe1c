/* SPDX-License-Identifier: MIT */
/* The "tuning" object of a client's JSON. */
#ifndef CORELEND_AGENT_CONTROLLERS_SEARCH_REPORT_H
#define CORELEND_AGENT_CONTROLLERS_SEARCH_REPORT_H

#include "agent/controller.h"

void search_report(const void *state, const struct report_options *options, json_t *client);

#endif
