// SPDX-License-Identifier: MIT
/* Numbers as people read them, and suggestions for a mistyped word. */
#include <string.h>

#include "common/spelling.h"
#include "common/units.h"
#include "tests/unit/unit.h"
#include "tools/corelend/util/format.h"

static void numbers_round_into_the_next_unit(void **state)
{
	assert_string_equal(format_count(0).text, "0");
	assert_string_equal(format_count(0.25).text, "0.25");
	assert_string_equal(format_count(999.4).text, "999");
	assert_string_equal(format_count(999.5).text, "1.00k");
	assert_string_equal(format_count(9996).text, "10.0k");
	assert_string_equal(format_count(999600).text, "1.00M");
	assert_string_equal(format_duration(0.3).text, "0.3 ms");
	assert_string_equal(format_duration(999.6).text, "1.00 s");
	assert_string_equal(format_duration(119600).text, "2 min 0 s");
	assert_string_equal(format_duration(7199000).text, "2 h 0 min");
	assert_string_equal(format_share(0.004).text, "0.4%");
	assert_string_equal(format_share(1).text, "100%");
	assert_string_equal(format_gain(9.996).text, "10.0x");
}

static void a_rate_always_fits_its_column(void **state)
{
	struct seed seed = seeded(1);

	for (int round = 0; round < 100000; round++)
		assert_in_range(strlen(format_count(pow(10, 24 * uniform(&seed) - 5)).text), 1, 5);
	assert_string_equal(format_count(999.498).text, "999");
}

static void a_typo_gets_a_suggestion_and_nonsense_none(void **state)
{
	static const char *const words[] = { "run", "top", "db", "status", "explain", "doctor" };
	static const char *const cases[][2] = {
		{ "stats", "status" },
		{ "rnu", "run" },
		{ "TOP", "top" },
		{ "doc", "doctor" },
		{ "expalin", "explain" },
		{ "docter", "doctor" },
		{ "ls", "" },
		{ "", "" },
		{ "frobnicate", "" },
		{ "statusstatusstatusstatusstatusstatus", "" },
	};

	for (size_t index = 0; index < ARRAY_SIZE(cases); index++) {
		struct spelling spelling = { .typed = cases[index][0] };

		for (size_t word = 0; word < ARRAY_SIZE(words); word++)
			spelling_consider(&spelling, words[word]);
		assert_string_equal(spelling.word ?: "", cases[index][1]);
		assert_int_equal(!spelling.question[0], !spelling.word);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(numbers_round_into_the_next_unit),
		cmocka_unit_test(a_rate_always_fits_its_column),
		cmocka_unit_test(a_typo_gets_a_suggestion_and_nonsense_none),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
