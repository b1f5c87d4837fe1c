// SPDX-License-Identifier: MIT
#include "tools/corelend/explain/annotate.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/escape.h"
#include "common/units.h"
#include "tools/corelend/explain/symbols.h"
#include "tools/corelend/util/json_get.h"

#define NAME_SIZE ESCAPED_SIZE(320)

/* A variable larger than this is a buffer or a table, and not a total. */
#define LARGEST_TOTAL 64

/* Checking this many pages takes about 100 microseconds, and fetching them several milliseconds. */
#define MANY_PAGES 512

static const char *const system_calls[] = {
#include "system_calls.inc"
};

#define DEFER "make it in an action given to corelend_defer()"
#define FREEZE "if much of what it reads never changes, let it read a copy from corelend_freeze()"

static const struct explanation {
	const char *failure, *cause, *hint;
} explanations[] = {
	{ "mispredicted", "the program made another call than the one predicted",
	  "pass an index or a pointer that moves by steps, and look the rest up inside the call" },
	{ "remapped", "the program mapped, unmapped or protected memory that the call used", NULL },
	{ "processor_mode", "floating-point modes or flags had changed", NULL },
	{ "late", "the worker did not finish in time", NULL },
	{ DISCARDED, "they were queued behind a failed attempt, or were no longer needed", NULL },
	{ "worker_lost", "the worker ended, or its core was taken back", NULL },
	{ "threads", "the program had another thread", "join other threads before the loop" },
	{ "no_worker", "no worker could be started", NULL },
	{ "clock", "the call read a clock", "read it outside the call, or in a deferred action" },
	{ "instruction", "the call ran an instruction such as rdtsc", "move that out of the call" },
	{ "fault", "the call crashed on a wrong guess, which does no harm", NULL },
	{ "shared_memory", "the call touched a shared mapping",
	  "map the file with MAP_PRIVATE, or read a copy from corelend_freeze()" },
	{ "too_large", "the call touched, allocated or deferred more than a worker holds", FREEZE },
	{ "kept_allocation", "the call kept more memory than had been set aside for it", NULL },
	{ "jump", "the call threw, jumped or took a backtrace past a corelend_call()", NULL },
	{ "heap_statistics", "the call asked for malloc's statistics", "ask outside the call" },
};

/* Returns the size of the variable at @place, or 0 if that is not known. */
static uint64_t name_place(const json_t *place, char name[NAME_SIZE])
{
	const char *module = text_at(place, "module"), *region = text_at(place, "region");
	uint64_t address = strtoull(text_at(place, "address"), NULL, 16);
	struct symbol symbol = { .size = 0 };
	char text[NAME_SIZE / 4];

	if (*module && symbol_find(module, address, &symbol))
		snprintf(text, sizeof(text), address == symbol.start ? "%s" : "%s+%" PRIu64,
			 symbol.name, address - symbol.start);
	else if (*module)
		snprintf(text, sizeof(text), "%s+0x%" PRIx64, basename(module), address);
	else if (!strcmp(region, "stack"))
		snprintf(text, sizeof(text), "a caller's local variable at 0x%" PRIx64, address);
	else if (!strcmp(region, "thread_local"))
		snprintf(text, sizeof(text), "a thread-local variable at 0x%" PRIx64, address);
	else
		snprintf(text, sizeof(text), "the memory at 0x%" PRIx64, address);
	escape_text(text, name);
	return symbol.size;
}

/* Causes come before their consequence, however many attempts that has cost. */
static bool outranks(const json_t *finding, const json_t *other)
{
	if (is_discarded(finding) || is_discarded(other))
		return is_discarded(other);
	return number_at(finding, "attempts") > number_at(other, "attempts");
}

static json_t *add_finding(json_t *findings, const char *failure, json_int_t attempts,
			   json_t *cause, const char *hint)
{
	json_t *finding = json_pack("{s:s, s:I, s:o, s:s?}", "failure", failure, "attempts",
				    attempts, "cause", cause, "hint", hint);
	size_t place = 0;

	while (place < json_array_size(findings) &&
	       !outranks(finding, json_array_get(findings, place)))
		place++;
	return json_array_insert_new(findings, place, finding) ? NULL : finding;
}

static bool is_written_by_call(const json_t *conflict)
{
	return 2 * number_at(conflict, "written") >= number_at(conflict, "attempts");
}

static const char *conflict_hint(const json_t *conflict, uint64_t size)
{
	if (!is_written_by_call(conflict))
		return "it changes between calls: if the call can do with an older value, give it a copy from corelend_freeze() or in its argument";
	if (size && size <= LARGEST_TOTAL)
		return "each call updates it: " DEFER;
	return "if its old contents do not matter, begin the call with corelend_scratch() on it; if the call updates it, " DEFER;
}

static void explain_conflicts(const json_t *function, json_int_t attempts, json_t *findings)
{
	char name[NAME_SIZE];
	json_t *conflict;
	size_t index;

	json_array_foreach(json_object_get(function, "conflicts"), index, conflict) {
		uint64_t size = name_place(json_object_get(conflict, "place"), name);
		json_t *finding = add_finding(
			findings, "conflict", number_at(conflict, "attempts"),
			is_written_by_call(conflict) ?
				json_sprintf("each call depends on the one before, through %s",
					     name) :
				json_sprintf("%s had changed", name),
			conflict_hint(conflict, size));

		json_object_set_new(finding, "variable", json_string(name));
		attempts -= number_at(conflict, "attempts");
	}
	if (attempts > 0)
		add_finding(findings, "conflict", attempts, json_string("other memory had changed"),
			    NULL);
}

static void explain_system_call(const json_t *function, json_int_t attempts, json_t *findings)
{
	size_t number = number_at(function, "system_call_number");
	const char *known = number < ARRAY_SIZE(system_calls) ? system_calls[number] : NULL;
	json_t *name = known ? json_string(known) : json_sprintf("number %zu", number);
	json_t *finding = add_finding(
		findings, "system_call", attempts,
		json_sprintf("the call made the system call %s", json_string_value(name)),
		"if it is output, " DEFER "; if it is input, make it before the loop");

	json_object_set_new(finding, "system_call", name);
}

static void explain_failure(const json_t *function, const char *failure, json_int_t attempts,
			    json_t *findings)
{
	const struct explanation *known = explanations;

	while (known < explanations + ARRAY_SIZE(explanations) && strcmp(known->failure, failure))
		known++;
	if (!strcmp(failure, "conflict"))
		explain_conflicts(function, attempts, findings);
	else if (!strcmp(failure, "system_call"))
		explain_system_call(function, attempts, findings);
	else if (known == explanations + ARRAY_SIZE(explanations))
		add_finding(findings, failure, attempts, json_string(failure), NULL);
	else if (!strcmp(failure, "late") && number_at(function, "pages_read") >= MANY_PAGES)
		add_finding(findings, failure, attempts, json_string(known->cause), FREEZE);
	else
		add_finding(findings, failure, attempts, json_string(known->cause), known->hint);
}

static void annotate_function(json_t *function)
{
	json_t *findings = json_array(), *attempts;
	char name[NAME_SIZE];
	const char *failure;

	name_place(json_object_get(function, "place"), name);
	json_object_set_new(function, "name", json_string(name));
	json_object_foreach(json_object_get(function, "failures"), failure, attempts)
		explain_failure(function, failure, json_integer_value(attempts), findings);
	json_object_set_new(function, "findings", findings);
}

void annotate_clients(json_t *report)
{
	json_t *client, *function;
	size_t index, other;

	json_array_foreach(json_object_get(report, "clients"), index, client) {
		json_t *speculation = json_object_get(client, "speculation");

		json_array_foreach(json_object_get(speculation, "functions"), other, function)
			annotate_function(function);
	}
}
