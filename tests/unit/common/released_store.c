// SPDX-License-Identifier: MIT
/* A store that an earlier release wrote opens whole. See tests/fixtures/README.md. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "common/store/store.h"
#include "tests/unit/unit.h"

#define MOST_ROWS 4

static char path[64];
static struct store store;
static struct workload_key keys[MOST_ROWS];
static struct row rows[MOST_ROWS];
static size_t row_count;

/* A copy, since opening may migrate it. */
static int open_copy(void **state)
{
	int original = open(RELEASED_STORE, O_RDONLY), copy;
	ssize_t copied;

	snprintf(path, sizeof(path), P_tmpdir "/corelend-test-XXXXXX");
	copy = mkstemp(path);
	copied = sendfile(copy, original, NULL, INT32_MAX);
	close(original);
	close(copy);
	return copied <= 0 || !store_open(&store, path, false, 0);
}

static int remove_copy(void **state)
{
	while (row_count)
		free(rows[--row_count].cells);
	store_close(&store);
	return unlink(path);
}

static bool collect(void *context, const struct workload_key *key, struct row *row)
{
	keys[row_count] = *key;
	rows[row_count++] = *row;
	return row_count < MOST_ROWS;
}

static void expect_row(size_t index, const struct workload_key *key, const struct row *expected)
{
	const struct row *row = &rows[index];

	assert_int_equal(keys[index].uid, key->uid);
	assert_string_equal(keys[index].machine, key->machine);
	assert_string_equal(keys[index].build, key->build);
	assert_string_equal(keys[index].name, key->name);
	assert_int_equal(keys[index].learnt_ms, key->learnt_ms);
	assert_int_equal(row->threads, expected->threads);
	assert_int_equal(row->cpus, expected->cpus);
	assert_string_equal(row->kpi, expected->kpi);
	assert_int_equal(row->origin, expected->origin);
	for (enum feature feature = 0; feature < FEATURE_COUNT; feature++)
		assert_true(isnan(expected->features[feature]) ?
				    isnan(row->features[feature]) :
				    row->features[feature] == expected->features[feature]);
	assert_int_equal(row->count, expected->count);
	for (size_t cell = 0; cell < expected->count; cell++)
		assert_true(row_rate(row, &expected->cells[cell].knobs) ==
			    expected->cells[cell].rate);
}

static void every_row_has_its_key_features_and_cells(void **state)
{
	static struct past_cell searched[] = {
		{ { .backend = CORELEND_BACKEND_TINYSTM }, 1.5e6 },
		{ { .backend = CORELEND_BACKEND_NOREC,
		    .threads = 4,
		    .placement = CORELEND_PLACEMENT_COMPACT },
		  2.25e6 },
		{ { .backend = CORELEND_BACKEND_HTM,
		    .budget = 5,
		    .capacity = CORELEND_CAPACITY_HALVE,
		    .threads = 6,
		    .placement = CORELEND_PLACEMENT_SPREAD },
		  0.125 },
	};
	static struct past_cell locked = { { .backend = CORELEND_BACKEND_LOCK, .threads = 1 }, 42 };
	static const struct workload_key expected_keys[] = {
		{ 1000, "1x4x8", "5f3a", "tree", 1700000002000 },
		{ 1000, "2x8x16", "", "bank", 1700000001000 },
		{ 1001, "1x4x8", "5f3a", "tree", 1700000003000 },
	};
	static const struct row expected_rows[] = {
		{ 8, 6, "updates", ORIGIN_SEARCH, false, { 0.25, 0.5, 12, 3, 80 }, searched, 3 },
		{ 2, 16, "runs", ORIGIN_PROFILE, false, { NAN, NAN, NAN, NAN, NAN }, &locked, 1 },
		{ 4, 8, "commits", ORIGIN_PARTIAL, false, { 0, 1, NAN, 2, 60 }, &locked, 1 },
	};

	assert_true(store_visit(&store, &(struct store_filter){ .uid = 1000 }, collect, NULL));
	assert_int_equal(row_count, 2);
	assert_true(store_visit(&store, &(struct store_filter){ .uid = 1001 }, collect, NULL));
	assert_int_equal(row_count, 3);
	for (size_t index = 0; index < 3; index++)
		expect_row(index, &expected_keys[index], &expected_rows[index]);
}

static void the_policy_has_its_values_and_no_others(void **state)
{
	static const struct workload_key key = { 1000, "1x4x8", "c0de", "compress", 0 };
	static const struct q_table expected = {
		.values[0][CORELEND_OPTION_DISPATCH] = { -0.25F, 3 },
		.values[431][CORELEND_OPTION_DECLINE] = { 0.125F, 1 },
		.values[863][CORELEND_OPTION_DISPATCH] = { 0.75F, 40 },
	};
	static struct q_table table;

	assert_true(store_get_policy(&store, &key, &table));
	assert_memory_equal(table.values, expected.values, sizeof(table.values));
}

static void expect_verdict(const struct team_verdict *verdict, uint32_t key, bool serial,
			   double region_ns)
{
	assert_int_equal(verdict->key, key);
	assert_int_equal(verdict->serial, serial);
	assert_true(verdict->region_ns == region_ns);
}

static void teams_have_their_sizes_for_each_cpu_count(void **state)
{
	static const struct workload_key key = { 1000, "1x4x8", "beef", "stencil", 0 };
	struct team_model model;

	assert_true(store_get_teams(&store, &key, 8, &model));
	assert_int_equal(model.width, 6);
	assert_int_equal(model.count, 2);
	expect_verdict(&model.verdicts[0], 0xfedcba98, true, 1500);
	expect_verdict(&model.verdicts[1], 7, false, 2.5e6);

	assert_true(store_get_teams(&store, &key, 4, &model));
	assert_int_equal(model.width, 0);
	assert_int_equal(model.count, 1);
	expect_verdict(&model.verdicts[0], 7, true, 4e6);
}

static void it_gains_a_table_of_loops_with_the_first_that_is_put(void **state)
{
	static const struct workload_key key = { 1000, "1x4x8", "", "gemm", 1 };
	static const struct loop_policy learnt = {
		.loops[0] = { 7, LOOP_IS_EARLY | 5, 1, { { 0.5F, 3 } } }
	};
	static struct loop_policy policy;

	assert_true(store_get_loops(&store, &key, &policy));
	assert_int_equal(policy.loops[0].key, 0);
	assert_true(store_put_loops(&store, &key, &learnt) && store_commit(&store));
	store_close(&store);
	assert_true(store_open(&store, path, false, 0) && store_get_loops(&store, &key, &policy));
	assert_int_equal(policy.loops[0].options[0].visits, 3);
	assert_int_equal(policy.loops[0].remedies, learnt.loops[0].remedies);
	the_policy_has_its_values_and_no_others(state);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_row_has_its_key_features_and_cells),
		cmocka_unit_test(the_policy_has_its_values_and_no_others),
		cmocka_unit_test(teams_have_their_sizes_for_each_cpu_count),
		cmocka_unit_test(it_gains_a_table_of_loops_with_the_first_that_is_put),
	};

	return cmocka_run_group_tests(tests, open_copy, remove_copy);
}
