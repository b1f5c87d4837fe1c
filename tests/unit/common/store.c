// SPDX-License-Identifier: MIT
#include "common/store/store.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/unit/unit.h"

#define PATIENT_MS 60000

static const struct workload_key tree = { 1000, "1x4x8", "abcd", "tree", 1 };
static struct past_cell cells[] = {
	{ { .backend = CORELEND_BACKEND_TINYSTM }, 1.5e6 },
	{ { .backend = CORELEND_BACKEND_HTM,
	    .budget = 5,
	    .capacity = CORELEND_CAPACITY_HALVE,
	    .threads = 6,
	    .placement = CORELEND_PLACEMENT_SPREAD },
	  0.1 },
};
static const struct row sample = {
	8, 8, "updates", ORIGIN_SEARCH, false, { 0.25, 1, NAN, 2, 80 }, cells, 2,
};

static char path[64];
static struct store store;
static struct rows found;

static int start(void **state)
{
	snprintf(path, sizeof(path), P_tmpdir "/corelend-test-%d.db", getpid());
	unlink(path);
	return !store_open(&store, path, true, PATIENT_MS);
}

static int stop(void **state)
{
	rows_free(&found);
	store_close(&store);
	return unlink(path);
}

static bool collect(void *context, const struct workload_key *key, struct row *row)
{
	found.rows = reallocarray(found.rows, found.count + 1, sizeof(*row));
	found.rows[found.count++] = *row;
	return true;
}

static size_t find(struct store_filter filter)
{
	rows_free(&found);
	assert_true(store_visit(&store, &filter, collect, NULL));
	return found.count;
}

static void reopen(void)
{
	store_close(&store);
	assert_true(store_open(&store, path, false, PATIENT_MS));
}

static void a_row_comes_back_whole_once_committed(void **state)
{
	assert_true(store_put(&store, &tree, &sample, STORE_LEARN));
	reopen();
	assert_int_equal(find((struct store_filter){ .uid = tree.uid }), 0);
	assert_true(store_put(&store, &tree, &sample, STORE_LEARN) && store_commit(&store));
	reopen();
	assert_int_equal(find((struct store_filter){ .uid = tree.uid }), 1);
	assert_string_equal(found.rows->kpi, "updates");
	assert_int_equal(found.rows->count, 2);
	assert_true(row_rate(found.rows, &cells[0].knobs) == cells[0].rate);
	assert_true(row_rate(found.rows, &cells[1].knobs) == cells[1].rate);
	assert_true(found.rows->features[FEATURE_ABORT_RATE] == 0.25);
	assert_true(isnan(found.rows->features[FEATURE_READ_SET]));
}

static void rows_reach_only_their_user_machine_and_shape(void **state)
{
	const struct store_filter mine = { tree.uid, "1x4x8", "abcd", "renamed", false, 8, 12, 0 };
	struct store_filter other[] = { mine, mine, mine, mine, mine };

	other[0].uid = 0;
	other[1].machine = "1x8x8";
	other[2].cpus = 4;
	other[3].threads = 16;
	other[4].build = "abce";
	other[4].own_only = true;
	assert_true(store_put(&store, &tree, &sample, STORE_LEARN));
	for (size_t index = 0; index < sizeof(other) / sizeof(mine); index++)
		assert_int_equal(find(other[index]), 0);
	assert_int_equal(find(mine), 1);
	assert_true(found.rows->own);
	other[4].own_only = false;
	assert_int_equal(find(other[4]), 1);
	assert_false(found.rows->own);
}

static void merging_keeps_and_replacing_replaces(void **state)
{
	struct past_cell changed[] = { { cells[0].knobs, 7 }, { { .threads = 3 }, 9 } };
	struct row row = sample;

	row.cells = changed;
	assert_true(store_put(&store, &tree, &sample, STORE_LEARN));
	assert_true(store_put(&store, &tree, &row, STORE_MERGE));
	assert_int_equal(find((struct store_filter){ .uid = tree.uid }), 1);
	assert_int_equal(found.rows->count, 3);
	assert_true(row_rate(found.rows, &cells[0].knobs) == cells[0].rate);
	assert_true(store_put(&store, &tree, &row, STORE_REPLACE));
	assert_int_equal(find((struct store_filter){ .uid = tree.uid }), 1);
	assert_int_equal(found.rows->count, 2);
	assert_true(row_rate(found.rows, &cells[0].knobs) == 7);
}

static void many_runs_push_out_neither_the_verdict_nor_an_import(void **state)
{
	struct workload_key key = tree;
	struct row row = sample;

	assert_true(store_put(&store, &key, &row, STORE_LEARN));
	key.learnt_ms++;
	row.origin = ORIGIN_PROFILE;
	assert_true(store_put(&store, &key, &row, STORE_REPLACE));
	row.origin = ORIGIN_RECOGNISED;
	while (++key.learnt_ms < 100)
		assert_true(store_put(&store, &key, &row, STORE_LEARN));
	assert_int_equal(find((struct store_filter){ .uid = tree.uid }), 33);
	assert_int_equal(found.rows[31].origin, ORIGIN_PROFILE);
	assert_int_equal(found.rows[32].origin, ORIGIN_SEARCH);
}

static void a_policy_comes_back_to_its_own_program_until_forgotten(void **state)
{
	static struct q_table learnt, loaded, fresh;
	struct workload_key strangers[] = { tree, tree };
	int64_t count;

	strangers[0].uid++;
	strangers[1].build[0]++;
	q_table_init(&fresh);
	loaded = learnt = fresh;
	learnt.values[9][1] = (struct q_value){ 0.75F, 3 };
	assert_true(store_put_policy(&store, &tree, &learnt));
	learnt.values[9][1] = (struct q_value){ -0.1F, 40 };
	assert_true(store_put_policy(&store, &tree, &learnt) && store_commit(&store));
	reopen();
	assert_true(store_get_policy(&store, &strangers[0], &loaded));
	assert_true(store_get_policy(&store, &strangers[1], &loaded));
	assert_memory_equal(&loaded, &fresh, sizeof(loaded));
	assert_true(store_get_policy(&store, &tree, &loaded));
	assert_memory_equal(&loaded, &learnt, sizeof(loaded));

	assert_true(store_forget(&store, tree.uid, "tree", &count));
	assert_int_equal(count, 1);
	loaded = fresh;
	assert_true(store_get_policy(&store, &tree, &loaded));
	assert_memory_equal(&loaded, &fresh, sizeof(loaded));
}

static int64_t choices_listed;

static void add_choices(const char *name, const char *build, int64_t choices)
{
	choices_listed += choices;
}

static void a_policy_of_another_layout_is_passed_over_and_then_replaced(void **state)
{
	static const char older[] =
		"INSERT INTO policies VALUES (1, 1000, '1x4x8', 'abcd', 'tree', 1, '3x8x4x4:2');"
		"INSERT INTO option_values VALUES (1, 9, 1, -0.5, 100);";
	static struct q_table loaded, fresh;

	assert_int_equal(sqlite3_exec(store.database, older, NULL, NULL, NULL), SQLITE_OK);
	reopen();
	q_table_init(&fresh);
	loaded = fresh;
	assert_true(store_get_policy(&store, &tree, &loaded));
	assert_memory_equal(&loaded, &fresh, sizeof(loaded));
	assert_true(store_visit_policies(&store, tree.uid, add_choices));
	assert_int_equal(choices_listed, 100);

	loaded.values[9][1].visits = 7;
	assert_true(store_put_policy(&store, &tree, &loaded) && store_commit(&store));
	assert_true(store_visit_policies(&store, tree.uid, add_choices));
	assert_int_equal(choices_listed, 107);
}

static _Noreturn void write_rows(int64_t first, int64_t count, int progress)
{
	struct workload_key key = tree;
	struct store own;
	bool sound = store_open(&own, path, true, PATIENT_MS);

	for (key.learnt_ms = first; sound && key.learnt_ms < first + count; key.learnt_ms++)
		sound = store_put(&own, &key, &sample, STORE_MERGE) && store_commit(&own) &&
			(progress < 0 || write(progress, "", 1) == 1);
	_exit(!sound);
}

static void writers_that_race_to_create_it_lose_nothing(void **state)
{
	int status;

	store_close(&store);
	unlink(path);
	for (int writer = 0; writer < 4; writer++)
		if (!fork())
			write_rows(writer * 100, 10, -1);
	while (wait(&status) > 0)
		assert_int_equal(status, 0);
	reopen();
	assert_int_equal(find((struct store_filter){ .uid = tree.uid }), 40);
}

static void a_killed_writer_leaves_whole_rows(void **state)
{
	struct seed seed = seeded(8);
	size_t committed = 0;

	store_close(&store);
	for (int round = 0; round < 20; round++) {
		int progress[2];
		pid_t writer;
		char byte;

		assert_int_equal(pipe(progress), 0);
		writer = fork();
		if (!writer)
			write_rows(round * 1000000, 1000000, progress[1]);
		close(progress[1]);
		committed += read(progress[0], &byte, 1);
		usleep(below(&seed, 3000));
		kill(writer, SIGKILL);
		waitpid(writer, NULL, 0);
		while (read(progress[0], &byte, 1) == 1)
			committed++;
		close(progress[0]);
	}
	reopen();
	assert_in_range(find((struct store_filter){ .uid = tree.uid }), committed, committed + 20);
	for (size_t index = 0; index < found.count; index++)
		assert_int_equal(found.rows[index].count, 2);
}

static void loops_add_up_within_a_bound_until_forgotten(void **state)
{
	static struct loop_policy learnt, policy;
	struct workload_key key = tree;
	int64_t count;

	learnt.loops[5] =
		(struct loop_values){ UINT64_MAX, 1ULL << 53, 2, { { 0.5F, 3 }, { NAN, 1 } } };
	assert_true(store_put_loops(&store, &key, &learnt));
	learnt.loops[5].key = 7;
	key.learnt_ms++;
	assert_true(store_put_loops(&store, &key, &learnt) &&
		    store_get_loops(&store, &key, &policy));
	assert_int_equal(policy.loops[0].key, 7);
	assert_int_equal(policy.loops[1].key, UINT64_MAX);
	assert_int_equal(policy.loops[1].remedies, 1ULL << 53);
	assert_int_equal(policy.loops[1].warmup_shift, 2);
	assert_true(policy.loops[1].options[0].value == 0.5F && !policy.loops[1].options[1].visits);
	key.uid++;
	assert_true(store_get_loops(&store, &key, &policy) && !policy.loops[0].key);

	for (unsigned int round = 0; round < 17; round++, key.learnt_ms++) {
		for (size_t index = 0; index < LOOP_POLICY_LOOPS; index++) {
			learnt.loops[index].key = 1 + round * LOOP_POLICY_LOOPS + index;
			for (size_t option = 0; option < LOOP_OPTIONS; option++)
				learnt.loops[index].options[option] = (struct q_value){ 1, 1 };
		}
		assert_true(store_put_loops(&store, &key, &learnt));
	}
	assert_true(store_get_loops(&store, &key, &policy));
	assert_int_equal(policy.loops[0].key, learnt.loops[0].key);
	assert_true(store_forget(&store, key.uid, "tree", &count));
	assert_int_equal(count, 8192);
	assert_true(store_get_loops(&store, &tree, &policy) && policy.loops[1].key);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)
	const struct CMUnitTest tests[] = {
		TEST(a_row_comes_back_whole_once_committed),
		TEST(rows_reach_only_their_user_machine_and_shape),
		TEST(merging_keeps_and_replacing_replaces),
		TEST(many_runs_push_out_neither_the_verdict_nor_an_import),
		TEST(a_policy_comes_back_to_its_own_program_until_forgotten),
		TEST(a_policy_of_another_layout_is_passed_over_and_then_replaced),
		TEST(loops_add_up_within_a_bound_until_forgotten),
		TEST(writers_that_race_to_create_it_lose_nothing),
		TEST(a_killed_writer_leaves_whole_rows),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
