// SPDX-License-Identifier: MIT
/* The retry, capacity and fallback logic of htm and hybrid, on scripted aborts. */
#include "lib/tm/norec.h"
#include "tests/unit/tm/support/support.h"

#define CONFLICT (TM_RTM_CONFLICT | TM_RTM_RETRY)

static const uint32_t backends[] = { CORELEND_BACKEND_HTM, CORELEND_BACKEND_HYBRID };
static const uint32_t started = TM_RTM_STARTED;
static uint64_t word;

/* Runs a transaction on a script, and returns how many attempts it made in hardware. */
static size_t attempts_on(const uint32_t *statuses, size_t count)
{
	uint64_t before = word, aborts = corelend_client_counts()->aborts;
	uint64_t software_aborts = aborts - corelend_client_counts()->hardware_aborts;

	rtm_script = (struct rtm_script){ .statuses = statuses, .count = count };
	increment(&word);
	assert_int_equal(word, before + 1);
	assert_false(rtm_script.active || tm_global_lock.held);
	assert_int_equal(corelend_client_counts()->aborts - software_aborts,
			 corelend_client_counts()->hardware_aborts);
	assert_int_equal(corelend_client_counts()->aborts - aborts,
			 rtm_script.attempts - rtm_script.commits);
	return rtm_script.attempts;
}

static void retries_until_it_starts(void **state)
{
	const uint32_t script[] = { CONFLICT, TM_RTM_RETRY, TM_RTM_EXPLICIT, TM_RTM_STARTED };

	for (size_t index = 0; index < ARRAY_SIZE(backends); index++) {
		decide(.backend = backends[index], .budget = 4);
		assert_int_equal(attempts_on(script, ARRAY_SIZE(script)), 4);
		assert_int_equal(rtm_script.commits, 1);
	}
}

static void stops_when_the_hardware_sees_no_point_in_a_retry(void **state)
{
	const uint32_t script[] = { CONFLICT, TM_RTM_CONFLICT, TM_RTM_STARTED };

	for (size_t index = 0; index < ARRAY_SIZE(backends); index++) {
		decide(.backend = backends[index], .budget = 20);
		assert_int_equal(attempts_on(script, ARRAY_SIZE(script)), 2);
		assert_int_equal(rtm_script.commits, 0);
	}
}

/* Hardware aborts until the uninstrumented code has run once outside it. Returns how often. */
static int aborts_until_bound(void)
{
	static const uint32_t fault;
	int aborts = 1;

	for (; aborts <= 1000; aborts++) {
		rtm_script = (struct rtm_script){ .statuses = &fault, .count = 1 };
		if (increment(&word) == ITM_RUN_UNINSTRUMENTED)
			break;
	}
	return aborts;
}

static void hybrid_lets_a_function_be_bound_lazily(void **state)
{
	int aborts = 0;

	decide(.backend = CORELEND_BACKEND_HYBRID);
	/* A sample runs instrumented in any case, and may take one of the chances. */
	assert_in_range(aborts_until_bound(), 1, 2);
	for (int function = 0; function < 20; function++) {
		aborts = aborts_until_bound();
		assert_in_range(aborts, 1, 1000);
	}
	assert_in_range(aborts, 256, 1000);
}

static void falls_back_when_the_budget_is_spent(void **state)
{
	for (size_t index = 0; index < ARRAY_SIZE(backends); index++) {
		for (uint32_t budget = 0; budget <= CORELEND_MAX_BUDGET; budget++) {
			decide(.backend = backends[index], .budget = budget);
			assert_int_equal(attempts_on(NULL, 0), budget ?: 5);
			assert_int_equal(rtm_script.commits, 0);
		}
	}
}

static void capacity_aborts_follow_the_policy(void **state)
{
	static const size_t expected[CORELEND_CAPACITY_COUNT] = {
		[CORELEND_CAPACITY_GIVE_UP] = 2,
		[CORELEND_CAPACITY_DECREASE] = 20,
		/* The budgets are 20, 19, 9, 4, 2 and 1. */
		[CORELEND_CAPACITY_HALVE] = 6,
	};
	uint32_t script[CORELEND_MAX_BUDGET] = { CONFLICT };

	for (size_t index = 1; index < ARRAY_SIZE(script); index++)
		script[index] = TM_RTM_CAPACITY;
	for (size_t index = 0; index < ARRAY_SIZE(backends); index++) {
		for (uint32_t policy = 0; policy < CORELEND_CAPACITY_COUNT; policy++) {
			decide(.backend = backends[index], .budget = 20, .capacity = policy);
			assert_int_equal(attempts_on(script, ARRAY_SIZE(script)), expected[policy]);
		}
	}
}

static void only_the_fallback_of_htm_takes_the_lock(void **state)
{
	decide(.backend = CORELEND_BACKEND_HTM);
	for (size_t starts = 0; starts <= 1; starts++) {
		rtm_script = (struct rtm_script){ .statuses = &started, .count = starts };
		_ITM_beginTransaction(ORDINARY);
		assert_int_equal(tm_global_lock.held, !starts);
		_ITM_commitTransaction();
	}
}

static void cancel_in_hardware_is_undone_and_ends_it(void **state)
{
	for (size_t index = 0; index < ARRAY_SIZE(backends); index++) {
		decide(.backend = backends[index]);
		rtm_script = (struct rtm_script){ .statuses = &started, .count = 1 };
		word = 1;
		if (!(_ITM_beginTransaction(MAY_CANCEL) & ITM_SKIP_CANCELLED)) {
			_ITM_WU8(&word, 2);
			_ITM_abortTransaction(ITM_CANCEL);
		}
		assert_int_equal(word, 1);
		assert_int_equal(rtm_script.commits, 1);
	}
}

static void software_writer_keeps_hardware_out(void **state)
{
	decide(.backend = CORELEND_BACKEND_HYBRID);
	rtm_script = (struct rtm_script){ 0 };
	assert_true(_ITM_beginTransaction(ORDINARY) & ITM_RUN_INSTRUMENTED);
	_ITM_RU8(&word);
	assert_false(tm_global_lock.held);
	tm_self->backend->claim(tm_self, &word);
	assert_true(tm_global_lock.held);
	_ITM_commitTransaction();
	assert_false(tm_global_lock.held || tm_norec_lock.sequence & 1);
}

static void hardware_commit_invalidates_software_reader(void **state)
{
	static struct rival rival = { .words = { &word }, .in_hardware = true };
	static int attempts;

	decide(.backend = CORELEND_BACKEND_HYBRID);
	rtm_script = (struct rtm_script){ 0 };
	word = 0;
	_ITM_beginTransaction(ORDINARY);
	if (!attempts++) {
		_ITM_RU8(&word);
		let_rival_commit(&rival);
		assert_false(load_acquire(&rival.returned));
	}
	assert_int_equal(_ITM_RU8(&word), 1);
	_ITM_commitTransaction();
	pthread_join(rival.thread, NULL);
	assert_int_equal(attempts, 2);
}

static void hardware_alone_leaves_the_sequence(void **state)
{
	uint64_t sequence = tm_norec_lock.sequence;

	decide(.backend = CORELEND_BACKEND_HYBRID);
	assert_int_equal(attempts_on(&started, 1), 1);
	assert_int_equal(tm_norec_lock.sequence, sequence);
}

static void without_rtm_they_mean_untuned(void **state)
{
	rtm_present = false;
	for (size_t index = 0; index < ARRAY_SIZE(backends); index++) {
		assert_false(tm_runnable_backends() & 1U << backends[index]);
		decide(.backend = backends[index], .threads = 2);
		assert_int_equal(attempts_on(&started, 1), 0);
		assert_true(tm_configuration.untuned && tm_configuration.slots == TM_MOST_SLOTS);
	}
	rtm_present = true;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(retries_until_it_starts),
		cmocka_unit_test(stops_when_the_hardware_sees_no_point_in_a_retry),
		cmocka_unit_test(hybrid_lets_a_function_be_bound_lazily),
		cmocka_unit_test(falls_back_when_the_budget_is_spent),
		cmocka_unit_test(capacity_aborts_follow_the_policy),
		cmocka_unit_test(only_the_fallback_of_htm_takes_the_lock),
		cmocka_unit_test(cancel_in_hardware_is_undone_and_ends_it),
		cmocka_unit_test(software_writer_keeps_hardware_out),
		cmocka_unit_test(hardware_commit_invalidates_software_reader),
		cmocka_unit_test(hardware_alone_leaves_the_sequence),
		cmocka_unit_test(without_rtm_they_mean_untuned),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
