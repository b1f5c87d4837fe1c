// SPDX-License-Identifier: MIT
#include "tools/corelend/watch/tsx.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/process.h"

/* Where the unit mask lies in an Intel CPU's event select register. */
#define UMASK_SHIFT 8

static uint64_t term(const char *alias, const char *name)
{
	const char *found = strstr(alias, name);

	return found ? strtoull(found + strlen(name), NULL, 0) : 0;
}

static bool add_event(struct tsx_events *events, const char *pmu, const char *name,
		      enum corelend_hardware_event kind)
{
	char alias[128];

	if (!read_text(alias, sizeof(alias), "%s/events/%s", pmu, name))
		return false;
	events->events[events->count].kind = kind;
	events->events[events->count++].config = term(alias, "event=") | term(alias, "umask=")
										 << UMASK_SHIFT;
	events->unavailable[kind] = NULL;
	return true;
}

void tsx_find(struct tsx_events *events, const char *pmu)
{
	char text[16];

	*events = (struct tsx_events){ 0 };
	for (size_t kind = 0; kind < CORELEND_HARDWARE_COUNT; kind++)
		events->unavailable[kind] = "this CPU has no such counter, or TSX is off";
	if (!read_text(text, sizeof(text), "%s/type", pmu))
		return;
	events->type = strtoul(text, NULL, 10);
	add_event(events, pmu, "tx-start", CORELEND_HARDWARE_STARTS);
	add_event(events, pmu, "tx-commit", CORELEND_HARDWARE_COMMITS);
	add_event(events, pmu, "tx-conflict", CORELEND_HARDWARE_CONFLICTS);
	if (read_text(text, sizeof(text), "%s/allow_tsx_force_abort", pmu) && *text == '1') {
		events->exclusive = true;
		events->unavailable[CORELEND_HARDWARE_CAPACITY] =
			"on this CPU a fourth counter would abort every transaction";
	} else if (!add_event(events, pmu, "tx-capacity", CORELEND_HARDWARE_CAPACITY)) {
		add_event(events, pmu, "tx-capacity-read", CORELEND_HARDWARE_CAPACITY);
		add_event(events, pmu, "tx-capacity-write", CORELEND_HARDWARE_CAPACITY);
	}
}

int tsx_open(struct tsx_counters *counters, const struct tsx_events *events, pid_t tid)
{
	int error = 0, leader = -1;

	*counters = (struct tsx_counters){ 0 };
	for (size_t index = 0; index < events->count; index++) {
		struct perf_event_attr attributes = {
			.type = events->type,
			.size = sizeof(attributes),
			.config = events->events[index].config,
			.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED |
				       PERF_FORMAT_TOTAL_TIME_RUNNING,
			.exclusive = events->exclusive && leader < 0,
			.exclude_kernel = 1,
			.exclude_hv = 1,
		};

		counters->descriptors[index] = syscall(SYS_perf_event_open, &attributes, tid, -1,
						       leader, PERF_FLAG_FD_CLOEXEC);
		if (counters->descriptors[index] < 0)
			error = -errno;
		else if (attributes.exclusive)
			leader = counters->descriptors[index];
	}
	if (events->count) {
		void *page = mmap(NULL, getpagesize(), PROT_READ, MAP_SHARED,
				  counters->descriptors[0], 0);

		counters->page = page == MAP_FAILED ? NULL : page;
	}
	return error;
}

void tsx_close(struct tsx_counters *counters, const struct tsx_events *events)
{
	if (counters->page)
		munmap(counters->page, getpagesize());
	for (size_t index = 0; index < events->count; index++)
		if (counters->descriptors[index] >= 0)
			close(counters->descriptors[index]);
}

bool tsx_reopen(struct tsx_counters *counters, const struct tsx_events *events, pid_t tid)
{
	struct tsx_counters fresh;

	if (!counters->page || poll(&(struct pollfd){ .fd = counters->descriptors[0] }, 1, 0) <= 0)
		return false;
	/* An exiting thread has lost its events too, but they have counted all that it did. */
	if (tsx_open(&fresh, events, tid) == -ESRCH) {
		tsx_close(&fresh, events);
		return false;
	}
	tsx_close(counters, events);
	*counters = fresh;
	return true;
}

int64_t tsx_scale(const struct tsx_reading *before, const struct tsx_reading *after)
{
	uint64_t enabled_ns = after->enabled_ns - before->enabled_ns;
	uint64_t running_ns = after->running_ns - before->running_ns;
	unsigned __int128 count = after->value - before->value;

	if (!running_ns)
		return enabled_ns ? UNAVAILABLE : 0;
	return count * enabled_ns / running_ns;
}

void tsx_read(struct tsx_counters *counters, const struct tsx_events *events,
	      int64_t counts[CORELEND_HARDWARE_COUNT])
{
	for (size_t kind = 0; kind < CORELEND_HARDWARE_COUNT; kind++)
		counts[kind] = events->unavailable[kind] ? UNAVAILABLE : 0;
	for (size_t index = 0; index < events->count; index++) {
		int64_t *sum = &counts[events->events[index].kind], count = UNAVAILABLE;
		struct tsx_reading reading;

		if (read(counters->descriptors[index], &reading, sizeof(reading)) ==
		    sizeof(reading)) {
			count = tsx_scale(&counters->latest[index], &reading);
			counters->latest[index] = reading;
		}
		*sum = *sum == UNAVAILABLE || count == UNAVAILABLE ? UNAVAILABLE : *sum + count;
	}
}
