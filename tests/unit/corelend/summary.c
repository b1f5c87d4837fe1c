// SPDX-License-Identifier: MIT
/* The summary that "corelend run" prints when the program has ended. */
#include "tools/corelend/run/summary.h"

#include <string.h>

#include "tests/unit/unit.h"
#include "tools/corelend/run/pool_summary.h"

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
		"'trial_gain':1, 'chosen':'threads=all'}}]",
		"corelend: a: kept threads=all: no other setting was faster\ncorelend: a: sharing\ncorelend: ");
	expect_summary(
		1,
		"[{'name':'a', 'tm':{'commits':1}, 'tuning':{'searches':1, 'gain':2.5,"
		"'chosen':'backend=lock threads=1', 'trial_gain':14.6}}]",
		"corelend: a: chose backend=lock threads=1: the whole run was about 2.50 times as fast as untuned\ncorelend: ");
	expect_summary(
		1,
		"[{'name':'a', 'tuning':{'searches':3, 'trial_gain':14.6, 'chosen':'threads=1',"
		"'phases':[{'phase':1, 'chosen':'threads=1', 'milliseconds':300}, {'phase':2},"
		"{'phase':3, 'chosen':'threads=all', 'milliseconds':40}]}}]",
		"corelend: a: phase 1 took 300 ms and chose threads=1\n"
		"corelend: a: phase 3 took 40 ms and chose threads=all\n"
		"corelend: a: followed 2 phases: what the whole run gained could not be measured well enough\ncorelend: ");
	expect_summary(
		1,
		"[{'name':'a', 'tuning':{'searches':3, 'trial_gain':1,"
		"'chosen':'threads=all'}}]",
		"corelend: a: kept threads=all: no other setting was faster\n"
		"corelend: a: 3 searches were started, and that is the result of the last to finish\ncorelend: ");
	expect_summary(
		1, "[{'name':'a', 'tuning':{'searches':1, 'trials':[{}, {}]}}]",
		"corelend: a: nothing was chosen: the search was interrupted after 2 trials\ncorelend: ");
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

static void loops_get_their_gain_or_one_line(void **state)
{
	expect_summary(
		1,
		"[{'name':'a', 'age_ms':1000, 'speculation':{'dispatched':50, 'saved_ms':700, 'loops':["
		"{'function':'f', 'source':'f.c:3', 'share':0.9, 'saved_ms':700, 'gain':1.8},"
		"{'function':'main'}]}}]",
		"corelend: a: loops ran ahead on lent cores; saved 700 ms in 1.00 s (1.70x)\n"
		"corelend: a: the loop in f (f.c:3) took 90% of the time, at 1.80x\ncorelend: ");
	expect_summary(1,
		       "[{'name':'a', 'age_ms':1000, 'speculation':{'loops':[{'outcome':'untried'},"
		       "{'function':'f', 'outcome':'too_short', 'reason':'It is short'}]}}]",
		       "corelend: a: its loops gained nothing; in f, it is short\ncorelend: ");
	expect_summary(1, "[{'name':'a', 'speculation':{'obstacle':'why', 'loops':[{}]}}]",
		       "corelend: a: its loops ran serially: why\ncorelend: ");
}

static void openmp_gets_its_totals_and_its_reason(void **state)
{
	expect_summary(1,
		       "[{'name':'a', 'reason':'why', 'openmp':{'regions':9, 'resized_regions':2,"
		       "'sleeping_regions':3}}]",
		       "corelend: a: 9 OpenMP regions: 2 with a smaller team\n"
		       "corelend: a: why\ncorelend: ");
	expect_summary(
		1,
		"[{'name':'a', 'reason':'why', 'openmp':{'regions':9, 'resized_regions':7,"
		"'resized_for':{'cpus':2, 'choice':0, 'trial':5}}}]",
		"corelend: a: 9 OpenMP regions: 7 with a smaller team (2 for lack of CPUs, 5 in trials)\n"
		"corelend: a: why\ncorelend: ");
}

static void pools_that_need_help_come_first_and_alike_ones_once(void **state)
{
	char *text = NULL,
	     *pools = strdupa(
		     "[{'name':'a', 'runtime':'libgomp', 'library':'/x/libgomp.so.1', 'threads':2, 'regions':9, 'action':'did'},"
		     "{'name':'a', 'runtime':'libgomp', 'library':'/x/libgomp.so.1', 'regions':1},"
		     "{'name':'b', 'runtime':'OpenBLAS', 'library':'blas.so', 'action':'not', 'variable':'X=4'},"
		     "{'name':'c', 'runtime':'unknown', 'library':'/c', 'spin_ms':250, 'gang':'it took turns'}]");
	FILE *stream = open_memstream(&text, &(size_t){ 0 });
	json_t *array;

	for (char *quote = pools; (quote = strchr(quote, '\''));)
		*quote = '"';
	array = json_loads(pools, 0, NULL);
	pool_summary_print(array, stream);
	fclose(stream);
	assert_string_equal(
		text,
		"corelend: b: OpenBLAS in blas.so: not\n"
		"corelend: b: hint: set X=4 to keep those threads from spinning\n"
		"corelend: c: threads of no known runtime in c\n"
		"corelend: c: about 250 ms of CPU time went on spinning; it took turns\n"
		"corelend: a: libgomp in libgomp.so.1, 2 threads, 9 regions: did (1 more process had the same pool)\n");
	json_decref(array);
	free(text);
}

static void only_the_longest_lived_of_many_are_shown(void **state)
{
	expect_summary(
		500,
		"[{'name':'a', 'age_ms':2}, {'name':'b', 'age_ms':9, 'reason':'why', 'advice':'how'},"
		"{'name':'c', 'age_ms':1}, {'name':'d', 'age_ms':5, 'reason':'so'}, {'name':'e'}]",
		"corelend: b: why\ncorelend: b: hint: how\ncorelend: d: so\n"
		"corelend: a: it exited before the agent had registered it\ncorelend: 497 more processes used corelend; ");
	expect_summary(2, "[{'name':'a', 'reason':'why'}, {'name':'a', 'reason':'why'}]",
		       "corelend: a: why\ncorelend: 1 more process used corelend; ");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_search_is_summed_up),
		cmocka_unit_test(speculation_is_summed_up_and_a_loss_admitted),
		cmocka_unit_test(loops_get_their_gain_or_one_line),
		cmocka_unit_test(openmp_gets_its_totals_and_its_reason),
		cmocka_unit_test(pools_that_need_help_come_first_and_alike_ones_once),
		cmocka_unit_test(only_the_longest_lived_of_many_are_shown),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
