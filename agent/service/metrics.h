/* SPDX-License-Identifier: MIT */
/* The agent's figures, as a file for the textfile collector of Prometheus's node exporter. */
#ifndef CORELEND_AGENT_SERVICE_METRICS_H
#define CORELEND_AGENT_SERVICE_METRICS_H

#include "agent/agent.h"

/*
 * Replaces the file that the agent's configuration names, in one step. @reloaded says whether the
 * latest reading of the configuration succeeded. Returns 0 or a negative errno.
 */
int metrics_write(const struct agent *agent, bool reloaded);

#endif
