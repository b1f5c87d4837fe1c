// SPDX-License-Identifier: MIT
/*
 * A path ends before a block that it holds already, before a function's first block, and on a
 * return. So it is acyclic and lies in one function, and the paths in order give back every block.
 *
 * Source: Larus, "Whole Program Paths", PLDI 1999. Larus numbers paths in the compiler and cuts
 * them at back edges; cutting at run time needs only the compiler's own coverage flag.
 */
#include "tools/trace/events.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/corelend/explain/symbols.h"

static const char too_large[] = "it outgrew the memory or the length that a trace may have";
static const char overwritten[] = "the program overwrote the recorder's memory";

static char *name_of(const struct event_reader *reader, const struct place *entry)
{
	const char *file = reader->files[entry->file];
	struct symbol symbol;
	char *name;

	if (symbol_find(file, entry->address, &symbol) && *symbol.name)
		return strdup(symbol.name);
	return asprintf(&name, "%s+0x%" PRIx64, basename(file), entry->address) < 0 ? NULL : name;
}

static bool define_symbol(struct event_reader *reader)
{
	const struct place *entry = &reader->places[reader->entry];
	struct trace *trace = reader->builder.trace;
	uint32_t function;

	if (!builder_function(&reader->builder, entry->key, &function))
		return false;
	if (!trace->functions[function].name)
		trace->functions[function].name = name_of(reader, entry);
	if (!trace->functions[function].name) {
		trace->function_count--;
		return false;
	}
	return builder_define(&reader->builder, reader->key, function, reader->blocks,
			      reader->block_count);
}

static bool append(struct event_reader *reader, const struct trace_call *call)
{
	uint32_t symbol = reader->builder.trace->symbol_count;

	return (key_table_find(&reader->builder.symbols, reader->key, &symbol) ||
		define_symbol(reader)) &&
	       builder_append(&reader->builder, symbol, call);
}

static bool end_path(struct event_reader *reader)
{
	bool appended = !reader->block_count || append(reader, NULL);

	reader->block_count = 0;
	reader->key = 0;
	return appended;
}

static const char *reach(struct event_reader *reader, uint64_t number, bool returned)
{
	const struct trace *trace = reader->builder.trace;
	struct place *place;

	if (number >= reader->place_count)
		return overwritten;
	place = &reader->places[number];
	if (trace->kind == TRACE_PATHS) {
		if ((returned || place->entry == number || place->entry != reader->entry ||
		     place->path == trace->length + 1) &&
		    !end_path(reader))
			return too_large;
		place->path = trace->length + 1;
		reader->key = key_mix(reader->key, place->key);
		reader->blocks[reader->block_count++] = place->address -
							reader->places[place->entry].address;
	}
	reader->entry = place->entry;
	return NULL;
}

static const char *add_text(struct event_reader *reader, uint64_t text)
{
	if (reader->text_length >= PATH_MAX)
		return overwritten;
	for (; text; text >>= 8)
		reader->text[reader->text_length++] = (char)text;
	return NULL;
}

static const char *add_file(struct event_reader *reader, bool is_executable)
{
	char *name = strndup(reader->text, reader->text_length);

	if (!name || !array_extend(&reader->files, reader->file_count, 1, sizeof(name))) {
		free(name);
		return too_large;
	}
	reader->files[reader->file_count++] = name;
	reader->file_key = key_of_file(is_executable ? "" : name);
	reader->text_length = 0;
	return NULL;
}

static const char *add_place(struct event_reader *reader, uint64_t address, bool is_entry)
{
	uint32_t number = reader->place_count;

	if (!reader->file_count || (!is_entry && !number))
		return overwritten;
	if (number == TRACE_LONGEST ||
	    !array_extend(&reader->places, number, 1, sizeof(*reader->places)) ||
	    !array_extend(&reader->blocks, number, 1, sizeof(*reader->blocks)))
		return too_large;
	reader->places[reader->place_count++] = (struct place){
		.key = key_mix(reader->file_key, address),
		.address = address,
		.entry = is_entry ? number : reader->places[number - 1].entry,
		.file = reader->file_count - 1,
	};
	return NULL;
}

/* Until a call is seen to return, it has not; and what it touched is for the observer to add. */
static const char *read_call_event(struct event_reader *reader, enum event type, uint64_t payload)
{
	struct trace *trace = reader->builder.trace;

	if (trace->kind != TRACE_CALLS || !reader->place_count)
		return overwritten;
	if (type == EVENT_KEY) {
		reader->key = payload;
	} else if (type == EVENT_CALL) {
		if (!append(reader, &(struct trace_call){ .gap_ns = payload,
							  .footprint.obstacle = TRACE_NO_RETURN }))
			return too_large;
	} else if (type == EVENT_RETURN && trace->length) {
		trace->calls[trace->length - 1].duration_ns = payload;
		trace->calls[trace->length - 1].footprint.obstacle = TRACE_UNOBSERVED;
	} else if (type == EVENT_EXIT) {
		trace->tail_ns = payload;
	} else {
		return overwritten;
	}
	return NULL;
}

static const char *read_event(struct event_reader *reader, enum event type, uint64_t payload)
{
	switch (type) {
	case EVENT_REACH:
	case EVENT_RETURN_TO:
		return reach(reader, payload, type == EVENT_RETURN_TO);
	case EVENT_TEXT:
		return add_text(reader, payload);
	case EVENT_FILE:
		return add_file(reader, payload);
	case EVENT_DEFINE_ENTRY:
	case EVENT_DEFINE_BLOCK:
		return add_place(reader, payload, type == EVENT_DEFINE_ENTRY);
	default:
		return read_call_event(reader, type, payload);
	}
}

void events_read(struct event_reader *reader, uint64_t event)
{
	if (!reader->stopped)
		reader->stopped = read_event(reader, event >> PAYLOAD_BITS, event & PAYLOAD_MASK);
}

struct trace *events_finish(struct event_reader *reader)
{
	if (!reader->stopped && !end_path(reader))
		reader->stopped = too_large;
	for (uint32_t file = 0; file < reader->file_count; file++)
		free(reader->files[file]);
	free(reader->files);
	free(reader->places);
	free(reader->blocks);
	return builder_finish(&reader->builder);
}
