// SPDX-License-Identifier: MIT
/* Loans of idle cores. */
#include "tests/unit/agent/machine.h"

static void only_cores_seen_idle_are_lent(void **state)
{
	struct arbiter_client *program;

	boot("core:4 pu:1");
	machine.neighbours[2] = 1;
	program = start_serial(0, 0, "0-3", 3);
	pass(1);
	assert_string_equal(cpu_list(program->grant.lent), "");
	pass(30);
	for (int round = 0; round < 300; round++, pass(1))
		assert_string_equal(cpu_list(program->grant.lent), "1,3");
}

static void a_wanted_core_goes_back_and_is_lent_again_later(void **state)
{
	/*
	 * A neighbour in another cgroup gets only half of a core that an idle-class worker is on.
	 */
	static const double shares[] = { 1, 0.5 };

	for (size_t index = 0; index < ARRAY_SIZE(shares); index++) {
		struct arbiter_client *program;

		boot("core:2 pu:1");
		program = start_serial(0, 0, "0-1", 1);
		pass(100);
		assert_string_equal(cpu_list(program->grant.lent), "1");
		machine.neighbours[1] = shares[index];
		pass(35 / (shares[index] * shares[index]));
		assert_string_equal(cpu_list(program->grant.lent), "");
		machine.neighbours[1] = 0.05;
		pass(250);
		assert_string_equal(cpu_list(program->grant.lent), "1");
	}
}

static void a_core_that_the_module_saw_wanted_goes_back_at_once(void **state)
{
	struct arbiter_client *program;

	boot("core:2 pu:1");
	program = start_serial(0, 0, "0-1", 1);
	pass(100);
	arbiter_note_wanted(&machine.arbiter, 1);
	pass(1);
	assert_string_equal(cpu_list(program->grant.lent), "");
	pass(20);
	assert_string_equal(cpu_list(program->grant.lent), "");
	pass(40);
	assert_string_equal(cpu_list(program->grant.lent), "1");
}

static void a_program_that_waits_for_its_own_core_loses_its_loan(void **state)
{
	struct arbiter_client *program;

	boot("core:2 pu:1");
	program = start_serial(0, 0, "0-1", 1);
	pass(100);
	machine.waiting = 0.5;
	pass(100);
	assert_string_equal(cpu_list(program->grant.lent), "");
}

static void the_loan_moves_when_the_program_does(void **state)
{
	struct arbiter_client *program;

	boot("core:2 pu:1");
	program = start_serial(0, 0, "0-1", 1);
	pass(100);
	program->home = 1;
	pass(1);
	assert_false(cpus_has(&program->grant.lent, 1));
	pass(20);
	assert_string_equal(cpu_list(program->grant.lent), "0");
}

static void whole_cores_are_lent_before_siblings(void **state)
{
	struct arbiter_client *program;

	boot("core:4 pu:2");
	program = start_serial(0, 0, "0-7", 0);
	pass(100);
	program->demand.workers = 3;
	pass(1);
	assert_string_equal(cpu_list(program->grant.lent), "2,4,6");
}

static void a_newcomer_gets_its_share(void **state)
{
	struct arbiter_client *first, *second;

	boot("package:4 core:64 pu:2");
	first = start_serial(0, 0, "0-511", 511);
	pass(100);
	assert_int_equal(cpus_count(&first->grant.lent), 511);
	second = start_serial(0, 300, "0-511", 511);
	pass(20);
	assert_int_equal(cpus_count(&first->grant.lent), 255);
	assert_int_equal(cpus_count(&second->grant.lent), 255);
	end_last_program();
	pass(100);
	assert_int_equal(cpus_count(&first->grant.lent), 511);
}

static void loans_stay_disjoint_and_within_limits(void **state)
{
	struct seed seed = seeded(1);
	unsigned int loans = 0;

	boot("package:2 core:4 pu:2");
	for (unsigned int index = 0; index < 3; index++)
		start_serial(index % 2, index, "0-15", 4);
	for (int step = 0; step < 2000; step++) {
		struct arbiter_client *changed = &machine.clients[below(&seed, 3)];
		uint64_t taken = 0;

		changed->allowed.words[0] = below(&seed, 1 << 16);
		changed->demand.workers = below(&seed, 8);
		machine.clients[below(&seed, 3)].home = below(&seed, 16);
		machine.neighbours[below(&seed, 16)] = !below(&seed, 4);
		pass(1 + below(&seed, 30));
		for (unsigned int index = 0; index < 3; index++)
			taken |= 1U << machine.clients[index].home;
		for (struct arbiter_client *each = machine.clients; each < machine.clients + 3;
		     each++) {
			assert_int_equal(
				each->grant.lent.words[0] & (taken | ~each->allowed.words[0]), 0);
			assert_true(cpus_count(&each->grant.lent) <= each->demand.workers);
			taken |= each->grant.lent.words[0];
			loans += cpus_count(&each->grant.lent);
		}
	}
	assert_true(loans > 2000);
}

static void a_vacant_machine_lends_in_the_first_round(void **state)
{
	struct arbiter_client *program;

	boot("core:2 pu:1");
	program = start_serial(0, 0, "0-1", 1);
	machine.arbiter.vacant = true;
	pass(1);
	assert_string_equal(cpu_list(program->grant.lent), "1");
	/* A moment's calm is no evidence against a record. */
	machine.neighbours[1] = 1;
	pass(100);
	machine.arbiter.vacant = true;
	pass(1);
	assert_string_equal(cpu_list(program->grant.lent), "");
	assert_string_equal(program->grant.reclaimed, "other work wants the CPU that it had");
}

static void users_come_before_their_clients(void **state)
{
	boot("package:2 core:10 pu:1");
	for (unsigned int index = 0; index < 3; index++)
		start_serial(0, index, "0-19", 19);
	pass(100);
	start_serial(1, 3, "0-19", 19);
	pass(20);
	assert_int_equal(cpus_count(&machine.clients[3].grant.lent), 8);
	for (unsigned int index = 0; index < 3; index++)
		assert_in_range(cpus_count(&machine.clients[index].grant.lent), 2, 3);
}

static void users_take_turns_at_one_core(void **state)
{
	unsigned int rounds[3] = { 0 };

	boot("core:4 pu:1");
	for (unsigned int user = 0; user < 3; user++)
		start_serial(user, user, "0-3", 3);
	for (int round = 0; round < 1200; round++, pass(10))
		for (unsigned int user = 0; user < 3; user++)
			rounds[user] += cpus_count(&machine.clients[user].grant.lent);
	for (unsigned int user = 0; user < 3; user++)
		assert_in_range(rounds[user], 280, 520);
}

static void the_nearest_cores_are_lent_first(void **state)
{
	struct corelend_cpus same_node = cpu_set("256-383");
	struct arbiter_client *program;

	boot("package:2 numa:2 l3:4 core:16 pu:2");
	program = start_serial(0, 300, "0-511", 15);
	pass(100);
	assert_string_equal(cpu_list(program->grant.lent),
			    "288,290,292,294,296,298,302,304,306,308,310,312,314,316,318");
	program->demand.workers = 63;
	pass(1);
	assert_int_equal(cpus_count(&program->grant.lent), 63);
	assert_string_equal(cpu_list(cpus_without(&program->grant.lent, &same_node)), "");
	program->demand.workers = 510;
	pass(1);
	assert_int_equal(cpus_count(&program->grant.lent), 510);
	assert_false(cpus_has(&program->grant.lent, 301));
}

static void fast_cores_are_lent_before_slow_ones(void **state)
{
	struct arbiter_client *program;

	boot_hybrid("core:8 pu:1", "5-7");
	program = start_serial(0, 7, "0-7", 3);
	pass(100);
	assert_string_equal(cpu_list(program->grant.lent), "0,5-6");
}

static void the_sibling_of_other_work_is_left_alone(void **state)
{
	struct arbiter_client *program;

	boot("core:3 pu:2");
	program = start_serial(0, 0, "0-5", 5);
	pass(100);
	machine.neighbours[4] = 1;
	pass(100);
	assert_string_equal(cpu_list(program->grant.lent), "1-3");
}

static void barred_and_offline_cpus_are_not_lent(void **state)
{
	struct arbiter_client *program;

	boot("core:6 pu:1");
	program = start_serial(0, 0, "0-5", 5);
	pass(100);
	machine.arbiter.barred = cpu_set("1");
	machine.offline = cpu_set("5");
	pass(1);
	assert_string_equal(cpu_list(program->grant.lent), "2-4");
	machine.offline = cpu_set("");
	pass(100);
	assert_string_equal(cpu_list(program->grant.lent), "2-5");
	machine.arbiter.most_per_user = 1;
	pass(1);
	assert_int_equal(cpus_count(&program->grant.lent), 1);
}

static void a_quota_is_shared_and_followed(void **state)
{
	struct arbiter_client *first, *second;

	boot("core:16 pu:1");
	first = start_serial(0, 0, "0-15", 15);
	confine(first, 8, 0);
	pass(100);
	assert_int_equal(cpus_count(&first->grant.lent), 7);
	second = start_serial(0, 15, "0-15", 15);
	confine(second, 8, 0);
	pass(20);
	assert_int_equal(cpus_count(&first->grant.lent), 3);
	assert_int_equal(cpus_count(&second->grant.lent), 3);
	confine(second, 8, 2);
	pass(1);
	assert_int_equal(cpus_count(&first->grant.lent), 5);
	assert_int_equal(cpus_count(&second->grant.lent), 1);
	confine(first, 2, 0);
	pass(1);
	assert_int_equal(machine.arbiter.loans, 0);
}

static void other_processes_in_the_group_come_before_workers(void **state)
{
	struct arbiter_client *program;

	boot("core:16 pu:1");
	program = start_serial(0, 0, "0-15", 15);
	pass_in_group(4, 0.1);
	assert_int_equal(cpus_count(&program->grant.lent), 3);
	pass_in_group(4, 1.5);
	assert_int_equal(cpus_count(&program->grant.lent), 1);
	pass_in_group(4, 3);
	assert_int_equal(cpus_count(&program->grant.lent), 0);
	pass_in_group(4, 0);
	assert_int_equal(cpus_count(&program->grant.lent), 3);
}

static void expect_no_loan(const struct arbiter_client *program, const char *why)
{
	assert_string_equal(cpu_list(program->grant.lent), "");
	assert_string_equal(arbiter_why_no_loan(&machine.arbiter, program), why);
}

static void a_missing_loan_has_its_own_reason(void **state)
{
	struct arbiter_client *program;

	boot("core:3 pu:2");
	program = start_serial(0, 0, "0,2", 1);
	pass(1);
	expect_no_loan(program, "its CPUs have not been watched for long enough to find one idle");
	machine.neighbours[2] = 1;
	pass(300);
	expect_no_loan(program, "none of its CPUs is idle");
	machine.neighbours[2] = 0;
	machine.neighbours[3] = 1;
	pass(300);
	expect_no_loan(program, "each idle CPU shares its core with other work");
	machine.neighbours[3] = 0;
	cpus_add(&machine.arbiter.barred, 2);
	pass(300);
	expect_no_loan(program,
		       "agent.conf (never_lend or lent_cpus_per_user) allows it no idle CPU");
	cpus_remove(&machine.arbiter.barred, 2);
	pass(10);
	program = start_serial(0, 4, "2,4", 1);
	pass(10);
	expect_no_loan(program, "the idle CPUs are lent to other programs");
}

static void a_dry_run_takes_nothing(void **state)
{
	struct arbiter_client *dry, *real;

	boot("core:6 pu:1");
	dry = start_serial(0, 0, "0-5", 5);
	dry->dry = true;
	real = start_serial(1, 1, "0-5", 3);
	pass(100);
	assert_string_equal(cpu_list(real->grant.lent), "2-4");
	assert_string_equal(cpu_list(dry->grant.lent), "5");
}

static void parallel_programs_come_before_speculation(void **state)
{
	struct arbiter_client *serial;

	boot("core:8 pu:1");
	serial = start_serial(0, 7, "0-7", 7);
	pass(100);
	start_parallel(1, "0-7", 5);
	pass(100);
	assert_string_equal(cpu_list(serial->grant.lent), "5-6");
}

static void a_thousand_clients_share_512_cpus(void **state)
{
	boot("package:4 core:64 pu:2");
	for (unsigned int index = 0; index < MOST_PROGRAMS; index++)
		start_serial(index >= 990, index % 12, "0-511", 511);
	pass(50);
	assert_int_equal(machine.users[0].lent, 250);
	assert_int_equal(machine.users[1].lent, 250);
	for (unsigned int index = 0; index < MOST_PROGRAMS; index++)
		assert_in_range(cpus_count(&machine.clients[index].grant.lent),
				index >= 990 ? 25 : 0, index >= 990 ? 25 : 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_cores_seen_idle_are_lent),
		cmocka_unit_test(a_wanted_core_goes_back_and_is_lent_again_later),
		cmocka_unit_test(a_core_that_the_module_saw_wanted_goes_back_at_once),
		cmocka_unit_test(a_program_that_waits_for_its_own_core_loses_its_loan),
		cmocka_unit_test(the_loan_moves_when_the_program_does),
		cmocka_unit_test(whole_cores_are_lent_before_siblings),
		cmocka_unit_test(a_newcomer_gets_its_share),
		cmocka_unit_test(loans_stay_disjoint_and_within_limits),
		cmocka_unit_test(a_vacant_machine_lends_in_the_first_round),
		cmocka_unit_test(users_come_before_their_clients),
		cmocka_unit_test(users_take_turns_at_one_core),
		cmocka_unit_test(the_nearest_cores_are_lent_first),
		cmocka_unit_test(fast_cores_are_lent_before_slow_ones),
		cmocka_unit_test(the_sibling_of_other_work_is_left_alone),
		cmocka_unit_test(barred_and_offline_cpus_are_not_lent),
		cmocka_unit_test(a_quota_is_shared_and_followed),
		cmocka_unit_test(other_processes_in_the_group_come_before_workers),
		cmocka_unit_test(a_missing_loan_has_its_own_reason),
		cmocka_unit_test(a_dry_run_takes_nothing),
		cmocka_unit_test(parallel_programs_come_before_speculation),
		cmocka_unit_test(a_thousand_clients_share_512_cpus),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
