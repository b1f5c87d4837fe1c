// SPDX-License-Identifier: MIT
/*
 * Reads a trace's file, trusting none of it. Time and memory are linear in the file's size: each
 * count is held to the bytes that remain before anything is allocated for it.
 */
#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <zlib.h>

#include "tools/trace/format.h"
#include "tools/trace/key_table.h"

/* The numbers that make up a call, each of a byte or more. */
#define CALL_FIELDS 9

/* All of a trace's times together, so that no sum of them overflows: 146 years. */
#define LONGEST_RUN_NS (1ULL << 62)

/* The same for the numbers of passes, which must be exact as doubles: 104 days. */
#define LONGEST_PASSES_NS (1ULL << 53)

/* In bytes. A name is printed once for each symbol that has it. */
#define LONGEST_TEXT 4096

#define FIRST_READ_BYTES 65536

/* After the first @fault, every number reads as 0. */
struct reader {
	const uint8_t *next;
	const uint8_t *end;
	const char *fault;
};

static const char no_memory[] = "there is not enough memory to read it";

static uint64_t fail(struct reader *reader, const char *fault)
{
	reader->fault = reader->fault ?: fault;
	return 0;
}

static uint64_t take_number(struct reader *reader, uint64_t most)
{
	uint64_t number = 0;

	for (unsigned int shift = 0; !reader->fault; shift += 7) {
		uint8_t byte;

		if (reader->next == reader->end)
			return fail(reader, "its contents run past its end");
		byte = *reader->next++;
		number |= (uint64_t)(byte & 0x7f) << shift;
		if ((shift == 63 && byte > 1) || number > most)
			return fail(reader, "a number is out of range");
		if (!(byte & 0x80))
			return number;
	}
	return 0;
}

/* Allocates for @count elements, each of which takes up at least @file_bytes of what remains. */
static void *take_room(struct reader *reader, uint32_t count, size_t size, size_t file_bytes)
{
	void *array = NULL;

	if (count > (size_t)(reader->end - reader->next) / file_bytes)
		fail(reader, "it counts more than it holds");
	if (!reader->fault)
		array = calloc(count + 1UL, size);
	if (!array)
		fail(reader, no_memory);
	return array;
}

static uint32_t take_count(struct reader *reader)
{
	return take_number(reader, TRACE_RULE - 1);
}

static char *take_text(struct reader *reader)
{
	uint32_t length = take_number(reader, LONGEST_TEXT);
	char *text = take_room(reader, length, 1, 1);

	if (!text)
		return NULL;
	memcpy(text, reader->next, length);
	reader->next += length;
	if (strlen(text) != length)
		fail(reader, "a name holds a zero byte");
	return text;
}

static void take_functions(struct reader *reader, struct trace *trace)
{
	uint32_t count = take_count(reader);

	trace->functions = take_room(reader, count, sizeof(*trace->functions), 1);
	while (!reader->fault && trace->function_count < count)
		trace->functions[trace->function_count++].name = take_text(reader);
}

static void take_symbols(struct reader *reader, struct trace *trace)
{
	struct key_table keys = { 0 };
	uint32_t blocks = 0;

	trace->symbol_count = take_count(reader);
	trace->block_count = take_count(reader);
	trace->symbols = take_room(reader, trace->symbol_count, sizeof(*trace->symbols), 2);
	trace->blocks = take_room(reader, trace->block_count, sizeof(*trace->blocks), 1);
	for (uint32_t index = 0; !reader->fault && index < trace->symbol_count; index++) {
		struct trace_symbol *symbol = &trace->symbols[index];

		symbol->key = take_number(reader, UINT64_MAX);
		symbol->function = take_count(reader);
		symbol->size = 1;
		if (symbol->function >= trace->function_count)
			fail(reader, "a symbol names a function that does not exist");
		if (!key_table_set(&keys, symbol->key, index))
			fail(reader, no_memory);
		if (keys.count <= index)
			fail(reader, "two symbols have one key");
		if (trace->kind != TRACE_PATHS)
			continue;
		symbol->blocks = blocks;
		symbol->size = take_number(reader, trace->block_count - blocks);
		if (!symbol->size)
			fail(reader, "a path has no blocks");
		while (blocks < symbol->blocks + symbol->size)
			trace->blocks[blocks++] = (int32_t)take_number(reader, UINT32_MAX);
	}
	if (blocks != trace->block_count)
		fail(reader, "its paths do not add up to its blocks");
	key_table_release(&keys);
}

static void take_rules(struct reader *reader, struct trace *trace)
{
	uint32_t items = 0;

	trace->rule_count = take_count(reader);
	trace->item_count = take_count(reader);
	trace->rules = take_room(reader, trace->rule_count, sizeof(*trace->rules), 1);
	trace->items = take_room(reader, trace->item_count, sizeof(*trace->items), 1);
	for (uint32_t index = 0; !reader->fault && index < trace->rule_count; index++) {
		struct trace_rule *rule = &trace->rules[index];

		rule->first = items;
		rule->items = take_number(reader, trace->item_count - items);
		while (items < rule->first + rule->items) {
			uint32_t code = take_number(reader, 2 * TRACE_RULE - 1);

			trace->items[items++] = code / 2 | (code % 2 ? TRACE_RULE : 0);
		}
	}
	if (items != trace->item_count)
		fail(reader, "its rules do not add up to its items");
	if (!reader->fault)
		reader->fault = trace_measure(trace);
}

static uint64_t take_time(struct reader *reader, uint64_t *left_ns)
{
	uint64_t time_ns = take_number(reader, *left_ns);

	*left_ns -= time_ns;
	return time_ns;
}

static void take_calls(struct reader *reader, struct trace *trace)
{
	uint64_t left_ns = LONGEST_RUN_NS;

	trace->tail_ns = take_time(reader, &left_ns);
	trace->calls = take_room(reader, trace->length, sizeof(*trace->calls), CALL_FIELDS);
	for (uint32_t index = 0; !reader->fault && index < trace->length; index++) {
		struct trace_call *call = &trace->calls[index];

		call->duration_ns = take_time(reader, &left_ns);
		call->gap_ns = take_time(reader, &left_ns);
		call->footprint.call_conflicts = take_number(reader, UINT64_MAX);
		call->footprint.gap_conflicts = take_number(reader, UINT64_MAX);
		call->footprint.distant_conflict = take_number(reader, TRACE_LONGEST);
		call->footprint.pages = take_number(reader, UINT32_MAX);
		call->footprint.written_pages = take_number(reader, call->footprint.pages);
		call->footprint.new_pages = take_number(reader, call->footprint.pages);
		call->footprint.obstacle = take_number(reader, TRACE_OBSTACLES - 1);
	}
}

/* Its counts, like its times, are small enough that no sum of them overflows. */
#define TAKE_FIELD(member) at->pass.member = take_time(reader, &left_ns);

static void take_passes(struct reader *reader, struct trace *trace)
{
	uint64_t left_ns = LONGEST_PASSES_NS;

	trace->tail_ns = take_time(reader, &left_ns);
	trace->passes = take_room(reader, trace->length, sizeof(*trace->passes),
				  sizeof(*trace->passes) / sizeof(uint64_t));
	for (uint32_t index = 0; !reader->fault && index < trace->length; index++) {
		struct trace_pass *at = &trace->passes[index];

		at->gap_ns = take_time(reader, &left_ns);
		LOOP_PASS_FIELDS(TAKE_FIELD)
	}
}

static void take_trace(struct reader *reader, struct trace *trace, uint32_t version)
{
	trace->kind = take_count(reader);
	if (!trace->kind || trace->kind > TRACE_LOOPS || trace_version_of(trace->kind) != version)
		fail(reader,
		     version == 1 ? "it is of neither paths nor calls" : "it is not of loops");
	trace->program = take_text(reader);
	trace->length = take_number(reader, UINT32_MAX);
	take_functions(reader, trace);
	take_symbols(reader, trace);
	take_rules(reader, trace);
	if (trace->kind == TRACE_CALLS)
		take_calls(reader, trace);
	if (trace->kind == TRACE_LOOPS)
		take_passes(reader, trace);
	if (reader->next != reader->end)
		fail(reader, "bytes follow its contents");
}

/* Checks what the first @size bytes of a file can tell, and fills in @header in host order. */
static bool take_header(const void *bytes, size_t size, struct trace_header *header, char *error)
{
	if (!size) {
		snprintf(error, TRACE_ERROR_SIZE, "not a corelend trace: the file is empty");
		return false;
	}
	if (memcmp(bytes, TRACE_MAGIC, MIN(size, sizeof(header->magic)))) {
		snprintf(error, TRACE_ERROR_SIZE,
			 "not a corelend trace: make one with corelend trace record");
		return false;
	}
	if (size < sizeof(*header)) {
		snprintf(error, TRACE_ERROR_SIZE, "the trace is truncated within its header");
		return false;
	}
	memcpy(header, bytes, sizeof(*header));
	header->version = le32toh(header->version);
	header->checksum = le32toh(header->checksum);
	header->body_size = le64toh(header->body_size);
	if (header->version && header->version <= TRACE_VERSION)
		return true;
	snprintf(error, TRACE_ERROR_SIZE,
		 "the trace has format version %" PRIu32
		 ", and this corelend reads versions 1 to %d: %s",
		 header->version, TRACE_VERSION,
		 header->version > TRACE_VERSION ? "use a newer corelend" : "it is corrupt");
	return false;
}

struct trace *trace_decode(const void *bytes, size_t size, char error[TRACE_ERROR_SIZE])
{
	struct trace_header header;
	struct reader reader;
	struct trace *trace;

	if (!take_header(bytes, size, &header, error))
		return NULL;
	size -= sizeof(header);
	if (size < header.body_size) {
		snprintf(error, TRACE_ERROR_SIZE,
			 "the trace is truncated: its last %" PRIu64 " bytes are missing",
			 header.body_size - size);
		return NULL;
	}
	reader = (struct reader){ .next = (const uint8_t *)bytes + sizeof(header) };
	reader.end = reader.next + size;
	if (size > header.body_size)
		fail(&reader, "bytes follow its end");
	else if (crc32_z(0, reader.next, size) != header.checksum)
		fail(&reader, "its checksum does not match");
	trace = calloc(1, sizeof(*trace));
	if (trace)
		take_trace(&reader, trace, header.version);
	else
		fail(&reader, no_memory);
	if (!reader.fault)
		return trace;
	snprintf(error, TRACE_ERROR_SIZE, "%s%s",
		 reader.fault == no_memory ? "" : "the trace is corrupt: ", reader.fault);
	trace_free(trace);
	return NULL;
}

/* Stops as soon as the header is wrong or its size is passed, since a device may never end. */
static void *read_file(FILE *file, size_t *size, char *error)
{
	struct trace_header header;
	char *bytes = NULL;

	*size = 0;
	for (size_t capacity = FIRST_READ_BYTES;; capacity *= 2) {
		char *grown = realloc(bytes, capacity);

		if (grown) {
			bytes = grown;
			*size += fread(bytes + *size, 1, capacity - *size, file);
		}
		if (!grown || ferror(file)) {
			snprintf(error, TRACE_ERROR_SIZE, "%s", strerror(errno));
			free(bytes);
			return NULL;
		}
		if (*size < capacity || !take_header(bytes, *size, &header, error) ||
		    *size - sizeof(header) > header.body_size)
			return bytes;
	}
}

struct trace *trace_load(const char *path, char error[TRACE_ERROR_SIZE])
{
	FILE *file = fopen(path, "rbe");
	struct trace *trace;
	void *bytes;
	size_t size;

	if (!file) {
		snprintf(error, TRACE_ERROR_SIZE, "%s", strerror(errno));
		return NULL;
	}
	bytes = read_file(file, &size, error);
	fclose(file);
	trace = bytes ? trace_decode(bytes, size, error) : NULL;
	free(bytes);
	return trace;
}
