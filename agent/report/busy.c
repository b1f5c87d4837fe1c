// SPDX-License-Identifier: MIT
#include "agent/report/busy.h"

#include <inttypes.h>
#include <math.h>

#include "agent/busy.h"
#include "common/to_json.h"
#include "common/units.h"

/* In one reply, which the loop must have written before its next round. */
#define MOST_PROCESSES 256

static json_t *states_to_json(unsigned int states)
{
	json_t *array = json_array();

	for (size_t bit = 0; bit < ARRAY_SIZE(busy_state_names); bit++)
		if (states & 1U << bit)
			json_array_append_new(array, json_string(busy_state_names[bit]));
	return array;
}

/* Only root sees addresses: a user's process may be running a set-user-ID program. */
static json_t *address_to_json(uint64_t address, uid_t viewer)
{
	return address && !viewer ? json_sprintf("%#" PRIx64, address) : NULL;
}

static double hundredths(double value)
{
	return round(100 * value) / 100;
}

static json_t *entry_to_json(const struct agent *agent, const struct busy_process *process,
			     uid_t viewer)
{
	struct busy_action action = busy_action(agent, process);

	return json_pack(
		"{s:i, s:I, s:o, s:i, s:I, s:I, s:I, s:f, s:f, s:f, s:o, s:s, s:o, s:o?, s:o?}",
		"pid", process->pid, "uid", (json_int_t)process->uid, "name",
		text_to_json(process->name), "threads", process->threads, "run_ms",
		(json_int_t)(process->run_ns / MILLISECOND), "wait_ms",
		(json_int_t)(process->wait_ns / MILLISECOND), "spin_ms",
		(json_int_t)(process->spin_ns / MILLISECOND), "running",
		hundredths(process->running), "waiting", hundredths(process->waiting), "spinning",
		hundredths(process->spinning), "states", states_to_json(process->states), "action",
		action.word, "reason", text_to_json(action.text), "hot_address",
		address_to_json(process->hot_address, viewer), "spin_address",
		address_to_json(process->spin_address, viewer));
}

json_t *busy_to_json(const struct agent *agent, uid_t viewer, pid_t pid)
{
	const struct busy_process *process;
	json_t *array;

	if (!observer_is_running(&agent->observer))
		return NULL;
	array = json_array();
	for_each_busy_process(process, &agent->observer)
		if ((!viewer || process->uid == viewer) && (!pid || process->pid == pid) &&
		    json_array_size(array) < MOST_PROCESSES)
			json_array_append_new(array, entry_to_json(agent, process, viewer));
	return array;
}
