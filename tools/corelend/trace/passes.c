// SPDX-License-Identifier: MIT
/* Makes a trace of loops from the passes in a run's report. */
#include <stdlib.h>
#include <string.h>

#include "common/learn/dispatch/pass_predictor.h"
#include "common/units.h"
#include "tools/corelend/commands.h"
#include "tools/corelend/run/loop_summary.h"
#include "tools/corelend/trace/trace.h"
#include "tools/corelend/util/json_get.h"
#include "tools/eval/support.h"
#include "tools/trace/builder.h"

/* The caller frees the array, or NULL. */
static json_t *load_passes(const json_t *client)
{
	return json_loads(get_text(json_object_get(client, "speculation"), "passes"), 0, NULL);
}

static uint64_t number_at(const json_t *numbers, size_t index)
{
	return json_integer_value(json_array_get(numbers, index));
}

#define TAKE_FIELD(member) pass.member = number_at(numbers, index++);

static struct loop_pass pass_from_json(const json_t *numbers)
{
	struct loop_pass pass;
	size_t index = 2;

	LOOP_PASS_FIELDS(TAKE_FIELD)
	return pass;
}

/* Returns the one with the most time in passes, or NULL. */
static const json_t *choose_client(const json_t *report, size_t *count)
{
	const json_t *client, *numbers, *chosen = NULL;
	uint64_t most_ns = 0;
	size_t index, other;

	json_array_foreach(json_object_get(report, "clients"), index, client) {
		json_t *listed = load_passes(client);
		uint64_t total_ns = 0;

		json_array_foreach(listed, other, numbers)
			total_ns += pass_from_json(numbers).duration_ns;
		json_decref(listed);
		*count += total_ns && get_integer(client, "pid") != get_integer(chosen, "pid");
		if (total_ns > most_ns) {
			most_ns = total_ns;
			chosen = client;
		}
	}
	return chosen;
}

static char *name_of(const json_t *client, uint64_t key)
{
	char name[LOOP_NAME_SIZE];
	const json_t *loop;
	size_t index;

	json_array_foreach(json_object_get(json_object_get(client, "speculation"), "loops"), index,
			   loop)
		if ((uint64_t)get_integer(loop, "key") == key)
			return strdup(loop_name(loop, name));
	return strdup("a short loop");
}

static void append_symbol(struct trace_builder *builder, const json_t *client, uint64_t loop,
			  uint64_t iterations)
{
	uint64_t key = pass_symbol(loop, iterations);
	uint32_t function, symbol = builder->trace->symbol_count;
	char **name;

	require_memory(builder_function(builder, loop, &function));
	name = &builder->trace->functions[function].name;
	*name = *name ?: name_of(client, loop);
	require_memory(*name && (key_table_find(&builder->symbols, key, &symbol) ||
				 builder_define(builder, key, function, NULL, 0)));
	require_memory(builder_append(builder, symbol, NULL));
}

struct trace *trace_of_report(const json_t *report, const char *program, uint64_t began_ns,
			      uint64_t ended_ns)
{
	size_t processes = 0, index;
	const json_t *client = choose_client(report, &processes), *numbers;
	struct trace_builder builder;
	struct trace_pass *passes;
	struct trace *trace;
	json_t *listed;

	if (!client)
		return NULL;
	listed = load_passes(client);
	passes = allocate(json_array_size(listed), sizeof(*passes));
	require_memory(builder_start(&builder, TRACE_LOOPS, program));
	json_array_foreach(listed, index, numbers) {
		passes[index].gap_ns = saturating_delta(began_ns, number_at(numbers, 1));
		passes[index].pass = pass_from_json(numbers);
		began_ns += passes[index].gap_ns + passes[index].pass.elapsed_ns;
		append_symbol(&builder, client, number_at(numbers, 0),
			      passes[index].pass.iterations);
	}
	json_decref(listed);
	trace = builder_finish(&builder);
	require_memory(trace);
	trace->passes = passes;
	trace->tail_ns = saturating_delta(began_ns, ended_ns);
	if (processes > 1)
		complain(
			"the trace follows one process, %s; the loops of others count as serial time",
			get_text(client, "name"));
	if (json_is_true(json_object_get(json_object_get(client, "speculation"), "omits_passes")))
		complain(
			"the trace ends after %u passes; the rest of the run counts as serial time",
			trace->length);
	return trace;
}
