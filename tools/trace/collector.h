/* SPDX-License-Identifier: MIT */
/* The recorder's end of a recording: a thread that builds the trace while the program runs. */
#ifndef CORELEND_TOOLS_TRACE_COLLECTOR_H
#define CORELEND_TOOLS_TRACE_COLLECTOR_H

#include <semaphore.h>

#include "lib/trace/observer_protocol.h"
#include "tools/trace/events.h"

/**
 * struct collector - the caller fills in the first three fields, and zeroes the rest
 * @program: the command, for the trace
 * @observer_path: the observer's executable
 * @wanted: the subjects that may be recorded
 * @segment: the number of the shared memory
 * @recording: that memory
 * @thread: the thread, which owns what follows until collector_finish()
 * @ready: posted when it listens
 * @finished: tells it that the program has ended
 * @consumed: how many events it has read
 * @reader: what it made of them
 * @observer: its process, or 0
 * @findings_file: the pipe from the observer, or -1
 * @findings: what came through it
 * @finding_count: their number
 * @observer_error: why the observer could not start, as an errno
 * @outlived: the recorded process was still running when the recording ended
 */
struct collector {
	const char *program;
	const char *observer_path;
	uint32_t wanted;
	int segment;
	struct recording *recording;
	pthread_t thread;
	sem_t ready;
	bool finished;
	uint64_t consumed;
	struct event_reader reader;
	pid_t observer;
	int findings_file;
	struct observation *findings;
	size_t finding_count;
	int observer_error;
	bool outlived;
};

/* Starts listening, and names the recording in the environment. Returns 0 or an errno. */
int collector_start(struct collector *collector);

/* Returns the trace; or NULL, if nothing was recorded or @collector->reader.stopped says why. */
struct trace *collector_finish(struct collector *collector);

#endif
