// SPDX-License-Identifier: MIT
/* Numbers in words, the nearest word, and the lines that end a run. */
#include <string.h>

#include "common/spelling.h"
#include "common/units.h"
#include "tests/unit/unit.h"
#include "tools/corelend/run/summary.h"
#include "tools/corelend/util/format.h"

static void numbers_round_into_the_next_unit(void **state)
{
	assert_string_equal(words_count(0).text, "0");
	assert_string_equal(words_count(0.25).text, "0.25");
	assert_string_equal(words_count(999.4).text, "999");
	assert_string_equal(words_count(999.5).text, "1.00k");
	assert_string_equal(words_count(9996).text, "10.0k");
	assert_string_equal(words_count(999600).text, "1.00M");
	assert_string_equal(words_duration(0.3).text, "0.3 ms");
	assert_string_equal(words_duration(999.6).text, "1.00 s");
	assert_string_equal(words_duration(119600).text, "2 min 0 s");
	assert_string_equal(words_duration(7199000).text, "2 h 0 min");
	assert_string_equal(words_share(0.004).text, "0.4%");
	assert_string_equal(words_share(1).text, "100%");
	assert_string_equal(words_gain(9.996).text, "10.0x");
}

static void a_rate_always_fits_its_column(void **state)
{
	struct seed seed = seeded(1);

	for (int round = 0; round < 100000; round++)
		assert_in_range(strlen(words_count(pow(10, 24 * uniform(&seed) - 5)).text), 1, 5);
	assert_string_equal(words_count(999.498).text, "999");
}

static void a_slip_finds_its_word_and_nonsense_none(void **state)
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
		struct nearest nearest = { .typed = cases[index][0] };

		for (size_t word = 0; word < ARRAY_SIZE(words); word++)
			nearest_word(&nearest, words[word]);
		assert_string_equal(nearest.word ?: "", cases[index][1]);
		assert_int_equal(!nearest.question[0], !nearest.word);
	}
}

/* @clients is JSON with ' for ". The pointer to "corelend explain" follows @expected. */
static void expect_summary(int processes, const char *clients, const char *expected)
{
	char *text = strdup(clients), *printed;
	json_t *report;
	FILE *stream;
	size_t size;

	for (char *quote = text; (quote = strchr(quote, '\''));)
		*quote = '"';
	report = json_pack("{s:i, s:o}", "processes", processes, "clients",
			   json_loads(text, 0, NULL));
	assert_non_null(report);
	stream = open_memstream(&printed, &size);
	summary_print(report, stream);
	fclose(stream);
	*strchr(printed, '"') = '\0';
	assert_string_equal(printed, expected);
	json_decref(report);
	free(printed);
	free(text);
}

static void a_search_is_summed_up(void **state)
{
	expect_summary(
		1,
		"[{'name':'a', 'bound':true, 'reason':'sharing', 'tuning':{'searches':1,"
		"'gain':1, 'chosen':'threads=all'}}]",
		"corelend: a: kept threads=all: nothing did better\ncorelend: a: sharing\ncorelend: ");
	expect_summary(
		1,
		"[{'name':'a', 'tm':{'commits':1}, 'tuning':{'searches':1, 'gain':2.5,"
		"'chosen':'backend=lock threads=1', 'trials':[{'kpi':'updates'}]}}]",
		"corelend: a: chose backend=lock threads=1: 2.50 times the untuned updates a second\ncorelend: ");
	expect_summary(1,
		       "[{'name':'a', 'tuning':{'searches':3, 'gain':1,"
		       "'chosen':'threads=all'}}]",
		       "corelend: a: kept threads=all: nothing did better\n"
		       "corelend: a: that was the last finished search, of 3 begun\ncorelend: ");
	expect_summary(
		1, "[{'name':'a', 'tuning':{'searches':1, 'trials':[{}, {}]}}]",
		"corelend: a: nothing chosen: the search was cut short after 2 trials\ncorelend: ");
}

static void speculation_is_summed_up_and_a_loss_admitted(void **state)
{
	expect_summary(
		1,
		"[{'name':'a', 'age_ms':2000, 'speculation':{'calls':90, 'dispatched':50,"
		"'committed':2, 'saved_ms':-100, 'functions':[{'findings':"
		"[{'attempts':48, 'cause':'sum had changed'}]}]}}]",
		"corelend: a: 2 of 90 calls ran ahead on lent cores; 100 ms lost in 2.00 s (0.95x)\n"
		"corelend: a: 48 attempts failed because sum had changed\ncorelend: ");
	expect_summary(
		1,
		"[{'name':'a', 'age_ms':2000, 'speculation':{'calls':900, 'dispatched':300,"
		"'committed':20, 'functions':[{'findings':[{'attempts':265, 'failure':'cancelled'},"
		"{'attempts':2, 'cause':'late'}]}, {'findings':[{'attempts':13, 'cause':'why'}]}]}}]",
		"corelend: a: 20 of 900 calls ran ahead on lent cores; 0.0 ms saved in 2.00 s (1.00x)\n"
		"corelend: a: 13 attempts failed because why; 265 more were discarded\ncorelend: ");
}

static void openmp_gets_its_totals_and_its_reason(void **state)
{
	expect_summary(
		1,
		"[{'name':'a', 'reason':'why', 'openmp':{'regions':9, 'resized_regions':2,"
		"'sleeping_regions':3}}]",
		"corelend: a: 9 OpenMP regions: 2 with a smaller team, 3 sleeping for lack of CPUs\n"
		"corelend: a: why\ncorelend: ");
	expect_summary(
		1,
		"[{'name':'a', 'reason':'why', 'openmp':{'regions':9, 'resized_regions':7,"
		"'resized_for':{'cpus':2, 'choice':0, 'trial':5}}}]",
		"corelend: a: 9 OpenMP regions: 7 with a smaller team (2 for lack of CPUs, 5 in trials), 0 sleeping for lack of CPUs\n"
		"corelend: a: why\ncorelend: ");
}

static void the_longest_lived_speak_for_a_crowd(void **state)
{
	expect_summary(
		500,
		"[{'name':'a', 'age_ms':2}, {'name':'b', 'age_ms':9, 'reason':'why', 'advice':'how'},"
		"{'name':'c', 'age_ms':1}, {'name':'d', 'age_ms':5, 'reason':'so'}, {'name':'e'}]",
		"corelend: b: why\ncorelend: b: hint: how\ncorelend: d: so\n"
		"corelend: a: it ended before the agent met it\ncorelend: 497 more processes joined; ");
	expect_summary(2, "[{'name':'a', 'reason':'why'}, {'name':'a', 'reason':'why'}]",
		       "corelend: a: why\ncorelend: 1 more process joined; ");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(numbers_round_into_the_next_unit),
		cmocka_unit_test(a_rate_always_fits_its_column),
		cmocka_unit_test(a_slip_finds_its_word_and_nonsense_none),
		cmocka_unit_test(a_search_is_summed_up),
		cmocka_unit_test(speculation_is_summed_up_and_a_loss_admitted),
		cmocka_unit_test(openmp_gets_its_totals_and_its_reason),
		cmocka_unit_test(the_longest_lived_speak_for_a_crowd),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
