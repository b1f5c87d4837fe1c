// SPDX-License-Identifier: MIT
/* The choice between limited and untuned, for simulated programs whose speed is known in each. */
#include "common/learn/openmp/wait_policy.h"

#include "common/units.h"
#include "tests/unit/unit.h"

#define STEP (100 * MICROSECOND)
#define TRIAL_ROUND (3 * MILLISECOND)
#define RESTING_ROUND (60 * MILLISECOND)
#define QUOTA_PERIOD (100 * MILLISECOND)

/* While the program runs: waits a second, the CPUs that it uses, and sleeps a second. */
struct way {
	double rate, usage, sleeps;
};

static struct program {
	struct wait_policy policy;
	struct wait_policy_sample sample;
	double done, slept, budget_ns;
	uint64_t due_ns;
} program;

static int start(void **state)
{
	program =
		(struct program){ .sample = { .totals.ns = SECOND, .capacity = 2, .threads = 2 } };
	return 0;
}

static void set_quota(double cpus, uint64_t phase_ns)
{
	start(NULL);
	program.sample.capacity = cpus;
	program.sample.throttled = true;
	program.sample.totals.ns += phase_ns;
	program.budget_ns = cpus * (QUOTA_PERIOD - phase_ns);
}

/* Returns the percentage of its running time in which it was untuned. */
static unsigned int run(unsigned int milliseconds, struct way untuned, struct way limited)
{
	struct wait_policy_totals *totals = &program.sample.totals;
	unsigned int steps = 0, untuned_steps = 0;

	for (uint64_t end_ns = totals->ns + milliseconds * MILLISECOND; totals->ns < end_ns;
	     totals->ns += STEP) {
		struct way way;

		if (totals->ns >= program.due_ns) {
			totals->waits = program.done;
			totals->sleeps = 1 + program.slept;
			wait_policy_step(&program.policy, &program.sample);
			program.due_ns = totals->ns +
					 (program.policy.stage ? TRIAL_ROUND : RESTING_ROUND);
		}
		if (!(totals->ns % QUOTA_PERIOD))
			program.budget_ns = program.sample.capacity * QUOTA_PERIOD;
		if (program.sample.throttled && program.budget_ns <= 0)
			continue;
		way = wait_policy_is_untuned(&program.policy) ? untuned : limited;
		steps++;
		untuned_steps += wait_policy_is_untuned(&program.policy);
		program.done += way.rate * STEP / SECOND;
		program.slept += way.sleeps * STEP / SECOND;
		program.budget_ns -= way.usage * STEP;
		totals->cpu_ns += way.usage * STEP;
	}
	return steps ? 100 * untuned_steps / steps : 0;
}

#define WAY(...) ((struct way){ .rate = __VA_ARGS__ })

static void short_regions_spin_beside_a_light_neighbour(void **state)
{
	assert_in_range(run(1000, WAY(7400, 1.6), WAY(5800, 1.2)), 95, 100);
	assert_in_range(run(30000, WAY(7400, 1.6), WAY(5800, 1.2)), 97, 100);
}

static void they_sleep_beside_a_heavy_one(void **state)
{
	assert_in_range(run(1000, WAY(3600, 1), WAY(6300, 1)), 0, 5);
	assert_in_range(run(30000, WAY(3600, 1), WAY(6300, 1)), 0, 2);
}

static void untuned_wins_a_tie(void **state)
{
	assert_in_range(run(5000, WAY(20000, 1), WAY(20400, 1)), 95, 100);
}

static void a_quota_is_judged_wherever_its_period_falls(void **state)
{
	for (uint64_t phase_ns = 0; phase_ns < QUOTA_PERIOD; phase_ns += MILLISECOND) {
		set_quota(1, phase_ns);
		assert_in_range(run(2000, WAY(12000, 2), WAY(6000, 1.4)), 93, 100);
		/* Spinning starts more regions while it runs, and fewer in a period. */
		set_quota(1, phase_ns);
		assert_in_range(run(2000, WAY(12000, 2), WAY(10000, 1.1)), 0, 8);
		/* Sleeping takes less CPU time for each, and leaves a part of the quota unused. */
		set_quota(1.9, phase_ns);
		assert_in_range(run(2000, WAY(12000, 2), WAY(8000, 1.1)), 93, 100);
	}
}

static void spinning_on_anothers_share_does_not_win(void **state)
{
	program.sample.capacity = 1;
	program.sample.limits_usually_win = true;
	assert_int_equal(run(300, WAY(7000, 1.5), WAY(6000, 1)), 0);
	assert_in_range(run(5000, WAY(7000, 1.5), WAY(6000, 1)), 1, 2);
}

static void untuned_can_win_where_it_seldom_does(void **state)
{
	program.sample.capacity = 1.6;
	program.sample.limits_usually_win = true;
	run(500, WAY(9000, 1.6), WAY(6000, 1));
	assert_in_range(run(5000, WAY(9000, 1.6), WAY(6000, 1)), 97, 100);
}

static void rare_waits_sleep(void **state)
{
	assert_int_equal(run(5000, WAY(100, 2), WAY(200, 1, 400)), 0);
	assert_int_equal(program.policy.verdict, WAIT_POLICY_RARE);
}

static void frequent_sleeps_that_cannot_be_judged_are_not_imposed(void **state)
{
	assert_in_range(run(10000, WAY(10, 2), WAY(10, 1, 50000)), 90, 100);
}

static void a_neighbour_that_grows_is_followed_at_once(void **state)
{
	run(5000, WAY(7400, 1.6), WAY(5800, 1.2));
	run(300, WAY(300, 1), WAY(6300, 1));
	assert_int_equal(run(200, WAY(300, 1), WAY(6300, 1)), 0);
}

static void a_serial_phase_changes_nothing(void **state)
{
	for (int phase = 0; phase < 20; phase++) {
		assert_in_range(run(330, WAY(9000, 2), WAY(6000, 1.2)), 75, 100);
		run(170, WAY(0, 1), WAY(0, 1));
	}
}

static void a_verdict_does_not_hold_for_ever(void **state)
{
	run(10000, WAY(10000, 2), WAY(5000, 1));
	run(3500, WAY(10000, 2), WAY(50000, 1));
	assert_in_range(run(6000, WAY(10000, 2), WAY(50000, 1)), 0, 3);
	run(3500, WAY(90000, 2), WAY(50000, 1));
	assert_in_range(run(6000, WAY(90000, 2), WAY(50000, 1)), 97, 100);
}

static void a_program_that_stops_ends_its_trial(void **state)
{
	set_quota(1, 0);
	run(1200, WAY(0), WAY(0));
	assert_int_equal(program.policy.stage, WAIT_POLICY_RESTING);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(short_regions_spin_beside_a_light_neighbour, start),
		cmocka_unit_test_setup(they_sleep_beside_a_heavy_one, start),
		cmocka_unit_test_setup(untuned_wins_a_tie, start),
		cmocka_unit_test_setup(a_quota_is_judged_wherever_its_period_falls, start),
		cmocka_unit_test_setup(spinning_on_anothers_share_does_not_win, start),
		cmocka_unit_test_setup(untuned_can_win_where_it_seldom_does, start),
		cmocka_unit_test_setup(rare_waits_sleep, start),
		cmocka_unit_test_setup(frequent_sleeps_that_cannot_be_judged_are_not_imposed,
				       start),
		cmocka_unit_test_setup(a_neighbour_that_grows_is_followed_at_once, start),
		cmocka_unit_test_setup(a_serial_phase_changes_nothing, start),
		cmocka_unit_test_setup(a_verdict_does_not_hold_for_ever, start),
		cmocka_unit_test_setup(a_program_that_stops_ends_its_trial, start),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
