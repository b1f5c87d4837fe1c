/* SPDX-License-Identifier: MIT */
/* How many threads of one process can run at once without waiting for a CPU. Pure. */
#ifndef CORELEND_AGENT_CONTROLLERS_POOLS_AVAILABLE_CPUS_H
#define CORELEND_AGENT_CONTROLLERS_POOLS_AVAILABLE_CPUS_H

#include <stdbool.h>
#include <stdint.h>

/* For this long a new process is also judged by the run queues, which need no time to read. */
#define RUN_QUEUE_TIME_NS 100000000

/**
 * struct available_cpus_sample - what was seen since the last one
 * @ceiling: the CPUs that the process's mask allows
 * @sharers: the busy clients with pools on those CPUs, counting this one even if it is idle
 * @vacant: the machine's CPUs less the tasks of others that are runnable at this instant
 * @age_ns: of the process
 * @elapsed_ns: the time that the next two cover, which may be 0
 * @own_ns: the process's CPU time
 * @idle_ns: the idle time of its CPUs
 */
struct available_cpus_sample {
	unsigned int ceiling, sharers, vacant;
	uint64_t age_ns, elapsed_ns, own_ns, idle_ns;
};

/* Evidence that the estimate is wrong, and what was usable while that built up. */
struct available_cpus_evidence {
	double level_ns, usable_ns, elapsed_ns;
};

/* Zeroed to start. */
struct available_cpus {
	unsigned int estimate, ceiling, sharers, most_vacant;
	struct available_cpus_evidence less, more;
};

/* Returns the number of CPUs, from 1 to the ceiling. */
unsigned int available_cpus_update(struct available_cpus *available,
				   const struct available_cpus_sample *sample);

/* Whether the number may be about to fall. */
bool available_cpus_may_fall(const struct available_cpus *available);

#endif
