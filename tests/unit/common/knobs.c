// SPDX-License-Identifier: MIT
#include "common/knobs.h"

#include <string.h>

#include "common/units.h"
#include "tests/unit/unit.h"

static char error[256];

static struct corelend_settings parse(const char *first, const char *second)
{
	struct corelend_settings settings = { 0 };

	assert_true(settings_parse(&settings, first, error, sizeof(error)));
	assert_true(!second || settings_parse(&settings, second, error, sizeof(error)));
	assert_true(settings_valid(&settings));
	return settings;
}

static void a_setting_fixes_its_own_knob_alone(void **state)
{
	struct corelend_settings settings = parse("backend=norec", "threads=3");
	char text[KNOBS_TEXT_SIZE];

	assert_int_equal(settings.fixed, 1 << CORELEND_KNOB_BACKEND | 1 << CORELEND_KNOB_THREADS);
	assert_string_equal(knobs_format(&settings.knobs, text), "backend=norec threads=3");
	settings = parse("threads=2", "threads=all");
	assert_true(knob_is_fixed(&settings, CORELEND_KNOB_THREADS));
	assert_string_equal(knobs_format(&settings.knobs, text), "backend=tinystm threads=all");
	settings = parse("backend=htm", "budget=20");
	assert_string_equal(knobs_format(&settings.knobs, text),
			    "backend=htm budget=20 capacity=giveup threads=all");
}

static void the_last_placement_wins(void **state)
{
	struct corelend_settings settings = parse("placement=spread", "placement=auto");

	assert_int_equal(settings.flags, CORELEND_RUN_AUTO_PLACEMENT);
	assert_int_equal(settings.fixed, 0);
	settings = parse("placement=auto", "placement=compact");
	assert_int_equal(settings.flags, 0);
	assert_int_equal(settings.knobs.placement, CORELEND_PLACEMENT_COMPACT);
}

static void a_bad_setting_is_named_with_its_remedy(void **state)
{
	static const char *const cases[][3] = {
		{ "thread=2", "unknown knob 'thread'", "threads" },
		{ "threadss=2", "unknown knob 'threadss'", "dispatch" },
		{ "=2", "unknown knob ''", "backend" },
		{ "threads", "threads cannot be ''", "threads=VALUE" },
		{ "threads=0", "'0'", "from 1 to" },
		{ "threads=-1", "'-1'", "or all" },
		{ "threads= 2", "' 2'", "whole number" },
		{ "threads=2x", "'2x'", "whole number" },
		{ "threads=4294967298", "'4294967298'", "whole number" },
		{ "budget=21", "'21'", "from 1 to 20" },
		{ "backend=untuned", "'untuned'", "one of lock, norec" },
		{ "placement=1", "'1'", "spread, or auto" },
		{ "gang=on", "'on'", "one of auto, off" },
		{ "loops=on", "'on'", "one of auto, off" },
		{ "resize=1", "'1'", "one of no, yes" },
	};

	for (size_t index = 0; index < ARRAY_SIZE(cases); index++) {
		struct corelend_settings settings = { 0 };

		assert_false(settings_parse(&settings, cases[index][0], error, sizeof(error)));
		assert_non_null(strstr(error, cases[index][1]));
		assert_non_null(strstr(error, cases[index][2]));
		assert_int_equal(settings.fixed, 0);
	}
}

static void settings_from_the_socket_are_checked(void **state)
{
	static const struct corelend_settings invalid[] = {
		{ .fixed = 1 << CORELEND_KNOB_COUNT },
		{ .flags = 0x80 },
		{ .knobs.reserved[0] = 1 },
		{ .knobs.reserved[CORELEND_MAX_KNOBS - CORELEND_KNOB_COUNT - 1] = 1 },
		{ .knobs.threads = 2 },
		{ .fixed = 1 << CORELEND_KNOB_BACKEND },
		{ .fixed = 1 << CORELEND_KNOB_BACKEND, .knobs.backend = CORELEND_BACKEND_COUNT },
		{ .fixed = 1 << CORELEND_KNOB_DISPATCH, .knobs.dispatch = UINT32_MAX },
	};

	for (size_t index = 0; index < ARRAY_SIZE(invalid); index++)
		assert_false(settings_valid(&invalid[index]));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_setting_fixes_its_own_knob_alone),
		cmocka_unit_test(the_last_placement_wins),
		cmocka_unit_test(a_bad_setting_is_named_with_its_remedy),
		cmocka_unit_test(settings_from_the_socket_are_checked),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
