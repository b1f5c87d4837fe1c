// SPDX-License-Identifier: MIT
/* How many seccomp filters a status file tells of, on each kind of kernel. */
#include <corelend/seccomp.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/unit/unit.h"

static int filters_in(const char *lines)
{
	int file = memfd_create("status", 0), filters;
	char path[32];

	assert_true(dprintf(file, "Name:\ttest\n%sCpus_allowed:\t3\n", lines) > 0);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
	filters = corelend_seccomp_filters(path);
	close(file);
	return filters;
}

static void filters_are_counted(void **state)
{
	assert_int_equal(filters_in("Seccomp:\t0\nSeccomp_filters:\t0\n"), 0);
	assert_int_equal(filters_in("Seccomp:\t2\nSeccomp_filters:\t12\n"), 12);
}

static void without_a_count_the_mode_decides(void **state)
{
	assert_int_equal(filters_in("Seccomp:\t0\n"), 0);
	assert_int_equal(filters_in("Seccomp:\t2\n"), -1);
	assert_int_equal(filters_in(""), 0);
	assert_int_equal(corelend_seccomp_filters("/proc/self/no-status"), -1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(filters_are_counted),
		cmocka_unit_test(without_a_count_the_mode_decides),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
