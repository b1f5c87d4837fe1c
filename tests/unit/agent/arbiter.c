// SPDX-License-Identifier: MIT
/* The arbiter on simulated machines, whose idle times are rounded down as /proc rounds them. */
#include "agent/arbiter.h"

#include <string.h>

#include "agent/units.h"
#include "tests/unit/agent/cpu_lists.h"

#define ROUND (7 * MILLISECOND)
#define PROC_TICK (10 * MILLISECOND)

static struct machine {
	struct arbiter arbiter;
	struct topology topology;
	struct borrower borrowers[3];
	unsigned int homes[3], borrower_count;
	double neighbours[CORELEND_MAX_CPUS]; /* the share of each CPU that others take */
	double waiting; /* the share of its time that the first borrower waits */
	uint64_t now_ns, idle_ns[CORELEND_MAX_CPUS];
} machine;

static void boot(const char *shape)
{
	memset(&machine, 0, sizeof(machine));
	assert_true(topology_load(&machine.topology, shape));
}

static struct borrower *start_program(unsigned int home, const char *allowed, unsigned int wanted)
{
	struct borrower *borrower = &machine.borrowers[machine.borrower_count];

	machine.homes[machine.borrower_count++] = home;
	arbiter_add(&machine.arbiter, borrower);
	borrower->allowed = cpu_set(allowed);
	borrower->wanted = wanted;
	return borrower;
}

static void run_cpu(unsigned int cpu)
{
	uint64_t spare_ns = ROUND * (1 - machine.neighbours[cpu]);

	for (unsigned int index = 0; index < machine.borrower_count; index++) {
		if (machine.homes[index] == cpu) {
			arbiter_note_task(&machine.arbiter, cpu, spare_ns, false);
			return;
		}
	}
	if (machine.arbiter.cpus[cpu].holder)
		arbiter_note_task(&machine.arbiter, cpu, spare_ns, true);
	else
		machine.idle_ns[cpu] += spare_ns;
}

static void pass(unsigned int milliseconds)
{
	static struct corelend_cpu_sample samples[CORELEND_MAX_CPUS];

	memset(samples, 0, sizeof(samples));
	for (int64_t left = milliseconds * MILLISECOND; left > 0; left -= ROUND) {
		machine.now_ns += ROUND;
		machine.borrowers[0].waited_ns += machine.waiting * ROUND;
		for (unsigned int cpu = 0; cpu < machine.topology.count; cpu++) {
			run_cpu(cpu);
			samples[cpu].time_ns = machine.now_ns;
			samples[cpu].idle_ns = machine.idle_ns[cpu] / PROC_TICK * PROC_TICK;
		}
		arbiter_round(&machine.arbiter, &machine.topology, samples, machine.now_ns);
	}
}

static void only_cores_seen_idle_are_lent(void **state)
{
	struct borrower *program;

	boot("core:4 pu:1");
	machine.neighbours[2] = 1;
	program = start_program(0, "0-3", 3);
	pass(1);
	assert_string_equal(cpu_list(program->lent), "");
	pass(30);
	for (int round = 0; round < 300; round++, pass(1))
		assert_string_equal(cpu_list(program->lent), "1,3");
}

static void a_wanted_core_goes_back_and_is_lent_again_later(void **state)
{
	/* A neighbour in another cgroup gets only half of a core that an idle-class worker is on. */
	static const double shares[] = { 1, 0.5 };

	for (size_t index = 0; index < ARRAY_SIZE(shares); index++) {
		struct borrower *program;

		boot("core:2 pu:1");
		program = start_program(0, "0-1", 1);
		pass(100);
		assert_string_equal(cpu_list(program->lent), "1");
		machine.neighbours[1] = shares[index];
		pass(35 / (shares[index] * shares[index]));
		assert_string_equal(cpu_list(program->lent), "");
		machine.neighbours[1] = 0.05;
		pass(250);
		assert_string_equal(cpu_list(program->lent), "1");
	}
}

static void a_program_that_waits_for_its_own_core_loses_its_loan(void **state)
{
	struct borrower *program;

	boot("core:2 pu:1");
	program = start_program(0, "0-1", 1);
	pass(100);
	machine.waiting = 0.5;
	pass(100);
	assert_string_equal(cpu_list(program->lent), "");
}

static void the_loan_moves_when_the_program_does(void **state)
{
	struct borrower *program;

	boot("core:2 pu:1");
	program = start_program(0, "0-1", 1);
	pass(100);
	machine.homes[0] = 1;
	pass(1);
	assert_false(cpus_has(&program->lent, 1));
	pass(20);
	assert_string_equal(cpu_list(program->lent), "0");
}

static void whole_cores_are_lent_before_siblings(void **state)
{
	struct borrower *program;

	boot("core:4 pu:2");
	program = start_program(0, "0-7", 0);
	pass(100);
	program->wanted = 3;
	pass(1);
	assert_string_equal(cpu_list(program->lent), "2,4,6");
}

static void a_newcomer_gets_its_share(void **state)
{
	struct borrower *first, *second;

	boot("package:4 core:64 pu:2");
	first = start_program(0, "0-511", 511);
	pass(100);
	assert_int_equal(cpus_count(&first->lent), 511);
	second = start_program(300, "0-511", 511);
	pass(20);
	assert_int_equal(cpus_count(&first->lent), 255);
	assert_int_equal(cpus_count(&second->lent), 255);
	machine.borrower_count--;
	arbiter_remove(&machine.arbiter, second);
	pass(100);
	assert_int_equal(cpus_count(&first->lent), 511);
}

static void loans_stay_disjoint_and_within_limits(void **state)
{
	struct seed seed = seeded(1);
	unsigned int loans = 0;

	boot("package:2 core:4 pu:2");
	for (unsigned int index = 0; index < 3; index++)
		start_program(index, "0-15", 4);
	for (int step = 0; step < 2000; step++) {
		struct borrower *changed = &machine.borrowers[below(&seed, 3)];
		uint64_t taken = 0;

		changed->allowed.words[0] = below(&seed, 1 << 16);
		changed->wanted = below(&seed, 8);
		machine.homes[below(&seed, 3)] = below(&seed, 16);
		machine.neighbours[below(&seed, 16)] = !below(&seed, 4);
		pass(1 + below(&seed, 30));
		for (unsigned int index = 0; index < 3; index++)
			taken |= 1U << machine.homes[index];
		for (struct borrower *each = machine.borrowers; each < machine.borrowers + 3;
		     each++) {
			assert_int_equal(each->lent.words[0] & (taken | ~each->allowed.words[0]),
					 0);
			assert_true(cpus_count(&each->lent) <= each->wanted);
			taken |= each->lent.words[0];
			loans += cpus_count(&each->lent);
		}
	}
	assert_true(loans > 2000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_cores_seen_idle_are_lent),
		cmocka_unit_test(a_wanted_core_goes_back_and_is_lent_again_later),
		cmocka_unit_test(a_program_that_waits_for_its_own_core_loses_its_loan),
		cmocka_unit_test(the_loan_moves_when_the_program_does),
		cmocka_unit_test(whole_cores_are_lent_before_siblings),
		cmocka_unit_test(a_newcomer_gets_its_share),
		cmocka_unit_test(loans_stay_disjoint_and_within_limits),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
