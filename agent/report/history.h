/* SPDX-License-Identifier: MIT */
/* A client's history as JSON: its decisions, and its rates over time. */
#ifndef CORELEND_AGENT_REPORT_HISTORY_H
#define CORELEND_AGENT_REPORT_HISTORY_H

#include <jansson.h>

#include "agent/history.h"

/* @knobs has a bit for each knob that its configurations are to name. */
json_t *history_to_json(const struct history *history, unsigned int knobs);

/* The total of its KPI at the last sample. */
json_t *work_to_json(const struct history *history);

#endif
