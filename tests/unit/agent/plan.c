// SPDX-License-Identifier: MIT
#include "agent/placement/plan.h"

#include "tests/unit/agent/machine.h"

/* Numbered as Linux numbers them: a core's second thread comes after every first one. */
#define TWO_PACKAGES "package:2 core:4 pu:2(indexes=0,8,1,9,2,10,3,11,4,12,5,13,6,14,7,15)"

static struct plan plan;

static const char *place(enum corelend_placement placement, unsigned int limit,
			 unsigned int threads, const char *allowed, unsigned int anchor)
{
	const struct corelend_knobs knobs = { .threads = limit, .placement = placement };
	const struct corelend_cpus mask = cpu_set(allowed);

	plan_placement(&plan, &machine.topology, &knobs, &mask, threads, anchor);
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

static void spread_finds_siblings_that_share_no_cache(void **state)
{
	boot("package:2 core:4 l1:2 pu:1");
	assert_string_equal(place(CORELEND_PLACEMENT_SPREAD, 2, 3, "0-13", 2), "2,10");
}

static void an_anchor_on_a_second_sibling_does_not_pair_threads_up(void **state)
{
	assert_string_equal(place(CORELEND_PLACEMENT_SPREAD, 6, 8, "0-15", 8), "1-3,5-7");
}

static void fast_cores_come_first(void **state)
{
	boot_hybrid("l2:4 core:2 pu:2", "8-15");
	assert_string_equal(place(CORELEND_PLACEMENT_COMPACT, 4, 8, "0-15", 0), "12-15");
	assert_string_equal(place(CORELEND_PLACEMENT_SPREAD, 4, 8, "0-15", 0), "8,10,12,14");
	assert_string_equal(place(CORELEND_PLACEMENT_SPREAD, 6, 8, "0-15", 8), "0,4,8,10,12,14");
}

static void plans_follow_nodes_and_caches_on_512_cpus(void **state)
{
	boot("package:2 numa:2 l3:4 core:16 pu:2");
	assert_string_equal(place(CORELEND_PLACEMENT_COMPACT, 32, 512, "0-511", 300), "288-319");
	assert_string_equal(place(CORELEND_PLACEMENT_COMPACT, 128, 512, "0-511", 300), "256-383");
	assert_string_equal(place(CORELEND_PLACEMENT_SPREAD, 4, 512, "0-511", 0), "0,128,256,384");
	assert_string_equal(place(CORELEND_PLACEMENT_SPREAD, 4, 512, "128-255", 128),
			    "128,160,192,224");
}

static int start(void **state)
{
	boot(TWO_PACKAGES);
	return 0;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(compact_fills_cores_and_then_packages, start),
		cmocka_unit_test_setup(spread_takes_packages_and_then_cores, start),
		cmocka_unit_test_setup(a_plan_stays_within_the_mask, start),
		cmocka_unit_test_setup(threads_are_bound_unless_they_take_turns, start),
		cmocka_unit_test_setup(spread_finds_siblings_that_share_no_cache, start),
		cmocka_unit_test_setup(an_anchor_on_a_second_sibling_does_not_pair_threads_up,
				       start),
		cmocka_unit_test_setup(fast_cores_come_first, start),
		cmocka_unit_test_setup(plans_follow_nodes_and_caches_on_512_cpus, start),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
