// SPDX-License-Identifier: MIT
/* corelend sim: what dispatch policies would make of a trace, on a machine of any size. */
#include "tools/corelend/sim/sim.h"

#include <string.h>

#include "common/escape.h"
#include "tools/corelend/commands.h"
#include "tools/sim/interval.h"

static const char usage[] =
	"Usage: corelend sim [OPTION]... FILE\n"
	"Simulates speculation on a trace from 'corelend trace record'. A trace of calls gives the\n"
	"speed-up to expect of that program; a trace of paths compares policies in an ideal machine.\n"
	"\n"
	"  --cpus N          processors, the program's own included (16)\n"
	"  --policy LIST     all, or any of learner, paper, never, random, largest, confident, gain\n"
	"                    and oracle (learner,random,gain,oracle)\n"
	"  --threshold X     fix the heuristics' threshold instead of tuning it: steps for paths;\n"
	"                    microseconds for calls, or a percentage for confident\n"
	"  --load PERCENT    the time for which other work takes each other processor (0)\n"
	"  --seed N          the first seed (1)\n"
	"  --seeds N         how many to run; more than one gives 95% intervals (1)\n"
	"  --json            print JSON\n"
	"  --svg             draw the learning curves\n"
	"\n"
	"For a trace of paths, where a step is the time of one path:\n"
	"  --grammar FILE    predict from another trace of the same program\n"
	"  --predictions K   how many are made at each step (10)\n"
	"  --actions SET     single gives a prediction one processor, and split up to eight (split)\n"
	"  --cost STEPS      of assigning one processor (4)\n"
	"  --penalty STEPS   of an invalid choice (1)\n"
	"  --reward NAME     saved, or the paper's total, discounted or costed (saved)\n"
	"  --others D        the last two's weight for other options' processors (0.25)\n"
	"  --discount D      for each step (0.5)\n"
	"  --episodes N      how many portions of the trace a learner trains on (1024)\n"
	"  --portion N       the paths of each (4096)\n"
	"\n"
	"Example: corelend sim --cpus 4 --policy learner,oracle calls.trace\n";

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
				   trace->kind == TRACE_CALLS ? "calls" : "paths", "simulated",
				   true, "length", (json_int_t)trace->length, "cpus",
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
	char error[TRACE_ERROR_SIZE];
	struct sim_request request;
	struct trace *trace;
	json_t *report;
	bool done;

	if (!sim_parse_options(&request, argc, argv))
		return EXIT_USAGE;
	if (request.help)
		return fputs(usage, stdout) < 0;
	trace = trace_load(request.path, error);
	if (!trace) {
		complain("%s: %s", request.path, error);
		return EXIT_FAILURE;
	}
	report = start_report(&request, trace);
	done = (trace->kind == TRACE_CALLS ? sim_calls : sim_paths)(&request, trace, report);
	if (done)
		print_report(&request, report);
	json_decref(report);
	trace_free(trace);
	return done ? EXIT_SUCCESS : EXIT_FAILURE;
}
