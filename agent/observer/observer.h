/* SPDX-License-Identifier: MIT */
/*
 * Follows the busy processes of the whole machine. The BPF programs say which those are, so one
 * that sleeps costs nothing. Only the system agent has a running observer.
 */
#ifndef CORELEND_AGENT_OBSERVER_OBSERVER_H
#define CORELEND_AGENT_OBSERVER_OBSERVER_H

#include "agent/observer/busy_process.h"
#include "agent/observer/classifier.h"

struct agent;

/**
 * struct observer - zero it, and set what is wanted of the first four
 * @agent: only passed on
 * @on_update: is called when the processes have been updated; none is freed until the next update
 * @after_update: is called after that
 * @on_wanted: is called when the module has seen other work stay on a lent CPU
 * @maps: NULL unless it is running
 * @processes: the first @count in the order of busy_process_compare(), and then up to @followed
 *             those that have yet to be measured
 * @count: see @processes
 * @followed: the same
 * @by_pid: all of them, for tsearch()
 * @next_quotas: the place in @processes from which quotas are read next
 * @classifier: examines their code
 * @ring: the BPF programs' events
 * @ring_watch: on that
 * @timer: for the next update
 */
struct observer {
	struct agent *agent;
	void (*on_update)(struct agent *agent);
	void (*after_update)(struct agent *agent);
	void (*on_wanted)(struct agent *agent, unsigned int cpu);
	const struct kernel_maps *maps;
	struct busy_process **processes;
	size_t count, followed;
	void *by_pid;
	size_t next_quotas;
	struct classifier classifier;
	struct ring_buffer *ring;
	sd_event_source *ring_watch, *timer;
};

#define for_each_busy_process(process, observer)                                               \
	for (size_t process##_index = 0; process##_index < (observer)->count &&                \
					 ((process) = (observer)->processes[process##_index]); \
	     process##_index++)

/* Returns 0, also if this platform cannot observe, or a negative errno. */
int observer_start(struct observer *observer, const struct platform *platform, sd_event *event);
void observer_stop(struct observer *observer);

static inline bool observer_is_running(const struct observer *observer)
{
	return observer->maps;
}

/* Brings the next update forward, if it is further off than @delay_ns. */
void observer_hasten(struct observer *observer, uint64_t delay_ns);

/* NULL unless the process was busy at the last update. */
struct busy_process *observer_find(const struct observer *observer, pid_t pid);

/* Reads any process's totals as of its latest tick. False if it has none. */
bool observer_read(const struct observer *observer, pid_t pid,
		   struct corelend_sched_sample *sample);

#endif
