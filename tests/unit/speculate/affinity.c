// SPDX-License-Identifier: MIT
/* Steps aside in a modelled kernel, whose cpuset and CPUs change between any two of its steps. */
#include "lib/speculate/parent/affinity.h"

#include "lib/base/arch_x86_64.h"
#include "tests/unit/affinity_model.h"

#define WORKER 1
#define STAY (40 * MILLISECOND)
#define STAYS_TO_ADOPT 14
#define STEPS 30
#define SEEDS 1000

static struct model_task *const program = &model.tasks[0];
static struct affinity affinity;
static uint64_t clock_ns;
static struct seed seed;
static unsigned int changes_left;

static long get_or_set(long number, struct model_task *task, struct corelend_cpus *cpus)
{
	if (number == SYS_sched_setaffinity)
		return model_setaffinity(task, model_bits(cpus));
	*cpus = model_cpus(model_getaffinity(task));
	return sizeof(*cpus);
}

long arch_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	return get_or_set(number, &model.tasks[a], (struct corelend_cpus *)c);
}

/* Returns whether it did, from the first CPU that it has. */
static bool step_aside(void)
{
	unsigned int bits = model_getaffinity(program);
	struct corelend_cpus mask = model_cpus(bits), rest = model_cpus(bits & (bits - 1));

	clock_ns += STAY;
	if (!bits || !affinity_learn(&affinity, &mask, WORKER, __builtin_ctz(bits), clock_ns))
		return false;
	affinity_move(&affinity, &rest);
	return true;
}

static void start(bool remembers, unsigned int requested)
{
	affinity = (struct affinity){ 0 };
	model_boot(remembers, false);
	model_setaffinity(program, requested);
	model_setaffinity(&model.tasks[WORKER], requested);
	assert_true(step_aside());
	assert_int_equal(program->mask, requested);
	assert_int_equal(model.tasks[WORKER].mask, requested & -requested);
}

static void a_cpuset_that_is_just_growing_is_not_taken_for_a_choice(void **state)
{
	start(true, EVERY_CPU);
	model_edit(0x3);
	model_edit(0x7);
	/* As on an overloaded machine. */
	for (int stay = 0; stay < 2 * STAYS_TO_ADOPT; stay++)
		step_aside();
	model_settle();
	assert_true(step_aside());
	model_open_up();
	assert_int_equal(program->mask, EVERY_CPU);
}

static void a_choice_outlasts_a_cpuset_that_hides_it(void **state)
{
	for (unsigned int cpuset = 1; cpuset < EVERY_CPU; cpuset++) {
		start(true, 0x7);
		model_edit(cpuset);
		model_settle();
		for (int stay = 0; stay < STAYS_TO_ADOPT; stay++)
			assert_int_equal(step_aside(), cpuset != 0x8);
		model_open_up();
		assert_int_equal(program->mask, 0x7);
	}
}

static void a_new_choice_is_kept_and_soon_stepped_aside_in(void **state)
{
	for (int remembers = 0; remembers < 2; remembers++) {
		start(remembers, EVERY_CPU);
		model_setaffinity(program, 0xc);
		for (int stay = 1; stay <= STAYS_TO_ADOPT; stay++) {
			assert_int_equal(step_aside(), stay == STAYS_TO_ADOPT);
			assert_int_equal(program->mask, 0xc);
		}
	}
}

static void churn(void)
{
	if (changes_left && !below(&seed, 8)) {
		changes_left--;
		model_begin_any_change(&seed);
	} else if (!below(&seed, 4)) {
		model_step();
	}
}

static void a_program_that_followed_its_cpuset_still_does(void **state)
{
	for (unsigned int number = 0; number < SEEDS; number++) {
		seed = seeded(number);
		start(number % 2, EVERY_CPU);
		model.meanwhile = churn;
		for (int step = 0; step < STEPS; step++) {
			changes_left = 2;
			if (step % 3 == 0)
				model_settle();
			step_aside();
		}
		model.meanwhile = NULL;
		model_settle();
		if (program->mask != model.effective)
			fail_msg("seed %u: it has %#x of %#x", number, program->mask,
				 model.effective);
		model_open_up();
		assert_int_equal(program->mask, EVERY_CPU);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_cpuset_that_is_just_growing_is_not_taken_for_a_choice),
		cmocka_unit_test(a_choice_outlasts_a_cpuset_that_hides_it),
		cmocka_unit_test(a_new_choice_is_kept_and_soon_stepped_aside_in),
		cmocka_unit_test(a_program_that_followed_its_cpuset_still_does),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
