// SPDX-License-Identifier: MIT
/*
 * Prints common/learn/dispatch/initial_values.c. Modelled programs run in the simulator, and one
 * table learns from all that they log, from optimistic values. The log is replayed until the values
 * have settled, since each option moves them by only its small part of the horizon.
 */
#include <stdio.h>

#include "tools/sim/calls/values/programs.h"
#include "tools/sim/reserve.h"

/* Each round adds its programs to the log, with the values of the round before. */
#define ROUNDS 3
#define PROGRAMS_A_ROUND 4000
#define REPLAYS 60

/* About what one worker saves. */
#define OPTIMISTIC_VALUE 0.5F

/*
 * The learner chooses for one program in this many, and watches the others always dispatch. Left to
 * itself it would seldom see how a good program fares after a bad start.
 */
#define LEARNERS_TURN 3

/* A state that comes up more seldom than this is given the benefit of the doubt. */
#define FEWEST_VISITS 100
#define DOUBTFUL_VALUE 0.02F

#define STATES_A_LINE (CORELEND_RECORD_LEVELS / 2)

static struct corelend_experience *experiences;
static size_t count, capacity;

static void remember(const struct corelend_experience *experience)
{
	RESERVE(experiences, count, capacity);
	experiences[count++] = *experience;
}

static void run_program(const struct q_table *table, uint32_t number)
{
	static struct q_table own;
	struct call_sim_request request = model_program(number);

	own = *table;
	request.setting.policy = number % LEARNERS_TURN ? POLICY_GAIN : POLICY_LEARNER;
	request.table = &own;
	request.on_experience = remember;
	call_sim(&request);
}

/* Each replay weighs as much as all before it, so a step is small enough to mix the programs. */
static void replay(struct q_table *table)
{
	struct q_rule rule = q_live_rule;

	rule.least_step_size = 0;
	for (unsigned int state = 0; state < CORELEND_STATES; state++)
		table->values[state][CORELEND_OPTION_DISPATCH].visits /= 2;
	for (size_t index = 0; index < count; index++)
		q_table_learn(table, &rule, &experiences[index]);
}

static float initial_value(const struct q_value *learnt)
{
	return learnt->visits < FEWEST_VISITS ? DOUBTFUL_VALUE : learnt->value;
}

int main(void)
{
	static struct q_table table;
	uint32_t number = 0;

	for (unsigned int state = 0; state < CORELEND_STATES; state++)
		table.values[state][CORELEND_OPTION_DISPATCH].value = OPTIMISTIC_VALUE;
	for (unsigned int round = 1; round <= ROUNDS; round++) {
		for (; number < round * PROGRAMS_A_ROUND; number++)
			run_program(&table, number);
		for (unsigned int pass = 0; pass < REPLAYS; pass++)
			replay(&table);
	}
	printf("// SPDX-License-Identifier: MIT\n"
	       "/* Written by \"make dispatch-values\". */\n"
	       "#include \"common/learn/dispatch/q_learning.h\"\n\n"
	       "/* clang-format off */\n"
	       "const float q_initial_values[CORELEND_STATES] = {");
	for (unsigned int state = 0; state < CORELEND_STATES; state++)
		printf("%s%7.4fF,", state % STATES_A_LINE ? " " : "\n\t",
		       initial_value(&table.values[state][CORELEND_OPTION_DISPATCH]));
	return puts("\n};") < 0 || fflush(stdout);
}
