// SPDX-License-Identifier: MIT
/* Who runs in a tick, and whether there are turns at all, on simulated machines. */
#include <sys/param.h>

#include "common/cpus.h"
#include "common/learn/gang/turn_trial.h"
#include "common/learn/gang/turns.h"
#include "tests/unit/unit.h"

#define TICK (5 * MILLISECOND)
#define MOST 8

static struct gang_member members[MOST];
static size_t count;

static int reset(void **state)
{
	count = 0;
	return 0;
}

static struct gang_member *add(unsigned int width, unsigned int first_cpu, unsigned int last_cpu)
{
	members[count] = (struct gang_member){ .width = width, .spins = true };
	for (unsigned int cpu = first_cpu; cpu <= last_cpu; cpu++)
		cpus_add(&members[count].mask, cpu);
	return &members[count++];
}

static bool plan(void)
{
	struct gang_member *list[MOST];

	for (size_t index = 0; index < count; index++)
		list[index] = &members[index];
	return gang_plan_turns(list, count, TICK);
}

static unsigned int count_running(void)
{
	unsigned int running = 0;

	for (size_t index = 0; index < count; index++)
		running += members[index].running;
	return running;
}

static void teams_that_fit_side_by_side_take_no_turns(void **state)
{
	add(64, 0, 127);
	add(32, 0, 127);
	add(32, 96, 127);
	add(8, 200, 207);
	assert_false(plan());
	members[1].width++;
	assert_true(plan());
	assert_true(members[3].running);
}

static void narrow_masks_compete_on_an_idle_machine(void **state)
{
	add(2, 4, 5);
	add(2, 4, 5);
	add(4, 0, 63);
	for (int tick = 0; tick < 50; tick++) {
		assert_true(plan());
		assert_true(members[0].running != members[1].running);
		assert_true(members[2].running);
	}
}

static void a_team_that_is_too_wide_still_runs(void **state)
{
	add(16, 0, 3);
	assert_false(plan());
	add(16, 0, 3);
	assert_true(plan());
	assert_int_equal(count_running(), 1);
}

static void serial_phases_overlap(void **state)
{
	for (int index = 0; index < 3; index++)
		add(1, 0, 1);
	assert_false(plan());
}

static void a_process_that_computes_takes_up_cpus_and_never_waits(void **state)
{
	add(4, 0, 7);
	add(4, 0, 7);
	add(3, 0, 7)->spins = false;
	for (int tick = 0; tick < 50; tick++) {
		plan();
		assert_true(members[0].waits != members[1].waits);
		assert_false(members[2].waits);
	}
}

static void a_sleeper_gives_up_its_turn_and_goes_first_when_it_wakes(void **state)
{
	struct gang_member *sleeper = add(2, 0, 1);

	add(2, 0, 1);
	add(2, 0, 1);
	while (!sleeper->running)
		plan();
	for (int ticks = 30; ticks < 60; ticks++) {
		sleeper->width = 0;
		for (int tick = 0; tick < ticks; tick++) {
			plan();
			assert_int_equal(count_running(), 1);
			assert_false(sleeper->running || sleeper->waits);
		}
		sleeper->width = 2;
		plan();
		assert_true(sleeper->running);
	}
}

static void equal_teams_get_equal_turns_of_about_the_set_length(void **state)
{
	unsigned int ticks[MOST] = { 0 }, changes = 0;

	for (int index = 0; index < 3; index++)
		add(8, 0, 7);
	for (int tick = 0; tick < 3000; tick++) {
		bool was_running = members[0].running;

		plan();
		changes += !was_running && members[0].running;
		for (size_t index = 0; index < count; index++)
			ticks[index] += members[index].running;
	}
	for (size_t index = 0; index < count; index++)
		assert_in_range(ticks[index], 980, 1020);
	assert_in_range(ticks[0] * TICK / changes, GANG_TURN / 2, GANG_TURN * 3 / 2);
}

/* Masks are the whole machine, its halves and its quarters. */
static void no_cpus_are_overfilled_and_nobody_waits_for_long(void **state)
{
	for (unsigned int number = 0; number < 100; number++) {
		struct seed seed = seeded(number);
		unsigned int waited[MOST] = { 0 };

		for (count = 0; count < MOST;) {
			unsigned int size = 16 >> below(&seed, 3),
				     first = size * below(&seed, 16 / size);

			add(2 + below(&seed, size - 1), first, first + size - 1);
		}
		for (int tick = 0; tick < 200; tick++) {
			plan();
			for (size_t index = 0; index < count; index++) {
				const struct corelend_cpus *mask = &members[index].mask;
				unsigned int needed = 0;

				for (const struct gang_member *other = members;
				     other < members + count; other++)
					if (other->running &&
					    !(other->mask.words[0] & ~mask->words[0]))
						needed += other->width;
				assert_true(needed <= cpus_count(mask));
				waited[index] = members[index].waits ? waited[index] + 1 : 0;
				assert_true(waited[index] * TICK <= 2 * MOST * GANG_TURN);
			}
		}
	}
}

/* How the processes behave in one mode. */
struct behaviour {
	double cpus, spinning;
};

/* Returns the part of the time for which there were turns. */
static double simulate(struct turn_trial *trial, struct seed *seed, struct behaviour freely,
		       struct behaviour in_turns, int64_t duration_ns)
{
	double on_ns = 0;

	for (int64_t now_ns = 0; now_ns < duration_ns; now_ns += TICK) {
		struct behaviour now = trial->on ? in_turns : freely;
		struct gang_measure tick = { .wall_ns = TICK, .cpu_ns = now.cpus * TICK };

		if (turn_trial_is_deciding(trial) || !(now_ns % (5 * TICK)))
			tick.samples = trial->on ? 1 : 2;
		for (int sample = 0; sample < tick.samples; sample++)
			tick.spinning += uniform(seed) < now.spinning;
		on_ns += trial->on * TICK;
		turn_trial_step(trial, &tick);
	}
	return on_ns / duration_ns;
}

static const struct behaviour collapse = { 8, 0.85 }, together = { 7.8, 0.1 };

static double mean_part_in_turns(struct behaviour freely, struct behaviour in_turns,
				 int64_t duration_ns)
{
	double sum = 0;

	for (unsigned int number = 0; number < 50; number++) {
		struct seed seed = seeded(number);

		sum += simulate(&(struct turn_trial){ 0 }, &seed, freely, in_turns, duration_ns);
	}
	return sum / 50;
}

static void a_collapse_is_ended_soon_and_checked_cheaply(void **state)
{
	assert_true(mean_part_in_turns(collapse, together, SECOND) > 0.96);
	assert_true(mean_part_in_turns(collapse, together, 60 * SECOND) > 0.99);
}

static void a_modest_gain_is_mostly_kept(void **state)
{
	assert_true(mean_part_in_turns((struct behaviour){ 8, 0.5 }, together, 60 * SECOND) > 0.95);
}

/* Every scheduler tick of four CPUs gives a sample, as under the system agent. */
static double part_in_turns_with_many_samples(double spinning_freely, double spinning_in_turns)
{
	const int ticks = 60 * SECOND / TICK;
	struct turn_trial trial = { 0 };
	struct seed seed = seeded(1);
	double on = 0;

	for (int left = ticks; left; left--) {
		struct gang_measure tick = { TICK, 4 * TICK, (double)TICK / MILLISECOND, 0 };

		for (int sample = 0; sample < tick.samples; sample++)
			tick.spinning += uniform(&seed) <
					 (trial.on ? spinning_in_turns : spinning_freely);
		on += trial.on;
		turn_trial_step(&trial, &tick);
	}
	return on / ticks;
}

static void turns_that_waste_much_are_kept_only_if_they_clearly_gain(void **state)
{
	assert_true(part_in_turns_with_many_samples(0.99, 0.8) > 0.9);
	assert_true(part_in_turns_with_many_samples(0.98, 0.98) < 0.05);
}

static void the_width_ignores_a_thread_that_wakes_once(void **state)
{
	struct gang_width width = { 0 };

	assert_int_equal(gang_width_step(&width, 4, false), 1);
	assert_int_equal(gang_width_step(&width, 4, false), 4);
	assert_int_equal(gang_width_step(&width, 5, false), 4);
	assert_int_equal(gang_width_step(&width, 0, false), 0);
	assert_int_equal(gang_width_step(&width, 4, false), 4);
	for (int tick = 0; tick < 10; tick++)
		assert_int_equal(gang_width_step(&width, 1, true), 4);
	for (int tick = 0; tick < 5; tick++)
		gang_width_step(&width, 1, false);
	assert_int_equal(gang_width_step(&width, 1, false), 1);
}

static void running_freely_wins_a_tie(void **state)
{
	const struct behaviour same = { 8, 0.4 };

	assert_true(mean_part_in_turns(same, same, 60 * SECOND) < 0.25);
}

static void little_spinning_is_seldom_worth_a_trial(void **state)
{
	assert_true(mean_part_in_turns((struct behaviour){ 8, 0.1 }, together, 60 * SECOND) < 0.01);
}

static void processes_that_wait_for_each_other_lose_little(void **state)
{
	const struct behaviour stuck = { 8, 1 }, asleep = { 1, 0.1 }, slow = { 8, 0.5 };

	assert_true(mean_part_in_turns((struct behaviour){ 8, 0.98 }, stuck, 60 * SECOND) < 0.02);
	assert_true(mean_part_in_turns(slow, stuck, 60 * SECOND) < 0.02);
	assert_true(mean_part_in_turns(slow, asleep, 60 * SECOND) < 0.02);
}

static void a_change_of_behaviour_is_followed(void **state)
{
	const struct behaviour computing = { 8, 0 }, stuck = { 8, 1 };
	struct turn_trial trial = { 0 };
	struct seed seed = seeded(1);

	simulate(&trial, &seed, collapse, together, 20 * SECOND);
	assert_true(simulate(&trial, &seed, computing, stuck, 10 * SECOND) < 0.15);
	assert_true(simulate(&trial, &seed, collapse, together, 10 * SECOND) > 0.85);
	simulate(&trial, &seed, computing, together, 15 * SECOND);
	assert_false(trial.on);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(teams_that_fit_side_by_side_take_no_turns, reset),
		cmocka_unit_test_setup(narrow_masks_compete_on_an_idle_machine, reset),
		cmocka_unit_test_setup(a_team_that_is_too_wide_still_runs, reset),
		cmocka_unit_test_setup(serial_phases_overlap, reset),
		cmocka_unit_test_setup(a_process_that_computes_takes_up_cpus_and_never_waits,
				       reset),
		cmocka_unit_test_setup(a_sleeper_gives_up_its_turn_and_goes_first_when_it_wakes,
				       reset),
		cmocka_unit_test_setup(equal_teams_get_equal_turns_of_about_the_set_length, reset),
		cmocka_unit_test(no_cpus_are_overfilled_and_nobody_waits_for_long),
		cmocka_unit_test(a_collapse_is_ended_soon_and_checked_cheaply),
		cmocka_unit_test(a_modest_gain_is_mostly_kept),
		cmocka_unit_test(turns_that_waste_much_are_kept_only_if_they_clearly_gain),
		cmocka_unit_test(the_width_ignores_a_thread_that_wakes_once),
		cmocka_unit_test(running_freely_wins_a_tie),
		cmocka_unit_test(little_spinning_is_seldom_worth_a_trial),
		cmocka_unit_test(processes_that_wait_for_each_other_lose_little),
		cmocka_unit_test(a_change_of_behaviour_is_followed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
