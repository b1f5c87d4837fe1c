// SPDX-License-Identifier: MIT
/* Addresses are reported as numbers. The user's own command looks up their names. */
#include "agent/controllers/speculation/report.h"

#include <stdio.h>

#include "agent/controllers/speculation/state.h"
#include "common/failures.h"
#include "common/to_json.h"

static const char *const obstacle_names[CORELEND_OBSTACLE_COUNT] = {
	[CORELEND_OBSTACLE_SANITIZER] = "it runs under a sanitizer",
	[CORELEND_OBSTACLE_RESOURCE_LIMIT] = "it has a limit on address space, data or file size",
	[CORELEND_OBSTACLE_LOCKED_MEMORY] = "it has locked its memory",
	[CORELEND_OBSTACLE_SECCOMP] = "it has entered a seccomp mode",
	[CORELEND_OBSTACLE_NO_ACCESS] = "the system does not let a worker read its memory",
	[CORELEND_OBSTACLE_THREADS] = "it has more than one thread",
	[CORELEND_OBSTACLE_OTHER_STACK] = "its calls come from a coroutine's stack",
	[CORELEND_OBSTACLE_SYSTEM] = "the system refused a call that a worker needs to start",
	[CORELEND_OBSTACLE_LIBC] = "its C library has an allocator that corelend does not know",
	[CORELEND_OBSTACLE_OLD_KERNEL] = "workers need Linux 5.14 or later",
	[CORELEND_OBSTACLE_NO_PROC] = "/proc is not mounted for its PID namespace",
	[CORELEND_OBSTACLE_PID_NAMESPACE] = "its children would start in a new PID namespace",
	[CORELEND_OBSTACLE_NO_DESCRIPTOR] = "it has no file descriptors left to start a worker",
	[CORELEND_OBSTACLE_NO_PROCESS] = "cannot start a worker: fork failed",
	[CORELEND_OBSTACLE_SEALED_MAPPING] = "it has a sealed mapping, which a worker cannot unmap",
	[CORELEND_OBSTACLE_NO_EXECUTE] =
		"it may not make memory executable (MemoryDenyWriteExecute)",
	[CORELEND_OBSTACLE_PROCESSOR_STATE] = "it keeps AMX tiles or segment registers loaded",
	[CORELEND_OBSTACLE_WAITS_FOR_CLONES] =
		"it waits with __WALL or __WCLONE, and would find a worker",
	[CORELEND_OBSTACLE_OWN_SYSTEM_CALLS] =
		"it can sandbox itself, exec or wait without going through libc",
};

static const char *const region_names[CORELEND_REGION_COUNT] = {
	[CORELEND_REGION_MODULE] = "module",
	[CORELEND_REGION_STACK] = "stack",
	[CORELEND_REGION_THREAD_LOCAL] = "thread_local",
	[CORELEND_REGION_HEAP] = "heap",
};

static const char *name_obstacle(uint32_t obstacle)
{
	return obstacle < CORELEND_OBSTACLE_COUNT ? obstacle_names[obstacle] : NULL;
}

static const char *read_obstacle(const struct speculation_state *speculation)
{
	uint32_t obstacle;

	section_read(speculation->section,
		     offsetof(struct corelend_speculation, functions.obstacle), &obstacle,
		     sizeof(obstacle));
	return name_obstacle(obstacle);
}

bool speculation_explain(const void *state, char *text, size_t size)
{
	const struct speculation_state *speculation = state;
	const struct client_view *client = speculation->client;
	const char *obstacle;

	if (!client->totals.calls)
		return false;
	obstacle = client->totals.calls_dispatched ? NULL : read_obstacle(speculation);
	if (obstacle)
		snprintf(text, size, "its calls run serially: %s", obstacle);
	else
		loan_explain(&speculation->limits, client, "it has stopped making calls", text,
			     size);
	return true;
}

static bool is_used(const struct corelend_place *place)
{
	return place->region && place->region < CORELEND_REGION_COUNT;
}

static json_t *place_to_json(const struct corelend_functions *record,
			     const struct corelend_place *place)
{
	bool in_module = place->region == CORELEND_REGION_MODULE &&
			 place->module < CORELEND_MODULES;

	return json_pack("{s:s, s:o?, s:o}", "region", region_names[place->region], "module",
			 in_module ? text_to_json(record->modules[place->module]) : NULL, "address",
			 json_sprintf("0x%llx", place->address));
}

static json_t *function_to_json(const struct corelend_functions *record,
				const struct corelend_function *function)
{
	json_t *failures = json_object(), *conflicts = json_array();

	for (enum corelend_failure failure = 1; failure < CORELEND_FAILURE_COUNT; failure++)
		if (function->failures[failure])
			json_object_set_new(failures, failure_texts[failure].name,
					    json_integer(function->failures[failure]));
	for (size_t index = 0; index < CORELEND_CONFLICTS; index++) {
		const struct corelend_conflict *conflict = &function->conflicts[index];

		if (is_used(&conflict->place))
			json_array_append_new(conflicts,
					      json_pack("{s:o, s:I, s:I}", "place",
							place_to_json(record, &conflict->place),
							"attempts", (json_int_t)conflict->attempts,
							"written", (json_int_t)conflict->written));
	}
	return json_pack("{s:o, s:I, s:I, s:I, s:f, s:f, s:o, s:o?, s:I, s:o}", "place",
			 place_to_json(record, &function->place), "calls",
			 (json_int_t)function->calls, "dispatched",
			 (json_int_t)function->dispatched, "committed",
			 (json_int_t)function->committed, "saved_ms",
			 (double)function->saved_ns / MILLISECOND, "call_us",
			 (double)function->call_ns / MICROSECOND, "failures", failures,
			 "system_call_number",
			 function->failures[CORELEND_FAILURE_SYSTEM_CALL] ?
				 json_integer(function->system_call) :
				 NULL,
			 "pages_read", (json_int_t)function->pages_read, "conflicts", conflicts);
}

static json_t *sum_savings(const struct corelend_functions *record)
{
	double saved_ns = 0;

	for (size_t index = 0; index < CORELEND_FUNCTIONS; index++)
		saved_ns += record->functions[index].saved_ns;
	return json_real(saved_ns / MILLISECOND);
}

/* A client without the section has an empty record. */
static void read_record(const struct speculation_state *speculation,
			struct corelend_functions *record)
{
	if (speculation)
		section_read(speculation->section, offsetof(struct corelend_speculation, functions),
			     record, sizeof(*record));
	else
		memset(record, 0, sizeof(*record));
}

static json_t *savings_to_json(const struct speculation_state *speculation)
{
	struct corelend_functions record;

	if (!speculation || !speculation->client->totals.calls)
		return json_real(0);
	read_record(speculation, &record);
	return sum_savings(&record);
}

static void add_functions(const struct speculation_state *speculation, json_t *object)
{
	struct corelend_functions record;
	json_t *functions = json_array();

	read_record(speculation, &record);
	for (size_t index = 0; index < CORELEND_MODULES; index++)
		record.modules[index][CORELEND_MODULE_PATH_SIZE - 1] = '\0';
	for (size_t index = 0; index < CORELEND_FUNCTIONS; index++)
		if (is_used(&record.functions[index].place))
			json_array_append_new(functions,
					      function_to_json(&record, &record.functions[index]));
	json_object_set_new(object, "saved_ms", sum_savings(&record));
	json_object_set_new(object, "functions", functions);
	json_object_set_new(object, "obstacle",
			    json_string(name_obstacle(record.obstacle)) ?: json_null());
}

static uint64_t count_options(const struct speculation_state *speculation)
{
	if (!speculation)
		return 0;
	return speculation->options_learnt +
	       (speculation->learner ? speculation->learner->table.updates : 0);
}

/* The core has made the "speculation" object, from the client's counters. */
void speculation_report(const void *state, const struct report_options *options, json_t *client)
{
	json_t *object = json_object_get(client, "speculation");

	if (options->detail == REPORT_OVERVIEW) {
		json_object_set_new(object, "saved_ms", savings_to_json(state));
		return;
	}
	json_object_set_new(client, "options_learnt", json_integer(count_options(state)));
	if (options->detail == REPORT_FULL)
		add_functions(state, object);
}
