// SPDX-License-Identifier: MIT
/* corelend sim: what dispatch policies would make of a trace, on a machine of any size. */
#include "tools/corelend/sim/sim.h"

#include <string.h>

#include "common/escape.h"
#include "tools/corelend/commands.h"
#include "tools/corelend/trace/trace.h"
#include "tools/corelend/util/options.h"
#include "tools/sim/interval.h"

const int sim_machines[SIM_MACHINES] = { 2, 4, 16, 64 };

void sim_add_run(json_t *result, json_t *curve, json_t *scores)
{
	if (!json_array_size(curve))
		json_object_update(result, scores);
	json_object_set_new(scores, "episodes", json_integer(json_array_size(curve) + 1));
	json_array_append_new(curve, scores);
}

void sim_set_mean(json_t *object, const char *key, const double *numbers, size_t count)
{
	struct interval interval = interval_of(numbers, count);
	char bounds[32];

	json_object_set_new(object, key, json_real(interval.mean));
	snprintf(bounds, sizeof(bounds), "%s_interval", key);
	if (count > 1)
		json_object_set_new(object, bounds, json_pack("[ff]", interval.low, interval.high));
}

static json_t *start_report(const struct sim_request *request, const struct trace *trace)
{
	char *program = allocate(ESCAPED_SIZE(strlen(trace->program) + 1), 1);
	json_t *report = json_pack("{ss ss sb sI sI sf sI sI}", "program",
				   escape_text(trace->program, program), "kind",
				   trace_kind_name(trace->kind), "simulated", true, "length",
				   (json_int_t)trace->length, "cpus",
				   (json_int_t)request->training.environment.cpus, "load",
				   request->training.environment.load, "seed",
				   (json_int_t)request->seed, "seeds", (json_int_t)request->seeds);

	require_memory(report);
	free(program);
	return report;
}

static void print_report(const struct sim_request *request, json_t *report)
{
	const json_t *first = json_array_get(json_object_get(report, "policies"), 0);

	json_object_set(report, "policy", json_object_get(first, "policy"));
	json_object_set(report, "speedup", json_object_get(first, "speedup"));
	if (request->as_json)
		print_json(report);
	else if (request->as_svg)
		sim_print_plot(report);
	else
		sim_print_table(report);
}

int command_sim(int argc, char **argv)
{
	struct sim_request request;
	int status = sim_parse_options(&request, argc, argv);
	struct trace *trace;
	json_t *report;
	bool done;

	if (status != OPTIONS_ACCEPTED)
		return status;
	trace = load_trace(request.path);
	if (!trace)
		return EXIT_FAILURE;
	report = start_report(&request, trace);
	done = (trace->calls  ? sim_calls :
		trace->passes ? sim_loops :
				sim_paths)(&request, trace, report);
	if (done)
		print_report(&request, report);
	json_decref(report);
	trace_free(trace);
	return done ? EXIT_SUCCESS : EXIT_FAILURE;
}
