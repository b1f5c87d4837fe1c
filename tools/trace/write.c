// SPDX-License-Identifier: MIT
/* Writes a trace's file, in the order in which read.c reads it. */
#include <endian.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "tools/trace/format.h"

static void put_number(FILE *stream, uint64_t number)
{
	for (; number >= 0x80; number >>= 7)
		putc_unlocked((uint8_t)number | 0x80, stream);
	putc_unlocked((uint8_t)number, stream);
}

static void put_text(FILE *stream, const char *text)
{
	put_number(stream, strlen(text));
	fputs(text, stream);
}

static void put_symbols(FILE *stream, const struct trace *trace)
{
	put_number(stream, trace->symbol_count);
	put_number(stream, trace->block_count);
	for (uint32_t index = 0; index < trace->symbol_count; index++) {
		const struct trace_symbol *symbol = &trace->symbols[index];

		put_number(stream, symbol->key);
		put_number(stream, symbol->function);
		if (trace->kind != TRACE_PATHS)
			continue;
		put_number(stream, symbol->size);
		for (uint32_t block = 0; block < symbol->size; block++)
			put_number(stream, (uint32_t)trace->blocks[symbol->blocks + block]);
	}
}

static void put_rules(FILE *stream, const struct trace *trace)
{
	put_number(stream, trace->rule_count);
	put_number(stream, trace->item_count);
	for (uint32_t index = 0; index < trace->rule_count; index++) {
		const struct trace_rule *rule = &trace->rules[index];

		put_number(stream, rule->items);
		for (uint32_t at = rule->first; at < rule->first + rule->items; at++)
			put_number(stream, 2ULL * (trace->items[at] & ~TRACE_RULE) +
						   !!(trace->items[at] & TRACE_RULE));
	}
}

static void put_calls(FILE *stream, const struct trace *trace)
{
	put_number(stream, trace->tail_ns);
	for (uint32_t index = 0; index < trace->length; index++) {
		const struct trace_call *call = &trace->calls[index];

		put_number(stream, call->duration_ns);
		put_number(stream, call->gap_ns);
		put_number(stream, call->footprint.call_conflicts);
		put_number(stream, call->footprint.gap_conflicts);
		put_number(stream, call->footprint.distant_conflict);
		put_number(stream, call->footprint.pages);
		put_number(stream, call->footprint.written_pages);
		put_number(stream, call->footprint.new_pages);
		put_number(stream, call->footprint.obstacle);
	}
}

#define PUT_FIELD(member) put_number(stream, at->pass.member);

static void put_passes(FILE *stream, const struct trace *trace)
{
	put_number(stream, trace->tail_ns);
	for (const struct trace_pass *at = trace->passes; at < trace->passes + trace->length;
	     at++) {
		put_number(stream, at->gap_ns);
		LOOP_PASS_FIELDS(PUT_FIELD)
	}
}

void trace_seal(void *file, size_t size)
{
	size_t body_size = size - sizeof(struct trace_header);
	const Bytef *body = (const Bytef *)file + sizeof(struct trace_header);
	const struct trace_header header = {
		.magic = TRACE_MAGIC,
		.version = htole32(trace_version_of(body_size ? *body : 0)),
		.checksum = htole32(crc32_z(0, body, body_size)),
		.body_size = htole64(body_size),
	};

	memcpy(file, &header, sizeof(header));
}

void *trace_encode(const struct trace *trace, size_t *size)
{
	const struct trace_header blank = { 0 };
	char *file = NULL;
	FILE *stream = open_memstream(&file, size);
	bool failed;

	if (!stream)
		return NULL;
	fwrite(&blank, sizeof(blank), 1, stream);
	put_number(stream, trace->kind);
	put_text(stream, trace->program);
	put_number(stream, trace->length);
	put_number(stream, trace->function_count);
	for (uint32_t index = 0; index < trace->function_count; index++)
		put_text(stream, trace->functions[index].name);
	put_symbols(stream, trace);
	put_rules(stream, trace);
	if (trace->kind == TRACE_CALLS)
		put_calls(stream, trace);
	if (trace->kind == TRACE_LOOPS)
		put_passes(stream, trace);
	failed = ferror(stream);
	if (fclose(stream) || failed || !file) {
		free(file);
		return NULL;
	}
	trace_seal(file, *size);
	return file;
}
