// SPDX-License-Identifier: MIT
/* Shares of the cores for parallel programs. */
#include "tests/unit/agent/machine.h"

static void measure(struct arbiter_client *program, double one, double four, double eight)
{
	gain_record(&program->demand.gain, 1, one);
	gain_record(&program->demand.gain, 4, four);
	gain_record(&program->demand.gain, 8, eight);
}

static void a_gain_is_read_between_and_beyond_what_was_measured(void **state)
{
	struct gain_curve curve = { 0 };

	assert_float_equal(gain_of_next(&curve, 4), 0.25, 1e-6);
	gain_record(&curve, 4, 300);
	gain_record(&curve, 2, 200);
	gain_record(&curve, 2, 100);
	gain_record(&curve, 3, NAN);
	assert_float_equal(gain_of_next(&curve, 1), 1, 1e-6);
	assert_float_equal(gain_of_next(&curve, 2), 0.25, 1e-6);
	assert_float_equal(gain_of_next(&curve, 6), 0.125, 1e-6);
	gain_record(&curve, 6, 250);
	assert_float_equal(gain_of_next(&curve, 4), 0, 0);
	gain_record(&curve, 8, 900);
	assert_float_equal(gain_of_next(&curve, 4), 0.5, 1e-6);
}

static void a_program_alone_is_not_bound(void **state)
{
	struct arbiter_client *program;

	boot("core:8 pu:1");
	program = start_parallel(0, "0-7", 8);
	measure(program, 10, 5, 2);
	pass(500);
	assert_int_equal(program->grant.share, 8);
	assert_false(program->grant.enforced);
}

static void cores_go_to_the_program_that_gains(void **state)
{
	struct arbiter_client *flat, *middling, *scaling;

	boot("core:16 pu:1");
	flat = start_parallel(0, "0-15", 16);
	middling = start_parallel(0, "0-15", 16);
	scaling = start_parallel(0, "0-15", 16);
	pass(500);
	assert_in_range(flat->grant.share, 5, 6);
	measure(flat, 900, 800, 700);
	measure(middling, 1, 4, 4);
	measure(scaling, 10, 40, 78);
	pass(500);
	assert_int_equal(flat->grant.share, 1);
	assert_int_equal(middling->grant.share, 4);
	assert_int_equal(scaling->grant.share, 11);
	assert_true(flat->grant.enforced && middling->grant.enforced && scaling->grant.enforced);
	assert_string_equal(cpu_list(middling->grant.share_cpus), "1-4");
	assert_string_equal(cpu_list(scaling->grant.share_cpus), "5-15");
}

static void more_programs_win_a_user_no_more_cores(void **state)
{
	struct arbiter_client *lone;

	boot("package:4 core:64 pu:2");
	for (int index = 0; index < 64; index++)
		start_parallel(0, "0-511", 512);
	lone = start_parallel(1, "0-511", 512);
	pass(1000);
	assert_int_equal(lone->grant.share, 256);
	for (int index = 0; index < 64; index++)
		assert_int_equal(machine.clients[index].grant.share, 4);
}

static void every_program_keeps_one_core_in_a_crowd(void **state)
{
	boot("core:2 pu:1");
	for (int index = 0; index < 3; index++)
		start_parallel(0, "0-1", 2);
	pass(500);
	for (struct arbiter_client *each = machine.clients; each < machine.clients + 3; each++) {
		assert_true(each->grant.enforced && each->grant.share == 1);
		assert_float_equal(each->grant.assured, 0.5, 0);
	}
	end_last_program();
	end_last_program();
	pass(300);
	assert_true(!machine.clients->grant.enforced && machine.clients->grant.share == 2);
}

static void other_work_counts_as_one_more_user(void **state)
{
	struct arbiter_client *program;

	boot("core:8 pu:1");
	program = start_parallel(0, "0-7", 8);
	pass(300);
	machine.neighbours[6] = machine.neighbours[7] = 0.9;
	pass(280);
	assert_int_equal(program->grant.share, 6);
	/*
	 * Giving way to it is no duty, but for a team that would otherwise wait at every barrier.
	 */
	assert_false(program->grant.enforced);
	program->demand.lockstep = true;
	for (unsigned int cpu = 1; cpu < 8; cpu++)
		machine.neighbours[cpu] = 1;
	pass(1000);
	assert_true(program->grant.enforced && program->grant.share == 4);
	memset(machine.neighbours, 0, sizeof(machine.neighbours));
	pass(500);
	assert_true(!program->grant.enforced && program->grant.share == 8);
}

static void work_outside_the_mask_does_not_count(void **state)
{
	struct arbiter_client *left, *right;

	boot("core:12 pu:1");
	left = start_parallel(0, "0-3", 4);
	right = start_parallel(0, "4-7", 4);
	for (unsigned int cpu = 8; cpu < 12; cpu++)
		machine.neighbours[cpu] = 1;
	pass(1000);
	assert_true(left->grant.share == 4 && right->grant.share == 4 && !left->grant.enforced &&
		    !right->grant.enforced);
}

static void a_narrow_mask_is_served_first(void **state)
{
	struct arbiter_client *wide, *narrow;

	boot("core:8 pu:1");
	wide = start_parallel(0, "0-7", 8);
	narrow = start_parallel(0, "0-3", 4);
	pass(1000);
	assert_string_equal(cpu_list(wide->grant.share_cpus), "4-7");
	assert_string_equal(cpu_list(narrow->grant.share_cpus), "0-3");
}

static void a_program_that_mostly_sleeps_takes_no_part(void **state)
{
	struct arbiter_client *sleeper, *worker;

	boot("core:4 pu:1");
	sleeper = start_parallel(0, "0-3", 4);
	machine.appetites[0] = 0.01;
	worker = start_parallel(0, "0-3", 4);
	pass(500);
	assert_true(!sleeper->grant.share && !worker->grant.enforced && worker->grant.share == 4);
}

static void a_quota_is_divided_and_hotplug_followed(void **state)
{
	struct arbiter_client *first, *second;

	boot("core:16 pu:1");
	first = start_parallel(0, "0-15", 6);
	second = start_parallel(0, "0-15", 6);
	confine(first, 6, 0);
	confine(second, 6, 0);
	pass(500);
	assert_true(first->grant.share == 3 && second->grant.share == 3 && first->grant.enforced);
	confine(first, 6, 2);
	pass(500);
	assert_true(first->grant.share == 2 && second->grant.share == 4);
	machine.offline = cpu_set("2-15");
	pass(1);
	assert_true(first->grant.share == 1 && second->grant.share == 1);
}

static void other_processes_in_the_group_get_up_to_half_its_quota(void **state)
{
	struct arbiter_client *team;

	boot("core:16 pu:1");
	team = start_parallel(0, "0-15", 8);
	team->demand.lockstep = true;
	pass_in_group(8, 0);
	assert_true(team->grant.share == 8 && arbiter_quota_left(team) == 8);
	pass_in_group(8, 2);
	assert_true(team->grant.enforced && team->grant.share == 6 &&
		    arbiter_quota_left(team) == 6);
	pass_in_group(8, 7);
	assert_int_equal(team->grant.share, 4);
	pass_in_group(8, 0);
	assert_int_equal(team->grant.share, 8);
	assert_int_equal(machine.arbiter.shares, 1);
	end_last_program();
	assert_int_equal(machine.arbiter.shares, 0);
}

static void noise_does_not_move_the_shares(void **state)
{
	struct seed seed = seeded(2);
	unsigned int changes = 0, shares[3] = { 0 };

	boot("core:16 pu:1");
	for (int index = 0; index < 3; index++)
		start_parallel(0, "0-15", 16);
	for (int step = 0; step < 600; step++) {
		struct arbiter_client *program = &machine.clients[step % 3];

		program->demand.gain = (struct gain_curve){ 0 };
		measure(program, 1, 3.6 * exp(0.02 * normal(&seed)),
			6.5 * exp(0.02 * normal(&seed)));
		machine.neighbours[15] = 0.2 + 0.6 * uniform(&seed);
		pass(50);
		changes += step > 30 && program->grant.share != shares[step % 3];
		shares[step % 3] = program->grant.share;
	}
	assert_int_equal(shares[0] + shares[1] + shares[2], 15);
	assert_int_equal(changes, 0);
}

static void shares_stay_within_limits(void **state)
{
	struct seed seed = seeded(3);
	unsigned int bound = 0;

	boot("package:2 core:4 pu:2");
	for (unsigned int index = 0; index < 5; index++)
		start_parallel(index % 3, "0-15", 4);
	for (int step = 0; step < 400; step++) {
		struct arbiter_client *changed = &machine.clients[below(&seed, 5)];
		uint64_t taken = 0;

		changed->allowed.words[0] = 1 + below(&seed, (1 << 16) - 1);
		changed->demand.threads = below(&seed, 1 + cpus_count(&changed->allowed));
		gain_record(&changed->demand.gain, 1 + below(&seed, 16), uniform(&seed));
		confine(changed, 4 + below(&seed, 16), 0);
		machine.neighbours[below(&seed, 16)] = !below(&seed, 4);
		pass(1 + below(&seed, 100));
		for (struct arbiter_client *each = machine.clients; each < machine.clients + 5;
		     each++) {
			assert_true(each->grant.share <= each->demand.threads);
			if (!each->grant.share)
				continue;
			assert_int_equal(each->grant.share_cpus.words[0] &
						 (taken | ~each->allowed.words[0]),
					 0);
			assert_true(each->grant.assured > 0 &&
				    each->grant.assured <= each->grant.share);
			taken |= each->grant.share_cpus.words[0];
			bound += each->grant.enforced;
		}
	}
	assert_true(bound > 200);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_gain_is_read_between_and_beyond_what_was_measured),
		cmocka_unit_test(a_program_alone_is_not_bound),
		cmocka_unit_test(cores_go_to_the_program_that_gains),
		cmocka_unit_test(more_programs_win_a_user_no_more_cores),
		cmocka_unit_test(every_program_keeps_one_core_in_a_crowd),
		cmocka_unit_test(other_work_counts_as_one_more_user),
		cmocka_unit_test(work_outside_the_mask_does_not_count),
		cmocka_unit_test(a_narrow_mask_is_served_first),
		cmocka_unit_test(a_program_that_mostly_sleeps_takes_no_part),
		cmocka_unit_test(a_quota_is_divided_and_hotplug_followed),
		cmocka_unit_test(other_processes_in_the_group_get_up_to_half_its_quota),
		cmocka_unit_test(noise_does_not_move_the_shares),
		cmocka_unit_test(shares_stay_within_limits),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
