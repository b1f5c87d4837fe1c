/* SPDX-License-Identifier: MIT */
/* A thread's TSX events, through perf_event. Needs neither the module nor the runtime. */
#ifndef CORELEND_COMMAND_WATCH_TSX_H
#define CORELEND_COMMAND_WATCH_TSX_H

#include <corelend/counters.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define TSX_PMU "/sys/bus/event_source/devices/cpu"

/* From Ice Lake on, capacity aborts are two events: of reads, and of writes. */
#define TSX_MOST_EVENTS (CORELEND_HARDWARE_COUNT + 1)

/* In place of a count that was not measured. */
#define UNAVAILABLE (-1)

/**
 * struct tsx_events - what this machine can count
 * @type: of the PMU
 * @count: how many of @events there are
 * @events: each one's code, and the count to which it adds
 * @unavailable: for each count, why it cannot be had; or NULL
 * @exclusive: the events form a group that takes turns with the thread's other events. With
 *             TSX_FORCE_ABORT, Linux aborts every transaction while counter 3 is in use. It hands
 *             out counters from 0, so it would use that one for these and the module's together
 */
struct tsx_events {
	uint32_t type;
	size_t count;
	struct {
		enum corelend_hardware_event kind;
		uint64_t config;
	} events[TSX_MOST_EVENTS];
	const char *unavailable[CORELEND_HARDWARE_COUNT];
	bool exclusive;
};

/* As perf gives it. Both times pass only while the thread runs. */
struct tsx_reading {
	uint64_t value;
	uint64_t enabled_ns;
	uint64_t running_ns;
};

struct tsx_counters {
	int descriptors[TSX_MOST_EVENTS];
	struct tsx_reading latest[TSX_MOST_EVENTS];
	void *page; /* of the first event, or NULL: one with no mapping always polls as hung up */
};

/* Takes the codes from the kernel's own aliases below @pmu: elsewhere they mean other things. */
void tsx_find(struct tsx_events *events, const char *pmu);

/* Returns 0, or the negative errno of an event that could not be opened. Others still count. */
int tsx_open(struct tsx_counters *counters, const struct tsx_events *events, pid_t tid);
void tsx_close(struct tsx_counters *counters, const struct tsx_events *events);

/*
 * Linux takes a thread's events away when it executes a setuid program, or when another thread's
 * exec takes over its number. They then read as if it slept. Returns true if it opened new ones.
 */
bool tsx_reopen(struct tsx_counters *counters, const struct tsx_events *events, pid_t tid);

/* Gives each count since the last reading, or UNAVAILABLE. A thread that has ended can be read. */
void tsx_read(struct tsx_counters *counters, const struct tsx_events *events,
	      int64_t counts[CORELEND_HARDWARE_COUNT]);

/* What an event would have counted between two readings without multiplexing, or UNAVAILABLE. */
int64_t tsx_scale(const struct tsx_reading *before, const struct tsx_reading *after);

#endif
