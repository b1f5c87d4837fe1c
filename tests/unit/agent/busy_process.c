// SPDX-License-Identifier: MIT
/* A process's averages and states, from entries of "sched" that are made up. */
#include "agent/observer/busy_process.h"
#include "common/units.h"
#include "tests/unit/unit.h"

#define PERIOD (100 * MILLISECOND)

static struct busy_process process;
static struct corelend_sched_sample sample;
static uint64_t now_ns;

static int reset(void **state)
{
	process = (struct busy_process){ .pid = 7 };
	now_ns = SECOND;
	sample = (struct corelend_sched_sample){ .since_ns = now_ns, .time_ns = now_ns };
	return !busy_process_update(&process, &sample, now_ns);
}

/* Each is in threads. Returns whether it is still busy. */
static bool live(int periods, double running, double waiting, double spinning)
{
	bool busy = true;

	while (periods--) {
		now_ns += PERIOD;
		if (running)
			sample.time_ns = now_ns;
		sample.run_ns += running * PERIOD;
		sample.wait_ns += waiting * PERIOD;
		sample.spin_ns += spinning * PERIOD;
		busy = busy_process_update(&process, &sample, now_ns);
	}
	return busy;
}

static void expect_states(const char *text)
{
	assert_string_equal(busy_states(&process).text, text);
}

static void states_follow_the_recent_past(void **state)
{
	assert_true(live(1, 1, 1, 0.8));
	expect_states("starved,spinning");
	assert_int_equal(process.threads, 2);
	live(100, 1, 1, 0.8);
	live(8, 2, 0, 0);
	expect_states("-");
	live(20, 2, 0.1, 0.2);
	expect_states("-");
	live(20, 2, 0, 0);
	live(1, 2, 0, 0.5);
	expect_states("spinning");
}

static void two_ticks_at_a_lock_are_no_spinning(void **state)
{
	live(1, 0.2, 0, 0.08);
	expect_states("-");
}

static void a_sleeper_loses_its_states_and_then_its_place(void **state)
{
	live(3, 1, 1, 1);
	assert_true(live(7, 0, 0, 0));
	expect_states("-");
	assert_false(live(3, 0, 0, 0));
}

static void one_that_seldom_gets_a_cpu_stays_starved(void **state)
{
	live(1, 0.04, 0.96, 0);
	live(4, 0, 0, 0);
	live(1, 0.04, 4.96, 0);
	assert_true(live(15, 0, 0, 0));
	expect_states("starved");
}

static void exec_starts_afresh(void **state)
{
	live(5, 1, 1, 1);
	sample = (struct corelend_sched_sample){ .since_ns = now_ns, .time_ns = now_ns };
	live(2, 1, 0, 0);
	expect_states("-");
	assert_int_equal(process.spin_ns, 0);
}

static void use_quota(double cpus)
{
	static struct quotas quotas = { 1, { { .group = 5, .exact = 0.5 } } };

	live(5, 0.5, 0.5, 0);
	assert_true(busy_process_needs_quotas(&process, now_ns));
	quotas.levels[0].used_ns += cpus * 5 * PERIOD;
	quotas.levels[0].read_ns = now_ns;
	busy_process_note_quotas(&process, &quotas, now_ns);
}

static void only_a_quota_that_is_used_up_throttles(void **state)
{
	use_quota(0.2);
	use_quota(0.2);
	expect_states("starved");
	use_quota(0.5);
	expect_states("throttled");
}

#define TEST(name) cmocka_unit_test_setup(name, reset)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(states_follow_the_recent_past),
		TEST(two_ticks_at_a_lock_are_no_spinning),
		TEST(a_sleeper_loses_its_states_and_then_its_place),
		TEST(one_that_seldom_gets_a_cpu_stays_starved),
		TEST(exec_starts_afresh),
		TEST(only_a_quota_that_is_used_up_throttles),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
