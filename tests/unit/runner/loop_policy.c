// SPDX-License-Identifier: MIT
/* The choice of length, split and level, on modelled loops. */
#include "common/learn/dispatch/loop_policy.h"

#include "common/units.h"
#include "tests/unit/unit.h"

#define ROUNDS 400

static struct loop_prediction choose(const struct loop_values *values, unsigned int workers,
				     unsigned int *option)
{
	const struct loop_outlook outlook = { .iteration_ns = MICROSECOND,
					      .speed = 1,
					      .warmup = 1,
					      .left = INT64_MAX - 1,
					      .longest_job_ns = SECOND,
					      .workers = workers };
	struct loop_prediction predictions[LOOP_OPTIONS];

	loop_predict(&outlook, predictions);
	*option = loop_choose(values, predictions);
	return predictions[*option];
}

/* A round costs @fixed_ms, and a dependence spoils one job in every @dependence_ms. */
static double expected_share(double job_ms, double fixed_ms, double dependence_ms)
{
	return (job_ms * exp(-job_ms / dependence_ms) - fixed_ms) / (job_ms + fixed_ms);
}

/* Returns what the learner saves, over what the best fixed length would. */
static double learn(double fixed_ms, double dependence_ms)
{
	struct loop_values values = { .key = 1 };
	struct seed seed = seeded(1);
	double saved_ms = 0, elapsed_ms = 0, best = 0;

	for (int round = 0; round < ROUNDS; round++) {
		unsigned int option;
		double job_ms = choose(&values, 1, &option).stretch / 1000.0;
		double gain_ms = (uniform(&seed) < exp(-job_ms / dependence_ms) ? job_ms : 0) -
				 fixed_ms;

		loop_learn(&values, option, gain_ms / (job_ms + fixed_ms));
		saved_ms += gain_ms;
		elapsed_ms += job_ms + fixed_ms;
	}
	for (unsigned int option = 0; option < LOOP_LENGTHS; option++)
		best = fmax(best, expected_share(1 << option, fixed_ms, dependence_ms));
	return saved_ms / elapsed_ms / best;
}

static void jobs_grow_where_nothing_fails(void **state)
{
	assert_true(learn(0.3, INFINITY) > 0.98);
	assert_true(learn(3, INFINITY) > 0.98);
}

static void they_stay_short_between_rare_dependences(void **state)
{
	assert_true(learn(0.2, 10) > 0.7);
	assert_true(learn(0.2, 100) > 0.7);
}

static void a_poor_start_does_not_keep_jobs_short(void **state)
{
	struct loop_values values = { .key = 1 };
	unsigned int option;

	loop_learn(&values, 0, 0);
	for (int round = 0; round < 6; round++) {
		choose(&values, 1, &option);
		loop_learn(&values, option, option < 5 ? -0.3 : 0.9);
	}
	assert_int_equal(choose(&values, 1, &option).stretch, 128000);
}

/* Returns in how many rounds all of 16 workers were used, if so many together work at full speed. */
static int rounds_with_all(unsigned int supported)
{
	struct loop_values values = { .key = 1 };
	int count = 0;

	for (int round = 0; round < ROUNDS; round++) {
		unsigned int option, workers = choose(&values, 16, &option).workers;

		loop_learn(&values, option, (workers <= supported ? workers : 2) / 16.0);
		count += workers == 16;
	}
	return count;
}

static void fewer_workers_are_used_only_where_they_save_more(void **state)
{
	assert_int_equal(rounds_with_all(16), ROUNDS);
	assert_in_range(rounds_with_all(8), 1, ROUNDS / 8);
}

static struct loop_values proven(double share)
{
	struct loop_values values = { .key = 1 };

	for (int round = 0; round < 10; round++)
		loop_learn(&values, 3, share);
	return values;
}

static void the_outer_loop_is_tried_first_and_the_better_is_kept(void **state)
{
	const struct loop_values levels[] = { proven(0.1), { .key = 1 }, proven(0.6), proven(0.9) };
	/* By the outer loop, and then the inner. */
	static const bool uses_inner[4][4] = { { 0, 1, 1, 1 }, { 0, 0, 0, 1 }, { 0, 0, 0, 1 } };

	for (size_t outer = 0; outer < ARRAY_SIZE(levels); outer++)
		for (size_t inner = 0; inner < ARRAY_SIZE(levels); inner++)
			assert_int_equal(loop_prefers_inner(&levels[outer], &levels[inner],
							    MILLISECOND),
					 uses_inner[outer][inner]);
}

static void an_outer_loop_of_long_iterations_waits_for_the_inner_to_do_poorly(void **state)
{
	const struct loop_values untried = { .key = 1 }, poor = proven(0.1), good = proven(0.6);

	assert_true(loop_prefers_inner(&untried, &untried, 70 * MILLISECOND));
	assert_true(loop_prefers_inner(&untried, &good, 70 * MILLISECOND));
	assert_false(loop_prefers_inner(&untried, &poor, 70 * MILLISECOND));
	assert_false(loop_prefers_inner(&good, &untried, 70 * MILLISECOND));
}

static void a_full_policy_keeps_what_has_been_used_most(void **state)
{
	static struct loop_policy policy;

	for (uint64_t key = 1; key <= 2UL * LOOP_POLICY_LOOPS; key++) {
		struct loop_values values = loop_policy_get(&policy, key);

		for (int round = 0; round < (key == 1 ? 5 : 1); round++) {
			loop_learn(&values, 0, key == 1 ? 0.5 : 0);
			loop_policy_put(&policy, &values);
		}
		values = loop_policy_get(&policy, key);
		assert_int_equal(loop_has_failed(&values), key != 1);
	}
	assert_int_equal(loop_policy_get(&policy, 1).options[0].visits, 5);
	policy.loops[0].options[3].value = NAN;
	assert_int_equal(loop_policy_get(&policy, policy.loops[0].key).options[0].visits, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(jobs_grow_where_nothing_fails),
		cmocka_unit_test(they_stay_short_between_rare_dependences),
		cmocka_unit_test(a_poor_start_does_not_keep_jobs_short),
		cmocka_unit_test(fewer_workers_are_used_only_where_they_save_more),
		cmocka_unit_test(the_outer_loop_is_tried_first_and_the_better_is_kept),
		cmocka_unit_test(an_outer_loop_of_long_iterations_waits_for_the_inner_to_do_poorly),
		cmocka_unit_test(a_full_policy_keeps_what_has_been_used_most),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
