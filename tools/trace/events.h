/* SPDX-License-Identifier: MIT */
/* Turns the events of a recording into a trace. The program may have scribbled on them. */
#ifndef CORELEND_TOOLS_TRACE_EVENTS_H
#define CORELEND_TOOLS_TRACE_EVENTS_H

#include <limits.h>

#include "lib/trace/recording.h"
#include "tools/trace/builder.h"

/**
 * struct place - a basic block, or the function of a call
 * @key: the same in every run
 * @address: in its file
 * @entry: the place at which its function starts
 * @file: the number of its file
 * @path: the number of the last path that it was on
 */
struct place {
	uint64_t key;
	uint64_t address;
	uint32_t entry;
	uint32_t file;
	uint32_t path;
};

/**
 * struct event_reader - all zeroes at first, but for a started @builder
 * @builder: the trace so far
 * @stopped: why no further event is read, or NULL
 * @text: the name of the file that is being announced
 * @text_length: its length
 * @files: the names of those that were
 * @file_count: their number
 * @file_key: the key of the last
 * @places: the places that were defined
 * @place_count: their number
 * @entry: the place at which the function of the present path or call starts
 * @key: the key of that path so far, or of that call
 * @blocks: the path so far, with room for every place
 * @block_count: its length
 */
struct event_reader {
	struct trace_builder builder;
	const char *stopped;
	char text[PATH_MAX + sizeof(uint64_t)];
	size_t text_length;
	char **files;
	uint32_t file_count;
	uint64_t file_key;
	struct place *places;
	uint32_t place_count;
	uint32_t entry;
	uint64_t key;
	int32_t *blocks;
	uint32_t block_count;
};

void events_read(struct event_reader *reader, uint64_t event);

/* Releases the reader. Returns the trace, or NULL if memory is short. */
struct trace *events_finish(struct event_reader *reader);

#endif
