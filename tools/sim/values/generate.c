// SPDX-License-Identifier: MIT
/*
 * Prints agent/dispatch/initial_values.c. The live learner runs one modelled program after another
 * in the simulator, from optimistic values. Each program leaves the values that suit it, so what is
 * printed is their mean.
 */
#include <math.h>
#include <stdio.h>

#include "agent/units.h"
#include "tools/eval/support.h"
#include "tools/sim/rerun.h"

/* Those that only undo the optimism are left out of the mean. */
#define PROGRAMS 6000
#define FIRST_COUNTED 1000

/* About what one worker saves. Declining needs no optimism: it saves nothing by definition. */
#define OPTIMISTIC_VALUE 0.5F

/* A program runs for about this long, within these bounds. */
#define PROGRAM_NS (300 * MILLISECOND)
#define FEWEST_CALLS 200
#define MOST_CALLS 8000

/* One program in this many changes its ways part of the way through. */
#define PHASED_PROGRAMS 4

/*
 * The learner chooses for one program in this many, and watches the others always dispatch. Left to
 * itself it would seldom see how a good program fares in a state that a bad one has just spoilt.
 */
#define LEARNERS_TURN 3

#define STATES_A_LINE 3

/* Of a program's calls: chances of a conflict, a system call and a wrong guess; the pages used. */
struct habits {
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

static struct habits draw_habits(struct random *random, double call_ns)
{
	struct habits habits;

	habits.conflicts = draw_trouble(random, 0.4);
	habits.system_calls = draw_trouble(random, 0.1);
	habits.surprises = draw_trouble(random, 0.2);
	/* A call cannot touch more than a page every 100 ns. */
	habits.pages = log_uniform(random, 2, fmin(call_ns / 100, 4000));
	habits.new_pages = habits.pages * draw_trouble(random, 0.3);
	return habits;
}

static struct script draw_program(struct random *random)
{
	static struct trace_call calls[MOST_CALLS];
	static uint32_t symbols[MOST_CALLS];
	double call_ns = log_uniform(random, 3 * MICROSECOND, 20 * MILLISECOND);
	double unevenness = log_uniform(random, 0.03, 1.5);
	uint32_t length = fmax(FEWEST_CALLS, fmin(PROGRAM_NS / call_ns, MOST_CALLS));
	uint32_t change = random_uniform(random) * PHASED_PROGRAMS * length;
	struct habits habits = draw_habits(random, call_ns);

	for (uint32_t index = 0; index < length; index++) {
		struct trace_call *call = &calls[index];

		if (index == change)
			habits = draw_habits(random, call_ns);
		*call = (struct trace_call){ .gap_ns = call_ns / 100,
					     .footprint.pages = habits.pages,
					     .footprint.written_pages = habits.pages / 4,
					     .footprint.new_pages = habits.new_pages };
		call->duration_ns = call_ns * exp(unevenness * random_normal(random));
		call->footprint.call_conflicts = random_uniform(random) < habits.conflicts;
		call->footprint.obstacle = random_uniform(random) < habits.system_calls;
		symbols[index] = random_uniform(random) < habits.surprises ? index : 0;
	}
	return (struct script){ calls, symbols, length, 0 };
}

static void run_program(struct q_table *table, uint32_t number)
{
	static const uint32_t cpus[] = { 2, 2, 4, 8 };
	struct random random = random_fork((struct random){ 0 }, number);
	struct rerun_request request = {
		.script = draw_program(&random),
		.costs = &live_costs,
		.cpus = cpus[number % ARRAY_SIZE(cpus)],
		.setting = { .policy = number % LEARNERS_TURN ? POLICY_GAIN : POLICY_LEARNER },
		.table = table,
		.seed = number,
	};

	request.load = log_uniform(&random, 0.01, 0.3);
	request.burst_ns = log_uniform(&random, MILLISECOND, 30 * MILLISECOND);
	rerun(&request);
}

int main(void)
{
	static double sums[CORELEND_STATES][CORELEND_OPTION_COUNT];
	static struct q_table table;

	for (unsigned int state = 0; state < CORELEND_STATES; state++)
		table.values[state][CORELEND_OPTION_DISPATCH].value = OPTIMISTIC_VALUE;
	for (uint32_t number = 0; number < PROGRAMS; number++) {
		run_program(&table, number);
		for (unsigned int state = 0; number >= FIRST_COUNTED && state < CORELEND_STATES;
		     state++)
			for (unsigned int option = 0; option < CORELEND_OPTION_COUNT; option++)
				sums[state][option] += table.values[state][option].value;
	}
	printf("// SPDX-License-Identifier: MIT\n"
	       "/* Written by \"make dispatch-values\": "
	       "the values of declining and of dispatching. */\n"
	       "#include \"agent/dispatch/q_learning.h\"\n\n"
	       "/* clang-format off */\n"
	       "const float q_initial_values[CORELEND_STATES][CORELEND_OPTION_COUNT] = {");
	for (unsigned int state = 0; state < CORELEND_STATES; state++)
		printf("%s{ %7.4fF, %7.4fF },", state % STATES_A_LINE ? " " : "\n\t",
		       sums[state][CORELEND_OPTION_DECLINE] / (PROGRAMS - FIRST_COUNTED),
		       sums[state][CORELEND_OPTION_DISPATCH] / (PROGRAMS - FIRST_COUNTED));
	return puts("\n};") < 0 || fflush(stdout);
}
