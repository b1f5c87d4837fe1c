// SPDX-License-Identifier: MIT
/* Simulated runs of calls, and the live policy as they leave it. */
#include "lib/speculate/model/loss_budget.h"
#include "lib/speculate/model/policy.h"
#include "lib/speculate/model/predictor.h"
#include "tests/unit/unit.h"
#include "tools/sim/calls/values/programs.h"
#include "tools/sim/interval.h"

#define CALLS 2000

static struct trace_call calls[CALLS];
static uint32_t symbols[CALLS];
static const struct costs no_costs;

static struct call_sim_request program_of(struct trace_call call, uint32_t cpus, enum policy policy)
{
	static struct q_table table;

	q_table_init(&table);
	for (size_t index = 0; index < CALLS; index++) {
		calls[index] = call;
		symbols[index] = 0;
	}
	return (struct call_sim_request){
		{ calls, symbols, CALLS, 0 }, &live_costs, cpus,      0, 200 * MILLISECOND,
		{ .policy = policy },	      &table,	   .seed = 1,
	};
}

static double speedup_of(struct trace_call call, uint32_t cpus, enum policy policy)
{
	struct call_sim_request request = program_of(call, cpus, policy);

	return call_sim(&request).speedup;
}

static const struct trace_call independent = { .duration_ns = MILLISECOND, .footprint.pages = 4 };
static const struct trace_call dependent = { .duration_ns = MILLISECOND,
					     .footprint.call_conflicts = 1 };

static void the_oracle_is_bound_by_cores_dependences_and_serial_code(void **state)
{
	assert_float_equal(speedup_of(independent, 8, POLICY_ORACLE), 8, 1e-6);
	assert_float_equal(speedup_of(dependent, 8, POLICY_ORACLE), 1, 1e-6);
	/* Each call needs the one four before it. */
	assert_float_equal(speedup_of((struct trace_call){ .duration_ns = 100,
							   .footprint.call_conflicts = 8 },
				      8, POLICY_ORACLE),
			   4, 1e-6);
	assert_float_equal(speedup_of((struct trace_call){ .duration_ns = 100,
							   .footprint.gap_conflicts = 1 },
				      8, POLICY_ORACLE),
			   1, 1e-6);
	assert_float_equal(speedup_of((struct trace_call){ .duration_ns = 100,
							   .footprint.obstacle = TRACE_CLOCK },
				      8, POLICY_ORACLE),
			   1, 1e-6);
	/* A tenth of the time is between the calls. */
	assert_float_equal(speedup_of((struct trace_call){ .duration_ns = 900, .gap_ns = 100 }, 64,
				      POLICY_ORACLE),
			   10, 0.05);
}

static void never_pays_only_for_starting_and_counting(void **state)
{
	struct call_sim_request request = program_of(independent, 4, POLICY_NEVER);

	request.costs = &(struct costs){ .start = 400 * MILLISECOND, .count = 50 * MICROSECOND };
	assert_float_equal(call_sim(&request).speedup, 2000 / (2000 + 400 + 100.0), 1e-6);
}

static void independent_calls_gain_with_each_core(void **state)
{
	struct call_sim_request request = program_of(independent, 2, POLICY_LEARNER);

	request.costs = &no_costs;
	assert_float_equal(call_sim(&request).speedup, 2, 0.03);
	assert_true(speedup_of(independent, 1, POLICY_LEARNER) < 1);
	assert_in_range(10 * speedup_of(independent, 4, POLICY_LEARNER), 33, 39);
	assert_in_range(speedup_of(independent, 16, POLICY_LEARNER), 8, 15);
}

static void other_work_takes_away_from_the_gain(void **state)
{
	struct call_sim_request request = program_of(independent, 8, POLICY_LEARNER);

	request.load = 0.5;
	assert_in_range(call_sim(&request).speedup, 1, 4);
}

static void what_cannot_run_ahead_never_commits_and_costs_little(void **state)
{
	const struct trace_call hopeless[] = {
		dependent,
		{ .duration_ns = MILLISECOND, .footprint.obstacle = TRACE_SYSTEM_CALL },
		{ .duration_ns = MILLISECOND,
		  .footprint.pages = 8000,
		  .footprint.new_pages = 8000 },
		independent,
	};

	for (size_t kind = 0; kind < 4; kind++) {
		struct call_sim_request request = program_of(hopeless[kind], 2, POLICY_LEARNER);
		struct call_sim_result result;

		/* The last has arguments that follow no pattern. */
		for (uint32_t index = 0; kind == 3 && index < CALLS; index++)
			symbols[index] = index;
		result = call_sim(&request);
		assert_true(result.dispatched && !result.committed);
		assert_in_range(100 * result.speedup, 97, 99);
	}
}

static void the_learner_takes_up_a_program_that_turns_independent(void **state)
{
	struct call_sim_request request = program_of(independent, 2, POLICY_LEARNER);

	for (size_t index = 0; index < CALLS / 10; index++)
		calls[index] = dependent;
	assert_true(call_sim(&request).speedup > 1.4);
}

static unsigned int first_option(uint64_t call_ns, struct policy_record record)
{
	static struct q_table table;

	q_table_init(&table);
	return q_table_policy(&table,
			      policy_state_with(policy_state(1, call_ns, SHARE_ONE), &record))
		.option;
}

static void the_initial_values_see_a_start_through_and_drop_what_keeps_losing(void **state)
{
	for (uint64_t call_ns = 5 * MICROSECOND; call_ns < SECOND; call_ns *= 3) {
		for (uint32_t losses = 0; losses < 3; losses++) {
			assert_true(
				first_option(call_ns, (struct policy_record){ .losses = losses }));
			assert_true(first_option(call_ns,
						 (struct policy_record){ true, .losses = losses }));
		}
		assert_false(first_option(call_ns, (struct policy_record){ .losses = 12 }));
	}
	assert_false(first_option(5 * MICROSECOND, (struct policy_record){ true, .losses = 8 }));
}

/* On programs that the initial values were not learnt from. */
static void the_learner_keeps_the_gains_of_always_dispatching_and_cuts_its_losses(void **state)
{
	static struct q_table table;
	double lead[2] = { 0 };
	unsigned int programs[2] = { 0 };

	for (uint32_t number = 1000000; number < 1000100; number++) {
		struct call_sim_request request = model_program(number);
		double always;

		request.setting.policy = POLICY_GAIN;
		always = call_sim(&request).speedup;
		q_table_init(&table);
		request.table = &table;
		request.setting.policy = POLICY_LEARNER;
		lead[always > 1] += log(call_sim(&request).speedup / always);
		programs[always > 1]++;
	}
	assert_true(programs[false] > 20 && programs[true] > 20);
	assert_true(lead[true] / programs[true] > -0.005);
	assert_true(lead[false] > 0);
}

static void the_loss_budget_keeps_the_record_that_makes_the_state(void **state)
{
	/* Each option takes 1,000 units. Levels 0-4 are unproven, 5-8 losing, 9-11 gaining. */
	static const struct {
		uint64_t spared, spent, level;
	} options[] = {
		{ 0, 100, 1 },	 { 0, 100, 1 },	   { 0, 100, 2 }, /* nothing has committed */
		{ 50, 100, 5 },	 { 0, 100, 6 },	   { 0, 100, 6 },
		{ 0, 100, 7 }, /* a fresh count */
		{ 150, 100, 6 }, /* a gain that leaves a debt halves it */
		{ 300, 100, 9 }, { 600, 100, 10 }, { 900, 100, 11 },
		{ 0, 400, 10 }, /* the recent gains cover one loss */
		{ 0, 900, 5 },
	};
	static struct corelend_channel channel;
	const uint64_t unit_ns = 5 * MICROSECOND;
	struct loss_budget budget;

	for (size_t from = 0; from < CORELEND_STATES; from++)
		channel.speculation.policy[from].option = CORELEND_OPTION_DISPATCH;
	loss_budget_open(&budget, 1);
	loss_budget_decide(&budget, &channel, 24, 0, 1);
	for (uint64_t index = 0; index < sizeof(options) / sizeof(*options); index++) {
		const struct corelend_experience *logged = &channel.speculation.ring.entries[index];
		uint64_t spared_ns = options[index].spared * unit_ns;
		uint64_t spent_ns = options[index].spent * unit_ns;

		loss_budget_enter(&budget, spared_ns, spent_ns);
		loss_budget_decide(&budget, &channel, 24, 10 * (index + 1),
				   1 + (index + 1) * 1000 * unit_ns);
		assert_int_equal(logged->next_state, 24 + options[index].level);
		assert_int_equal(logged->saved_ns, spared_ns - spent_ns);
		assert_int_equal(logged->steps, 5);
	}
}

static void an_interval_is_students(void **state)
{
	struct interval interval = interval_of((const double[]){ 1, 2, 3, 4, 5 }, 5);

	/* 2.776 * sqrt(2.5 / 5) */
	assert_float_equal(interval.mean, 3, 1e-6);
	assert_float_equal(interval.high, 3 + 1.963, 1e-3);
	assert_float_equal(interval_of((const double[]){ 7 }, 1).low, 7, 0);
	assert_float_equal(geometric_interval_of((const double[]){ 2, 8 }, 2).mean, 4, 1e-6);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_oracle_is_bound_by_cores_dependences_and_serial_code),
		cmocka_unit_test(never_pays_only_for_starting_and_counting),
		cmocka_unit_test(independent_calls_gain_with_each_core),
		cmocka_unit_test(other_work_takes_away_from_the_gain),
		cmocka_unit_test(what_cannot_run_ahead_never_commits_and_costs_little),
		cmocka_unit_test(the_learner_takes_up_a_program_that_turns_independent),
		cmocka_unit_test(the_initial_values_see_a_start_through_and_drop_what_keeps_losing),
		cmocka_unit_test(
			the_learner_keeps_the_gains_of_always_dispatching_and_cuts_its_losses),
		cmocka_unit_test(the_loss_budget_keeps_the_record_that_makes_the_state),
		cmocka_unit_test(an_interval_is_students),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
