// SPDX-License-Identifier: MIT
/* Reruns of calls, and the live policy as they leave it. */
#include "lib/speculate/account.h"
#include "lib/speculate/policy.h"
#include "lib/speculate/predictor.h"
#include "tests/unit/unit.h"
#include "tools/sim/interval.h"
#include "tools/sim/rerun.h"

#define CALLS 2000

static struct trace_call calls[CALLS];
static uint32_t symbols[CALLS];
static const struct costs no_costs;

static struct rerun_request program_of(struct trace_call call, uint32_t cpus, enum policy policy)
{
	static struct q_table table;

	q_table_init(&table);
	for (size_t index = 0; index < CALLS; index++) {
		calls[index] = call;
		symbols[index] = 0;
	}
	return (struct rerun_request){
		{ calls, symbols, CALLS, 0 }, &live_costs, cpus, 0, 200 * MILLISECOND,
		{ .policy = policy },	      &table,	   1,
	};
}

static double speedup_of(struct trace_call call, uint32_t cpus, enum policy policy)
{
	struct rerun_request request = program_of(call, cpus, policy);

	return rerun(&request).speedup;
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
	struct rerun_request request = program_of(independent, 4, POLICY_NEVER);

	request.costs = &(struct costs){ .start = 400 * MILLISECOND, .count = 50 * MICROSECOND };
	assert_float_equal(rerun(&request).speedup, 2000 / (2000 + 400 + 100.0), 1e-6);
}

static void independent_calls_gain_with_each_core(void **state)
{
	struct rerun_request request = program_of(independent, 2, POLICY_LEARNER);

	request.costs = &no_costs;
	assert_float_equal(rerun(&request).speedup, 2, 0.03);
	assert_true(speedup_of(independent, 1, POLICY_LEARNER) < 1);
	assert_in_range(10 * speedup_of(independent, 4, POLICY_LEARNER), 33, 39);
	assert_in_range(speedup_of(independent, 16, POLICY_LEARNER), 8, 15);
}

static void other_work_takes_away_from_the_gain(void **state)
{
	struct rerun_request request = program_of(independent, 8, POLICY_LEARNER);

	request.load = 0.5;
	assert_in_range(rerun(&request).speedup, 1, 4);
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
		struct rerun_request request = program_of(hopeless[kind], 2, POLICY_LEARNER);
		struct rerun_result result;

		/* The last has arguments that follow no pattern. */
		for (uint32_t index = 0; kind == 3 && index < CALLS; index++)
			symbols[index] = index;
		result = rerun(&request);
		assert_true(result.dispatched && !result.committed);
		assert_in_range(100 * result.speedup, 97, 99);
	}
}

static void the_learner_takes_up_a_program_that_turns_independent(void **state)
{
	struct rerun_request request = program_of(independent, 2, POLICY_LEARNER);

	for (size_t index = 0; index < CALLS / 10; index++)
		calls[index] = dependent;
	assert_true(rerun(&request).speedup > 1.4);
}

static unsigned int first_option(uint64_t call_ns, uint32_t yield, uint32_t losses)
{
	static struct q_table table;

	q_table_init(&table);
	return q_table_policy(&table, policy_state_after(policy_state(1, call_ns, SHARE_ONE, yield),
							 losses))
		.option;
}

static void the_initial_values_try_what_may_pay_and_drop_what_keeps_losing(void **state)
{
	for (uint64_t call_ns = 20 * MICROSECOND; call_ns < SECOND; call_ns *= 3) {
		assert_int_equal(first_option(call_ns, SHARE_ONE, 0), CORELEND_OPTION_DISPATCH);
		assert_int_equal(first_option(call_ns, SHARE_ONE, 1), CORELEND_OPTION_DISPATCH);
	}
	assert_int_equal(first_option(200 * MICROSECOND, 0, 3), CORELEND_OPTION_DECLINE);
}

static void the_account_counts_losing_options_into_the_state(void **state)
{
	static const int64_t saved_ns[] = { -5, -5, -5, 0, 8, -5, -5 };
	static const uint16_t levels[] = { 1, 1, 2, 2, 0, 0, 1 };
	static struct corelend_channel channel;
	struct account account;

	for (size_t from = 0; from < CORELEND_STATES; from++)
		channel.policy[from].option = CORELEND_OPTION_DISPATCH;
	account_open(&account, 1);
	account_decide(&account, &channel, 30, 0, 1);
	for (uint64_t option = 0; option < 7; option++) {
		const struct corelend_experience *logged = &channel.ring.entries[option];

		account_enter(&account, saved_ns[option]);
		account_decide(&account, &channel, 30, 10 * (option + 1),
			       1 + (option + 1) * 5 * MILLISECOND);
		assert_int_equal(logged->next_state, 30 + levels[option]);
		assert_int_equal(logged->saved_ns, saved_ns[option]);
		assert_int_equal(logged->steps, 5);
	}
	/* One that met a cost of starting does not count. */
	account_enter(&account, -5);
	account.excused = true;
	account_enter(&account, -5);
	account_decide(&account, &channel, 30, 100, SECOND);
	assert_int_equal(account.losses, 1);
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
		cmocka_unit_test(the_initial_values_try_what_may_pay_and_drop_what_keeps_losing),
		cmocka_unit_test(the_account_counts_losing_options_into_the_state),
		cmocka_unit_test(an_interval_is_students),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
