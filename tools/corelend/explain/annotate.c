// SPDX-License-Identifier: MIT
#include "tools/corelend/explain/annotate.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/escape.h"
#include "common/failures.h"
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

#define DEFER "move the update into a function passed to corelend_defer()"

/* Returns the size of the variable at @place, or 0 if that is not known. */
static uint64_t name_place(const json_t *place, char name[NAME_SIZE])
{
	const char *module = get_text(place, "module"), *region = get_text(place, "region");
	uint64_t address = strtoull(get_text(place, "address"), NULL, 16);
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
	return get_integer(finding, "attempts") > get_integer(other, "attempts");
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
	return 2 * get_integer(conflict, "written") >= get_integer(conflict, "attempts");
}

static const char *conflict_hint(const json_t *conflict, uint64_t size)
{
	const char *module = get_text(json_object_get(conflict, "place"), "module");

	if (!is_written_by_call(conflict))
		return "it changes between calls: if an older value is good enough, "
		       "give the call a copy, from corelend_freeze() or in its argument";
	if (!strcmp(basename(module), "libc.so.6"))
		return "it is the C library's own, as is the state of rand(): use a function that keeps "
		       "its state in the call, such as rand_r(), which changes the numbers";
	if (size && size <= LARGEST_TOTAL)
		return "each call updates it: " DEFER;
	return "if its old contents do not matter, begin the call with corelend_scratch() "
	       "on it; if the call updates it, " DEFER;
}

static void explain_conflicts(const json_t *function, json_int_t attempts, json_t *findings)
{
	const struct failure_text *kind = &failure_texts[CORELEND_FAILURE_CONFLICT];
	char name[NAME_SIZE];
	json_t *conflict;
	size_t index;

	json_array_foreach(json_object_get(function, "conflicts"), index, conflict) {
		uint64_t size = name_place(json_object_get(conflict, "place"), name);
		json_t *finding = add_finding(
			findings, kind->name, get_integer(conflict, "attempts"),
			is_written_by_call(conflict) ?
				json_sprintf("each call depends on the one before, through %s",
					     name) :
				json_sprintf("%s had changed", name),
			conflict_hint(conflict, size));

		json_object_set_new(finding, "variable", json_string(name));
		attempts -= get_integer(conflict, "attempts");
	}
	if (attempts > 0)
		add_finding(findings, kind->name, attempts, json_string(kind->cause), kind->hint);
}

static const char *name_system_call(size_t number)
{
	return number < ARRAY_SIZE(system_calls) ? system_calls[number] : NULL;
}

static void explain_system_call(const json_t *function, json_int_t attempts, json_t *findings)
{
	const struct failure_text *kind = &failure_texts[CORELEND_FAILURE_SYSTEM_CALL];
	size_t number = get_integer(function, "system_call_number");
	const char *known = name_system_call(number);
	json_t *name = known ? json_string(known) : json_sprintf("number %zu", number);
	json_t *finding = add_finding(findings, kind->name, attempts,
				      json_sprintf("%s %s", kind->cause, json_string_value(name)),
				      kind->hint);

	json_object_set_new(finding, "system_call", name);
}

static void explain_failure(const json_t *function, const char *name, json_int_t attempts,
			    json_t *findings)
{
	enum corelend_failure failure = failure_from_name(name);
	const char *cause = failure_texts[failure].cause ?: name;
	const char *hint = failure_texts[failure].hint;

	/* A call that reads many pages is late for that reason, and has the same remedy. */
	if (failure == CORELEND_FAILURE_LATE && get_integer(function, "pages_read") >= MANY_PAGES)
		hint = failure_texts[CORELEND_FAILURE_TOO_LARGE].hint;
	if (failure == CORELEND_FAILURE_CONFLICT)
		explain_conflicts(function, attempts, findings);
	else if (failure == CORELEND_FAILURE_SYSTEM_CALL)
		explain_system_call(function, attempts, findings);
	else
		add_finding(findings, name, attempts, json_string(cause), hint);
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

/* The agent knows a system call only by its number. */
static void annotate_loops(const json_t *holder)
{
	json_t *loop;
	size_t index;

	json_array_foreach(json_object_get(json_object_get(holder, "speculation"), "loops"), index,
			   loop) {
		const char *cause = get_text(loop, "cause");
		const char *name = isdigit((unsigned char)*cause) ?
					   name_system_call(strtoul(cause, NULL, 10)) :
					   NULL;

		if (name && !strcmp(get_text(loop, "outcome"), "system_call"))
			json_object_set_new(loop, "reason",
					    json_sprintf("It makes the system call %s too often",
							 name));
	}
}

void annotate_clients(json_t *report)
{
	json_t *client, *function;
	size_t index, other;

	json_array_foreach(json_object_get(report, "clients"), index, client) {
		json_t *speculation = json_object_get(client, "speculation");

		json_array_foreach(json_object_get(speculation, "functions"), other, function)
			annotate_function(function);
		annotate_loops(client);
	}
	annotate_loops(report);
}
