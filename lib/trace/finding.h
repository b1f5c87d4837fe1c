/* SPDX-License-Identifier: MIT */
/* How the recorder starts the observer, and what the observer tells it. */
#ifndef CORELEND_TRACE_FINDING_H
#define CORELEND_TRACE_FINDING_H

#include <stdint.h>

/* The observer's descriptors. Its one argument is the segment's number, in hexadecimal. */
enum observer_file {
	OBSERVER_FINDINGS, /* a pipe to the recorder */
	OBSERVER_MEMORY, /* the program's /proc/PID/mem */
	OBSERVER_MAPS,
	OBSERVER_TASKS,
	OBSERVER_FILES
};

/* How many earlier calls the masks of a finding cover. */
#define FINDING_WINDOW 64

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

/* What the call after @number others touched. struct trace_call describes the fields. */
struct finding {
	uint64_t call_conflicts;
	uint64_t gap_conflicts;
	uint32_t distant_conflict;
	uint32_t pages;
	uint32_t written_pages;
	uint32_t new_pages;
	uint32_t obstacle;
	uint32_t number;
};

#endif
