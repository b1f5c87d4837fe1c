// SPDX-License-Identifier: MIT
/* Says, for each process of a run, whether it took turns and why. */
#include <errno.h>
#include <string.h>

#include "agent/gang/gang.h"
#include "common/to_json.h"
#include "common/units.h"

#define NO_TURNS "did not take turns, since "

/* Why a process that has no record was not watched, or NULL if it was, or was not meant to be. */
static json_t *explain_run(const struct gang_run *run)
{
	if (!run->error || !gang_is_enabled(&run->settings))
		return NULL;
	if (run->error == EUSERS)
		return json_string(NO_TURNS "its user has too many runs open");
	return json_sprintf(NO_TURNS GANG_TRACER_NAME " could not be started (%s)",
			    strerror(run->error));
}

static json_t *explain_refusal(int error)
{
	int scope = process_ptrace_scope();

	if (error == EPERM && scope)
		return json_sprintf(NO_TURNS
				    "ptrace was refused, and kernel.yama.ptrace_scope is %d",
				    scope);
	return json_sprintf(NO_TURNS "ptrace was refused (%s), as it is under a debugger, for a "
				     "set-user-ID program and in some containers",
			    strerror(error));
}

static json_t *explain(const struct gang_record *record)
{
	switch (record->outcome) {
	case GANG_COMPUTES:
		return json_string(NO_TURNS "it was seldom seen spinning");
	case GANG_NOT_64_BIT:
		return json_string(NO_TURNS "it is not a 64-bit program");
	case GANG_REFUSED:
		return explain_refusal(record->error);
	case GANG_FILTERED:
		return json_string(NO_TURNS
				   "it has a seccomp filter, which might kill it for a stop");
	case GANG_NO_RIVAL:
		return json_string(NO_TURNS
				   "no other spinning process of its user's runs needed its CPUs");
	case GANG_LITTLE_WASTE:
		return json_string(NO_TURNS "too little time was lost to spinning");
	case GANG_TRYING:
		return json_string("took turns on the cores, too briefly to measure a gain");
	case GANG_NO_GAIN:
		return json_string("took turns on the cores only as a trial, which showed no gain");
	default:
		return json_sprintf(
			"took turns on the cores, which gave about %.1f times the useful work",
			record->gain_percent / 100.0);
	}
}

static json_t *find_pool(const json_t *pools, pid_t pid)
{
	json_t *pool;
	size_t index;

	json_array_foreach(pools, index, pool)
		if (json_integer_value(json_object_get(pool, "pid")) == pid)
			return pool;
	return NULL;
}

/* Any of these may be NULL. Takes over @explanation. */
static void add_figures(json_t *pool, const struct gang_record *record, json_t *explanation)
{
	bool sampled = record && record->outcome != GANG_NOT_64_BIT &&
		       record->outcome != GANG_REFUSED && record->outcome != GANG_FILTERED;

	if (!explanation)
		return;
	json_object_set_new(pool, "spin_ms",
			    sampled ? json_integer(record->spin_ns / MILLISECOND) : json_null());
	json_object_set_new(pool, "held_ms",
			    json_integer(record ? record->held_ns / MILLISECOND : 0));
	json_object_set_new(pool, "turns", json_integer(record ? record->turns : 0));
	json_object_set_new(pool, "gang", explanation);
}

static json_t *unknown_pool(const struct gang_record *record)
{
	return json_pack("{s:i, s:o, s:s, s:o, s:I, s:n, s:n}", "pid", record->pid, "name",
			 text_to_json(record->name), "runtime", "unknown", "library",
			 record->library[0] ? text_to_json(record->library) : json_null(),
			 "threads", (json_int_t)record->threads, "action", "variable");
}

void gang_report(const struct gang_run *run, json_t *report)
{
	json_t *pools, *pool;
	size_t index;

	if (!json_object_get(report, "pools"))
		json_object_set_new(report, "pools", json_array());
	pools = json_object_get(report, "pools");
	for (index = 0; index < run->record_count; index++) {
		const struct gang_record *record = &run->records[index];

		if (!find_pool(pools, record->pid) && record->outcome >= GANG_REFUSED)
			json_array_append_new(pools, unknown_pool(record));
		if (record->outcome != GANG_COMPUTES || record->spin_ns)
			add_figures(find_pool(pools, record->pid), record, explain(record));
	}
	json_array_foreach(pools, index, pool)
		if (!json_object_get(pool, "gang") &&
		    find_pool(pools, json_integer_value(json_object_get(pool, "pid"))) == pool)
			add_figures(pool, NULL, explain_run(run));
}
