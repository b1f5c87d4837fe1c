// SPDX-License-Identifier: MIT
/* corelend trace expand. It prints as it goes, so a long trace needs no extra memory. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/escape.h"
#include "tools/corelend/trace/trace.h"
#include "tools/eval/support.h"

struct expansion {
	const struct trace *trace;
	char **lines; /* for each symbol that has been printed */
	uint32_t position;
};

const char *trace_kind_name(enum trace_kind kind)
{
	return kind == TRACE_PATHS ? "paths" : kind == TRACE_CALLS ? "calls" : "loops";
}

const char *trace_obstacle_name(enum trace_obstacle obstacle)
{
	static const char *const names[TRACE_OBSTACLES] = {
		[TRACE_NO_OBSTACLE] = "none",	 [TRACE_SYSTEM_CALL] = "system_call",
		[TRACE_CLOCK] = "clock",	 [TRACE_SHARED_MEMORY] = "shared_memory",
		[TRACE_THREADS] = "threads",	 [TRACE_NO_RETURN] = "no_return",
		[TRACE_TOO_LARGE] = "too_large", [TRACE_UNOBSERVED] = "unobserved",
	};

	return names[obstacle];
}

static void make_printable(char **name)
{
	char *text = allocate(ESCAPED_SIZE(strlen(*name)), 1);

	escape_text(*name, text);
	free(*name);
	*name = text;
}

void make_names_printable(struct trace *trace)
{
	make_printable(&trace->program);
	for (uint32_t index = 0; index < trace->function_count; index++)
		make_printable(&trace->functions[index].name);
}

json_t *symbol_to_json(const struct trace *trace, uint32_t number)
{
	const struct trace_symbol *symbol = &trace->symbols[number];
	json_t *blocks = trace->kind == TRACE_PATHS ? json_array() : NULL;

	for (uint32_t block = 0; blocks && block < symbol->size; block++)
		json_array_append_new(blocks, json_integer(trace->blocks[symbol->blocks + block]));
	return json_pack("{s:I, s:s, s:o*}", "symbol", (json_int_t)number, "function",
			 trace->functions[symbol->function].name, "blocks", blocks);
}

static char *line_of(const struct trace *trace, uint32_t number)
{
	const struct trace_symbol *symbol = &trace->symbols[number];
	char *line;
	size_t size;
	FILE *stream = open_memstream(&line, &size);

	require_memory(stream);
	fprintf(stream, "%" PRIu32 "\t%s", number, trace->functions[symbol->function].name);
	for (uint32_t block = 0; trace->kind == TRACE_PATHS && block < symbol->size; block++)
		fprintf(stream, "%c%+" PRId32, block ? ' ' : '\t',
			trace->blocks[symbol->blocks + block]);
	require_memory(!fclose(stream));
	return line;
}

/* Prints the number of each bit of @mask, counting from @first. */
static void print_distances(uint64_t mask, int first, const char *if_none)
{
	if (!mask)
		fputs(if_none, stdout);
	for (; mask; mask &= mask - 1)
		printf("%d%s", first + __builtin_ctzll(mask), mask & (mask - 1) ? "," : "");
}

#define PRINT_COLUMN(member) printf("\t%" PRIu64, at->pass.member);

static bool print_line(void *context, uint32_t symbol)
{
	struct expansion *expansion = context;
	const struct trace *trace = expansion->trace;

	if (!expansion->lines[symbol])
		expansion->lines[symbol] = line_of(trace, symbol);
	fputs_unlocked(expansion->lines[symbol], stdout);
	if (trace->calls) {
		const struct trace_call *call = &trace->calls[expansion->position++];

		printf("\t%" PRIu64 "\t%" PRIu64 "\t", call->gap_ns, call->duration_ns);
		print_distances(call->footprint.call_conflicts, 1, "-");
		putchar('\t');
		print_distances(call->footprint.gap_conflicts, 0, "-");
		printf("\t%" PRIu32 "\t%" PRIu32 "\t%" PRIu32 "\t%" PRIu32 "\t%s",
		       call->footprint.distant_conflict, call->footprint.pages,
		       call->footprint.written_pages, call->footprint.new_pages,
		       trace_obstacle_name(call->footprint.obstacle));
	}
	if (trace->passes) {
		const struct trace_pass *at = &trace->passes[expansion->position++];

		printf("\t%" PRIu64, at->gap_ns);
		LOOP_PASS_FIELDS(PRINT_COLUMN)
	}
	return putchar_unlocked('\n') != EOF && !ferror_unlocked(stdout);
}

static bool print_number(void *context, uint32_t symbol)
{
	struct expansion *expansion = context;

	return printf("%s%" PRIu32, expansion->position++ ? "," : "", symbol) > 0;
}

static void print_calls_json(const struct trace *trace)
{
	printf(",\n\"tail_ns\": %" PRIu64 ",\n\"calls\": [", trace->tail_ns);
	for (uint32_t index = 0; index < trace->length; index++) {
		const struct trace_call *call = &trace->calls[index];

		printf("%s\n{\"gap_ns\":%" PRIu64 ",\"duration_ns\":%" PRIu64
		       ",\"call_conflicts\":[",
		       index ? "," : "", call->gap_ns, call->duration_ns);
		print_distances(call->footprint.call_conflicts, 1, "");
		fputs("],\"gap_conflicts\":[", stdout);
		print_distances(call->footprint.gap_conflicts, 0, "");
		printf("],\"distant_conflict\":%" PRIu32 ",\"pages\":%" PRIu32
		       ",\"written_pages\":%" PRIu32 ",\"new_pages\":%" PRIu32
		       ",\"obstacle\":\"%s\"}",
		       call->footprint.distant_conflict, call->footprint.pages,
		       call->footprint.written_pages, call->footprint.new_pages,
		       trace_obstacle_name(call->footprint.obstacle));
	}
	putchar(']');
}

#define PRINT_KEY(member) printf(",\"" #member "\":%" PRIu64, at->pass.member);

static void print_passes_json(const struct trace *trace)
{
	printf(",\n\"tail_ns\": %" PRIu64 ",\n\"passes\": [", trace->tail_ns);
	for (const struct trace_pass *at = trace->passes; at < trace->passes + trace->length;
	     at++) {
		printf("%s\n{\"gap_ns\":%" PRIu64, at > trace->passes ? "," : "", at->gap_ns);
		LOOP_PASS_FIELDS(PRINT_KEY)
		putchar('}');
	}
	putchar(']');
}

static void print_all_json(struct expansion *expansion)
{
	const struct trace *trace = expansion->trace;

	printf("{\"kind\": \"%s\",\n\"symbols\": [", trace_kind_name(trace->kind));
	for (uint32_t number = 0; number < trace->symbol_count; number++) {
		json_t *symbol = symbol_to_json(trace, number);

		fputs(number ? ",\n" : "\n", stdout);
		json_dumpf(symbol, stdout, JSON_COMPACT);
		json_decref(symbol);
	}
	fputs("],\n\"sequence\": [", stdout);
	require_memory(trace_walk(trace, trace->rule_count - 1, print_number, expansion));
	putchar(']');
	if (trace->calls)
		print_calls_json(trace);
	if (trace->passes)
		print_passes_json(trace);
	puts("}");
}

void print_expansion(const struct trace *trace, bool as_json)
{
	struct expansion expansion = { trace, allocate(trace->symbol_count, sizeof(char *)), 0 };

	if (as_json)
		print_all_json(&expansion);
	else
		require_memory(trace_walk(trace, trace->rule_count - 1, print_line, &expansion));
	for (uint32_t symbol = 0; symbol < trace->symbol_count; symbol++)
		free(expansion.lines[symbol]);
	free(expansion.lines);
}
