/* SPDX-License-Identifier: MIT */
/* The loop: sample everything, learn, share out the cores, apply. It sleeps without clients. */
#ifndef CORELEND_AGENT_AGENT_H
#define CORELEND_AGENT_AGENT_H

#include <sys/queue.h>
#include <systemd/sd-event.h>

#include "agent/arbiter.h"
#include "agent/configuration.h"
#include "agent/log.h"
#include "agent/memory.h"
#include "agent/placement/guardian.h"
#include "agent/platform/platform.h"

/**
 * struct agent - everything that clients share
 * @platform: open before agent_start()
 * @configuration: the administrator's settings
 * @tally: since the agent started, for the metrics
 * @event: the event loop
 * @timer: for the next round
 * @clients: oldest first
 * @runs: the open runs
 * @arbiter: lends the cores
 * @guardian: answers for narrowed masks
 * @memory: what has been learnt; set up before agent_start()
 * @topology: see agent_topology()
 * @topology_read: whether it has been
 * @topology_cpus: the CPUs that were online when @topology was read
 * @used_ns: the agent's own CPU time, as of the latest sample
 * @cpus: the latest sample
 * @tasks: scratch, for one client's sample
 */
struct agent {
	struct platform platform;
	struct configuration configuration;
	struct tally {
		uint64_t joined, refused;
		struct corelend_counts departed;
	} tally;
	sd_event *event;
	sd_event_source *timer;
	TAILQ_HEAD(, client) clients;
	LIST_HEAD(, run) runs;
	struct arbiter arbiter;
	struct guardian guardian;
	struct memory memory;
	struct topology topology;
	bool topology_read;
	struct corelend_cpus topology_cpus;
	uint64_t used_ns;
	struct corelend_cpu_sample cpus[CORELEND_MAX_CPUS];
	struct corelend_task_sample tasks[CORELEND_SLOTS];
};

/* Returns 0 or a negative errno. */
int agent_start(struct agent *agent);

/* Gives every client its own settings back, and closes the platform. */
void agent_stop(struct agent *agent);

/* Runs a round now. Clients that have ended are gone after it. */
void agent_round(struct agent *agent);

/* Brings the next round forward, if it is further off than @delay_ns. */
void agent_hasten(struct agent *agent, uint64_t delay_ns);

/* Read when first needed, since that takes milliseconds, and again after CPU hotplug. */
const struct topology *agent_topology(struct agent *agent);

#endif
