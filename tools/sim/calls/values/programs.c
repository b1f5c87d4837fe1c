// SPDX-License-Identifier: MIT
/* The programs on which the live policy's initial values are learnt. */
#include "tools/sim/calls/values/programs.h"

#include <math.h>

#include "common/units.h"
#include "tools/eval/support.h"

/* A program runs for about this long, within these bounds. */
#define PROGRAM_NS (300 * MILLISECOND)
#define FEWEST_CALLS 200
#define MOST_CALLS 40000

/* One program in this many changes its ways part of the way through. */
#define PHASED_PROGRAMS 8

/* This share of them first fill a table or a cache, over up to so many calls, which conflict. */
#define FILLING_SHARE 0.2
#define MOST_FILLING_CALLS 200

/* The runtime adapts to most programs in a job or two, and finds the longest warm-up in these. */
#define MOST_LEARNING_FAILURES 12

/* Of a program's calls: chances of a conflict, a system call and a wrong guess; the pages used. */
struct behaviour {
	double conflicts, system_calls, surprises;
	uint32_t pages, new_pages;
};

static double log_uniform(struct random *random, double low, double high)
{
	return low * pow(high / low, random_uniform(random));
}

/* Most programs are free of any one trouble. Of the rest, half have it at every call. */
static double draw_trouble(struct random *random, double share_troubled)
{
	double draw = random_uniform(random) / share_troubled;

	return draw < 0.5 ? 1 : draw < 1 ? log_uniform(random, 0.003, 0.5) : 0;
}

static struct behaviour draw_behaviour(struct random *random, double call_ns)
{
	struct behaviour behaviour;

	behaviour.conflicts = draw_trouble(random, 0.4);
	behaviour.system_calls = draw_trouble(random, 0.1);
	behaviour.surprises = draw_trouble(random, 0.2);
	/* A call cannot touch more than a page every 100 ns. */
	behaviour.pages = log_uniform(random, 2, fmin(call_ns / 100, 4000));
	behaviour.new_pages = behaviour.pages * draw_trouble(random, 0.3);
	return behaviour;
}

static struct script draw_program(struct random *random)
{
	static struct trace_call calls[MOST_CALLS];
	static uint32_t symbols[MOST_CALLS];
	double call_ns = log_uniform(random, 3 * MICROSECOND, 20 * MILLISECOND);
	double unevenness = log_uniform(random, 0.03, 1.5);
	uint32_t length = fmax(FEWEST_CALLS, fmin(PROGRAM_NS / call_ns, MOST_CALLS));
	uint32_t change = random_uniform(random) * PHASED_PROGRAMS * length;
	double filling = random_uniform(random) < FILLING_SHARE ?
				 log_uniform(random, 10, MOST_FILLING_CALLS) :
				 0;
	struct behaviour behaviour = draw_behaviour(random, call_ns);

	for (uint32_t index = 0; index < length; index++) {
		struct trace_call *call = &calls[index];

		if (index == change)
			behaviour = draw_behaviour(random, call_ns);
		*call = (struct trace_call){ .gap_ns = call_ns / 100,
					     .footprint.pages = behaviour.pages,
					     .footprint.written_pages = behaviour.pages / 4,
					     .footprint.new_pages = behaviour.new_pages };
		call->duration_ns = call_ns * exp(unevenness * random_normal(random));
		call->footprint.call_conflicts = random_uniform(random) <
						 fmax(behaviour.conflicts,
						      pow(filling / (filling + index + 1), 2));
		call->footprint.obstacle = random_uniform(random) < behaviour.system_calls;
		symbols[index] = random_uniform(random) < behaviour.surprises ? index : 0;
	}
	return (struct script){ calls, symbols, length, 0 };
}

struct call_sim_request model_program(uint32_t number)
{
	static const uint32_t cpus[] = { 2, 2, 4, 8 };
	static struct costs costs;
	struct random random = random_fork((struct random){ 0 }, number);
	struct call_sim_request request = {
		.script = draw_program(&random),
		.costs = &costs,
		.cpus = cpus[number % ARRAY_SIZE(cpus)],
		.seed = number,
	};

	costs = live_costs;
	costs.learning_failures = log_uniform(&random, 1, MOST_LEARNING_FAILURES + 1) - 1;
	costs.loan = log_uniform(&random, MILLISECOND, 30 * MILLISECOND);
	request.load = log_uniform(&random, 0.01, 0.3);
	request.burst_ns = log_uniform(&random, MILLISECOND, 30 * MILLISECOND);
	return request;
}
