/* SPDX-License-Identifier: MIT */
/* How the recorder starts the observer, and what the observer tells it. */
#ifndef CORELEND_TRACE_OBSERVER_PROTOCOL_H
#define CORELEND_TRACE_OBSERVER_PROTOCOL_H

#include <stdint.h>

/* The observer's descriptors. Its one argument is the segment's number, in hexadecimal. */
enum observer_file {
	OBSERVER_RESULTS, /* a pipe to the recorder */
	OBSERVER_MEMORY, /* the program's /proc/PID/mem */
	OBSERVER_MAPS,
	OBSERVER_TASKS,
	OBSERVER_FILES
};

/* How many earlier calls the masks of a footprint cover. */
#define TRACE_WINDOW 64

/* Why a call can never be run ahead. Trace files hold these numbers. */
enum trace_obstacle {
	TRACE_NO_OBSTACLE,
	TRACE_SYSTEM_CALL,
	TRACE_CLOCK,
	TRACE_SHARED_MEMORY,
	TRACE_THREADS,
	TRACE_NO_RETURN, /* it crashed, or was left by a jump or an exception */
	TRACE_TOO_LARGE,
	TRACE_UNOBSERVED, /* the recorder could not find out what it touched */
	TRACE_OBSTACLES
};

/**
 * struct footprint - what a call touched
 * @call_conflicts: bit n is set if it read what the call n + 1 places earlier was last to change
 * @gap_conflicts: bit n is set if it read what the code just before the call n places earlier was
 *                 last to change; so bit 0 is its own gap. Both masks leave out what the runtime
 *                 predicts: the argument, and words that move by a constant stride
 * @distant_conflict: the lowest bit that either mask would have beyond TRACE_WINDOW, or 0
 * @pages: how many pages it touched, but for code, frozen copies and its own stack and heap
 * @written_pages: how many of them it changed
 * @new_pages: how many of them none of the last TRACE_WINDOW calls had touched
 * @obstacle: an enum trace_obstacle
 */
struct footprint {
	uint64_t call_conflicts;
	uint64_t gap_conflicts;
	uint32_t distant_conflict;
	uint32_t pages;
	uint32_t written_pages;
	uint32_t new_pages;
	uint32_t obstacle;
};

/* Of the call after @number others. */
struct observation {
	struct footprint footprint;
	uint64_t number;
};

#endif
