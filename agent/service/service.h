/* SPDX-License-Identifier: MIT */
/* What makes the agent a service: its file and reloads, the metrics, and systemd's watchdog. */
#ifndef CORELEND_AGENT_SERVICE_SERVICE_H
#define CORELEND_AGENT_SERVICE_SERVICE_H

#include "agent/service/ticker.h"

/**
 * struct service - zeroed but for the first five to start
 * @agent: whose configuration it keeps
 * @system: it is the system agent
 * @path: the file that the command line names, or NULL
 * @dry_run: the command line asks for one, whatever the file says
 * @all: and for every process to be named
 * @stale: the latest reload failed
 * @metrics_error: why the metrics were last not written, so that it is logged once; or 0
 * @metrics: writes them
 * @watchdog: tells systemd that the agent is alive
 * @watchdog_us: how long systemd waits for that, or 0 if it does not
 */
struct service {
	struct agent *agent;
	bool system;
	const char *path;
	bool dry_run, all;
	bool stale;
	int metrics_error;
	struct ticker metrics, watchdog;
	uint64_t watchdog_us;
};

/* Reads the file into the agent's configuration. A bad one is logged, and changes nothing. */
bool service_configure(struct service *service);

/* Says that the agent, which has started, is ready. SIGHUP must be blocked. Returns 0 or -errno. */
int service_start(struct service *service);

void service_stop(struct service *service);

#endif
