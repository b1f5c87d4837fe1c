// SPDX-License-Identifier: MIT
/* How names are read, and which cgroups they cover. */
#include <string.h>

#include "common/names.h"
#include "common/units.h"
#include "tests/unit/unit.h"

static struct corelend_name parsed(enum corelend_name_kind kind, const char *text)
{
	struct corelend_name name;

	assert_null(name_parse(&name, kind, text));
	assert_true(name_valid(&name));
	return name;
}

static void expect_label(enum corelend_name_kind kind, const char *text, const char *expected)
{
	struct corelend_name name = parsed(kind, text);
	char label[NAME_LABEL_SIZE];

	assert_string_equal(name_label(&name, label), expected);
}

static size_t depth(enum corelend_name_kind kind, const char *text, const char *membership)
{
	struct corelend_name name = parsed(kind, text);

	return name_depth(&name, membership);
}

static void each_name_has_one_spelling(void **state)
{
	expect_label(CORELEND_NAME_PROCESS, "0042", "process 42");
	expect_label(CORELEND_NAME_UNIT, "cron", "unit cron.service");
	expect_label(CORELEND_NAME_UNIT, "php8.2-fpm", "unit php8.2-fpm.service");
	expect_label(CORELEND_NAME_UNIT, "user-1000.slice", "unit user-1000.slice");
	expect_label(CORELEND_NAME_CGROUP, "batch//job 1/", "cgroup /batch/job 1");
	expect_label(CORELEND_NAME_CGROUP, "/sys/fs/cgroup/batch", "cgroup /batch");
	expect_label(CORELEND_NAME_CGROUP, "/sys/fs/cgroup", "cgroup /");
	expect_label(CORELEND_NAME_CGROUP, "/sys/fs/cgroups", "cgroup /sys/fs/cgroups");
}

static void bad_names_are_refused(void **state)
{
	static const char *const processes[] = { "", "0", "-1", " 1", "1x", "99999999999" };
	static const char *const units[] = { "", ".service", "a/b", "a b", "multi-user.target" };
	static const char *const cgroups[] = { "", "/a/../b", "./a", "a\nb" };
	char long_text[CORELEND_NAME_TEXT_SIZE + 1] = "";
	struct corelend_name name;

	for (size_t index = 0; index < ARRAY_SIZE(processes); index++)
		assert_non_null(name_parse(&name, CORELEND_NAME_PROCESS, processes[index]));
	for (size_t index = 0; index < ARRAY_SIZE(units); index++)
		assert_non_null(name_parse(&name, CORELEND_NAME_UNIT, units[index]));
	for (size_t index = 0; index < ARRAY_SIZE(cgroups); index++)
		assert_non_null(name_parse(&name, CORELEND_NAME_CGROUP, cgroups[index]));
	memset(long_text, 'a', CORELEND_NAME_TEXT_SIZE - 1);
	assert_non_null(name_parse(&name, CORELEND_NAME_CGROUP, long_text));
	assert_non_null(name_parse(&name, CORELEND_NAME_UNIT, long_text));
	assert_false(name_valid(&(struct corelend_name){ CORELEND_NAME_UNIT, "cron" }));
	assert_false(name_valid(&(struct corelend_name){ 0, "1" }));
	memset(name.text, 'a', sizeof(name.text));
	assert_false(name_valid(&name));
}

static void a_cgroup_covers_those_beneath_it(void **state)
{
	const char *membership = "2:cpu:/other\n0::/batch/job";

	assert_true(depth(CORELEND_NAME_CGROUP, "/", membership) > 0);
	assert_true(depth(CORELEND_NAME_CGROUP, "/batch", membership) >
		    depth(CORELEND_NAME_CGROUP, "/", membership));
	assert_true(depth(CORELEND_NAME_CGROUP, "/batch/job", membership) >
		    depth(CORELEND_NAME_CGROUP, "/batch", membership));
	assert_int_equal(depth(CORELEND_NAME_CGROUP, "/bat", membership), 0);
	assert_int_equal(depth(CORELEND_NAME_CGROUP, "/other", membership), 0);
	assert_int_equal(depth(CORELEND_NAME_CGROUP, "/", "2:cpu:/other"), 0);
}

static void a_user_cannot_pass_for_a_unit_of_the_system(void **state)
{
	const char *own = "0::/user.slice/user-7.slice/user@7.service/app.slice/cron.service";

	assert_true(depth(CORELEND_NAME_UNIT, "cron", "0::/system.slice/cron.service/part\n") > 0);
	assert_true(depth(CORELEND_NAME_UNIT, "cpu", "0::/system.slice/_cpu.service") > 0);
	assert_true(depth(CORELEND_NAME_UNIT, "user@7", own) >
		    depth(CORELEND_NAME_UNIT, "user-7.slice", own));
	assert_true(depth(CORELEND_NAME_UNIT, "user-7.slice", own) > 0);
	assert_int_equal(depth(CORELEND_NAME_UNIT, "cron", own), 0);
	assert_int_equal(depth(CORELEND_NAME_UNIT, "app.slice", own), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_name_has_one_spelling),
		cmocka_unit_test(bad_names_are_refused),
		cmocka_unit_test(a_cgroup_covers_those_beneath_it),
		cmocka_unit_test(a_user_cannot_pass_for_a_unit_of_the_system),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
