// SPDX-License-Identifier: MIT
/* The length of jobs, on modelled loops. */
#include "common/learn/dispatch/loop_policy.h"

#include "common/units.h"
#include "tests/unit/unit.h"

#define ROUNDS 400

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
		uint64_t job_ns = loop_option_ns(loop_choose_option(&values));
		double job_ms = (double)job_ns / MILLISECOND;
		double gain_ms = (uniform(&seed) < exp(-job_ms / dependence_ms) ? job_ms : 0) -
				 fixed_ms;

		loop_learn(&values, job_ns, gain_ms / (job_ms + fixed_ms));
		saved_ms += gain_ms;
		elapsed_ms += job_ms + fixed_ms;
	}
	for (unsigned int option = 0; option < LOOP_OPTIONS; option++)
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

static void a_full_policy_keeps_what_has_been_used_most(void **state)
{
	static struct loop_policy policy;

	for (uint64_t key = 1; key <= 2UL * LOOP_POLICY_LOOPS; key++) {
		struct loop_values values = loop_policy_get(&policy, key);

		for (int round = 0; round < (key == 1 ? 5 : 1); round++) {
			loop_learn(&values, MILLISECOND, key == 1 ? 0.5 : 0);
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
		cmocka_unit_test(a_full_policy_keeps_what_has_been_used_most),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
