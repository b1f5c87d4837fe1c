// SPDX-License-Identifier: MIT
#include "agent/observer/observer.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "agent/log.h"
#include "agent/timer.h"
#include "common/clock.h"

/* Between updates. There are none while no process is busy. */
#define BUSY_PERIOD (100 * MILLISECOND)
#define LONGEST_PERIOD SECOND

/* Reading a process takes a microsecond or two, so a crowd of them takes under 1% of a core. */
#define PERIOD_PER_PROCESS (250 * MICROSECOND)

/* Each takes several files. */
#define QUOTAS_PER_UPDATE 8

#define TIMER_ACCURACY_US 1000

/* Of /proc/PID/ns/pid: PROC_PID_INIT_INO. */
#define INITIAL_PID_NAMESPACE 0xEFFFFFFC

static int compare_pids(const void *one, const void *other)
{
	return ((const struct busy_process *)one)->pid - ((const struct busy_process *)other)->pid;
}

static struct busy_process *find_followed(const struct observer *observer, pid_t pid)
{
	struct busy_process **found = tfind(&(struct busy_process){ .pid = pid }, &observer->by_pid,
					    compare_pids);

	return found ? *found : NULL;
}

struct busy_process *observer_find(const struct observer *observer, pid_t pid)
{
	struct busy_process *process = find_followed(observer, pid);

	return process && process->record.elapsed ? process : NULL;
}

bool observer_read(const struct observer *observer, pid_t pid, struct corelend_sched_sample *sample)
{
	return observer->maps && kernel_maps_process(observer->maps, pid, sample);
}

static bool refresh(const struct observer *observer, struct busy_process *process, uint64_t now_ns)
{
	struct corelend_sched_sample sample;

	return observer_read(observer, process->pid, &sample) &&
	       busy_process_update(process, &sample, now_ns);
}

void observer_hasten(struct observer *observer, uint64_t delay_ns)
{
	if (observer->timer)
		timer_hasten(observer->timer, delay_ns);
}

/* One that finds no room is announced again, by when those that have ended are gone. */
static void follow(struct observer *observer, pid_t pid)
{
	struct busy_process *process;

	if (observer->followed == kernel_maps_most_processes(observer->maps) ||
	    find_followed(observer, pid))
		return;
	process = malloc(sizeof(*process));
	if (!process)
		return;
	*process = (struct busy_process){ .pid = pid };
	if (!refresh(observer, process, monotonic_ns()) ||
	    !tsearch(process, &observer->by_pid, compare_pids)) {
		free(process);
		return;
	}
	if (!observer->followed)
		observer_hasten(observer, BUSY_PERIOD);
	observer->processes[observer->followed++] = process;
}

static int take_event(void *context, void *record, size_t size)
{
	struct observer *observer = context;
	const struct event *event = record;

	if (event->kind == EVENT_BUSY)
		follow(observer, event->number);
	else if (event->kind == EVENT_QUESTION)
		classifier_ask(&observer->classifier, record);
	else if (observer->on_wanted)
		observer->on_wanted(observer->agent, event->number);
	return 0;
}

static int on_events(sd_event_source *source, int ring, uint32_t events, void *context)
{
	const struct observer *observer = context;

	ring_buffer__consume(observer->ring);
	return 0;
}

static void refresh_all(struct observer *observer, uint64_t now_ns)
{
	struct busy_process **processes = observer->processes;
	size_t before = observer->followed;

	observer->count = observer->followed = 0;
	for (size_t index = 0; index < before; index++) {
		struct busy_process *process = processes[index];

		if (!refresh(observer, process, now_ns)) {
			tdelete(process, &observer->by_pid, compare_pids);
			free(process);
			continue;
		}
		processes[observer->followed++] = process;
		if (process->record.elapsed) {
			processes[observer->followed - 1] = processes[observer->count];
			processes[observer->count++] = process;
		}
	}
}

static void read_quotas(struct observer *observer, uint64_t now_ns)
{
	for (size_t tried = 0, read = 0; tried < observer->count && read < QUOTAS_PER_UPDATE;
	     tried++) {
		struct busy_process *process =
			observer->processes[observer->next_quotas++ % observer->count];
		struct quotas quotas;

		if (!busy_process_needs_quotas(process, now_ns))
			continue;
		quotas = cgroup_quotas(process->pid);
		busy_process_note_quotas(process, &quotas, now_ns);
		read++;
	}
}

static int update(sd_event_source *timer, uint64_t due_us, void *context)
{
	struct observer *observer = context;
	uint64_t now_ns = monotonic_ns(), period_ns;

	refresh_all(observer, now_ns);
	ring_buffer__consume(observer->ring);
	read_quotas(observer, now_ns);
	qsort(observer->processes, observer->count, sizeof(struct busy_process *),
	      busy_process_compare);
	if (observer->on_update)
		observer->on_update(observer->agent);
	if (observer->after_update)
		observer->after_update(observer->agent);
	period_ns = MAX(observer->followed * PERIOD_PER_PROCESS, BUSY_PERIOD);
	if (observer->followed)
		observer_hasten(observer, MIN(period_ns, LONGEST_PERIOD));
	return 0;
}

static const char *find_obstacle(void)
{
	struct timespec resolution;
	struct stat status;

	/* The numbers in the maps would name other processes. */
	if (!stat("/proc/self/ns/pid", &status) && status.st_ino != INITIAL_PID_NAMESPACE)
		return "the agent is not in the initial PID namespace";
	/* The scheduler tick is then no timer that the module can see. */
	if (!clock_getres(CLOCK_MONOTONIC, &resolution) && resolution.tv_nsec > MICROSECOND)
		return "the kernel's high-resolution timers are off";
	return NULL;
}

int observer_start(struct observer *observer, const struct platform *platform, sd_event *event)
{
	const char *obstacle = platform->maps ? find_obstacle() : NULL;
	int ring, error;

	if (!platform->maps)
		return 0;
	if (obstacle) {
		agent_log("%s, so only clients are observed", obstacle);
		return 0;
	}
	ring = kernel_maps_events(platform->maps);
	observer->maps = platform->maps;
	observer->classifier = (struct classifier){ .maps = platform->maps, .event = event };
	observer->processes = calloc(kernel_maps_most_processes(observer->maps),
				     sizeof(struct busy_process *));
	observer->ring = ring_buffer__new(ring, take_event, observer, NULL);
	if (!observer->processes || !observer->ring)
		return -errno;
	error = sd_event_add_io(event, &observer->ring_watch, ring, EPOLLIN, on_events, observer);
	if (error >= 0)
		error = sd_event_add_time(event, &observer->timer, CLOCK_MONOTONIC, 0,
					  TIMER_ACCURACY_US, update, observer);
	return MIN(error, 0);
}

void observer_stop(struct observer *observer)
{
	classifier_stop(&observer->classifier);
	sd_event_source_unref(observer->timer);
	sd_event_source_unref(observer->ring_watch);
	ring_buffer__free(observer->ring);
	tdestroy(observer->by_pid, free);
	free(observer->processes);
	*observer = (struct observer){ 0 };
}
