// SPDX-License-Identifier: MIT
/* When a program's loops run ahead in place of its calls. */
#include "agent/controllers/loops/calls.h"

#include "common/units.h"
#include "tests/unit/unit.h"

#define STEP_MS 10
#define RUN_MS 10000

/* Returns for how many milliseconds of the run its loops are used. */
static unsigned int time_with_loops(unsigned int call_ms, uint64_t committed, bool loops_gain)
{
	struct corelend_counts totals = { .calls_committed = committed };
	struct call_trial trial = { 0 };
	unsigned int used_ms = 0;
	int64_t saved_ns = 0;

	for (uint64_t now_ms = STEP_MS; now_ms <= RUN_MS; now_ms += STEP_MS) {
		totals.calls = 1 + now_ms / call_ms;
		used_ms += trial.uses_loops * STEP_MS;
		/* A job commits every 200 ms. */
		if (loops_gain && trial.uses_loops && !(now_ms % 200))
			saved_ns += 100 * MILLISECOND;
		call_trial_step(&trial, &totals, saved_ns, now_ms * MILLISECOND);
	}
	return used_ms;
}

static void calls_that_commit_are_kept(void **state)
{
	assert_int_equal(time_with_loops(1, 1, true), 0);
}

static void loops_that_gain_are_kept(void **state)
{
	assert_in_range(time_with_loops(1, 0, true), RUN_MS - 100, RUN_MS - 60);
}

static void long_calls_have_time_to_be_predicted(void **state)
{
	assert_in_range(time_with_loops(100, 0, true), RUN_MS - 800, RUN_MS - 700);
	assert_int_equal(time_with_loops(1000, 0, true), RUN_MS - 7000);
	/* Unless there is only one. */
	assert_in_range(time_with_loops(2 * RUN_MS, 0, true), RUN_MS - 4100, RUN_MS - 4000);
}

static void loops_that_do_not_gain_are_tried_ever_more_seldom(void **state)
{
	assert_int_equal(time_with_loops(1, 0, false), 4 * 300);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(calls_that_commit_are_kept),
		cmocka_unit_test(loops_that_gain_are_kept),
		cmocka_unit_test(long_calls_have_time_to_be_predicted),
		cmocka_unit_test(loops_that_do_not_gain_are_tried_ever_more_seldom),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
