// SPDX-License-Identifier: MIT
#include "agent/placement/plan.h"

#include "tests/unit/agent/cpu_lists.h"

/* Numbered as Linux numbers them: a core's second thread comes after every first one. */
#define TWO_PACKAGES "package:2 core:4 pu:2(indexes=0,8,1,9,2,10,3,11,4,12,5,13,6,14,7,15)"

static struct plan plan;

static const char *place(enum corelend_placement placement, unsigned int limit,
			 unsigned int threads, const char *allowed, unsigned int anchor)
{
	const struct corelend_knobs knobs = { .threads = limit, .placement = placement };
	const struct corelend_cpus mask = cpu_set(allowed);
	static struct topology topology;

	assert_true(topology_load(&topology, TWO_PACKAGES));
	plan_placement(&plan, &topology, &knobs, &mask, threads, anchor);
	return cpu_list(plan.cpus);
}

static void compact_fills_cores_and_then_packages(void **state)
{
	assert_string_equal(place(CORELEND_PLACEMENT_COMPACT, 2, 8, "0-15", 0), "0,8");
	assert_string_equal(place(CORELEND_PLACEMENT_COMPACT, 8, 32, "0-15", 13), "4-7,12-15");
}

static void spread_takes_packages_and_then_cores(void **state)
{
	assert_string_equal(place(CORELEND_PLACEMENT_SPREAD, 2, 8, "0-15", 0), "0,4");
	assert_string_equal(place(CORELEND_PLACEMENT_SPREAD, 8, 32, "0-15", 3), "0-7");
}

static void a_plan_stays_within_the_mask(void **state)
{
	assert_string_equal(place(CORELEND_PLACEMENT_COMPACT, 2, 8, "1,5-6", 0), "1,5");
	assert_string_equal(place(CORELEND_PLACEMENT_SPREAD, 6, 8, "1,5-6", 6), "1,5-6");
	assert_string_equal(place(CORELEND_PLACEMENT_SPREAD, 0, 8, "99", 6), "");
	assert_string_equal(cpu_list(plan_mask(&plan, 3)), "");
}

static void threads_are_bound_unless_they_take_turns(void **state)
{
	place(CORELEND_PLACEMENT_COMPACT, 2, 8, "0-15", 0);
	assert_string_equal(cpu_list(plan_mask(&plan, 5)), "0,8");
	place(CORELEND_PLACEMENT_COMPACT, 0, 3, "0-15", 0);
	assert_string_equal(cpu_list(plan_mask(&plan, 1)), "8");
	assert_string_equal(cpu_list(plan_mask(&plan, 2)), "1");
	place(CORELEND_PLACEMENT_COMPACT, 0, 8, "0-1", 0);
	assert_string_equal(cpu_list(plan_mask(&plan, 7)), "1");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(compact_fills_cores_and_then_packages),
		cmocka_unit_test(spread_takes_packages_and_then_cores),
		cmocka_unit_test(a_plan_stays_within_the_mask),
		cmocka_unit_test(threads_are_bound_unless_they_take_turns),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
