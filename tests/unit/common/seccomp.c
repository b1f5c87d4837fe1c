// SPDX-License-Identifier: MIT
/* Which seccomp filters count as a program's own. */
#include "common/seccomp.h"
#include "tests/unit/unit.h"

#define STATUS(mode, count) "Name:\tx\nSeccomp:\t" #mode "\nSeccomp_filters:\t" #count "\n"

static void only_tested_filters_are_harmless(void **state)
{
	assert_false(seccomp_has_own_filter(STATUS(0, 0), 0));
	assert_false(seccomp_has_own_filter(STATUS(2, 1), 1));
	assert_true(seccomp_has_own_filter(STATUS(2, 1), 0));
	assert_true(seccomp_has_own_filter(STATUS(2, 2), 1));
}

static void a_mode_with_no_count_is_the_programs_own(void **state)
{
	assert_true(seccomp_has_own_filter(STATUS(1, 0), 0));
	assert_true(seccomp_has_own_filter("Name:\tx\nSeccomp:\t2\n", 1));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_tested_filters_are_harmless),
		cmocka_unit_test(a_mode_with_no_count_is_the_programs_own),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
