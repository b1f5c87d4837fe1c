// SPDX-License-Identifier: MIT
/* Predicting and comparing the states of a program. */
#include "agent/loops/runner/machine.h"

#include <string.h>

#include "tests/unit/unit.h"

#define XMM(number) (160 + 16 * (number))
#define MXCSR 24
#define X87_TAGS 4
#define X87_FIRST 32
#define X87_LAST_INSTRUCTION 8
#define COMPONENTS_IN_USE 512

static struct corelend_loop_state origin[2], earlier, latest, predicted;

/* Of a word of memory that was @first at hit 100 and @second @steps later, 1000 hits after that. */
static uint64_t predict(uint64_t first, uint64_t second, uint64_t steps)
{
	earlier = (struct corelend_loop_state){ .hits = 100, .image_count = 1 };
	latest = (struct corelend_loop_state){ .hits = 100 + steps, .image_count = 1 };
	earlier.images[0][7] = earlier.machine.registers[REG_RBX] = first;
	latest.images[0][7] = latest.machine.registers[REG_RBX] = second;
	machine_predict(&predicted, origin, &earlier, &latest, latest.hits + 1000);
	assert_int_equal(predicted.machine.registers[REG_RBX], predicted.images[0][7]);
	return predicted.images[0][7];
}

static void steps_are_continued(void **state)
{
	assert_int_equal(predict(5, 5, 3), 5);
	assert_int_equal(predict(0x7f0000001000, 0x7f0000001030, 3), 0x7f0000001030 + 16000);
	assert_int_equal(predict(5000, 4996, 4), 3996);
	assert_int_equal(predict(0xfffffff0, 0x100000010, 2), 0x100000010 + 16000);
}

static void what_has_no_equal_steps_stays(void **state)
{
	assert_int_equal(predict(7, 8, 50), 8);
	/* As for a pointer to the next of some strings, in a loop's first two observations. */
	origin[1].hits = 3;
	origin[1].images[0][7] = origin[1].machine.registers[REG_RBX] = 20;
	assert_int_equal(predict(0x7f0000001000, 0x7f0000001014, 3), 0x7f0000001014);
	origin[1] = origin[0];
}

static void a_counter_may_share_its_word(void **state)
{
	assert_int_equal(predict(10ULL << 32 | 0xdeadbeef, 11ULL << 32 | 0x12345678, 1) >> 32,
			 1011);
	assert_int_equal((uint32_t)predict(77ULL << 32 | 10, 79ULL << 32 | 13, 3), 1013);
}

static void steps_that_overflow_are_continued(void **state)
{
	struct seed seed = seeded(1);

	for (int trial = 0; trial < 200; trial++) {
		uint64_t mask = trial % 2 ? UINT32_MAX : UINT64_MAX;
		uint64_t step = (2 * trial + 1) * 0x9e3779b97f4a7c15,
			 steps = 1000 + below(&seed, 9999);

		origin[1].hits = 1 + 2 * below(&seed, 40);
		origin[1].images[0][7] = origin[1].hits * step & mask;
		origin[1].machine.registers[REG_RBX] = origin[1].images[0][7];
		assert_int_equal(predict(100 * step & mask, (100 + steps) * step & mask, steps),
				 (1100 + steps) * step & mask);
		/* One that has changed for another reason stays. */
		assert_int_equal(predict(7, 8, steps), 8);
	}
	origin[1] = origin[0];
}

/* The address of a row in a packed triangle of doubles. */
static uint64_t row_address(uint64_t row)
{
	return 0x7f0000001000 + 8 * (5000 * row - row * (row + 1) / 2);
}

static void a_step_that_changes_evenly_is_continued(void **state)
{
	origin[0].images[0][7] = origin[0].machine.registers[REG_RBX] = row_address(0);
	for (uint64_t steps = 1; steps < 40; steps++)
		assert_int_equal(predict(row_address(100), row_address(100 + steps), steps),
				 row_address(1100 + steps));
	origin[0] = origin[1];
}

static uint64_t add_up(double value, double step, uint64_t count)
{
	uint64_t bits;

	while (count--)
		value += step;
	memcpy(&bits, &value, sizeof(bits));
	return bits;
}

/* From near 0, where the first two observations show all bits of the step. */
static void a_real_counter_is_rounded_as_the_program_would(void **state)
{
	struct seed seed = seeded(2);

	for (int trial = 0; trial < 200; trial++) {
		double step = trial % 2 ? 1.0 / (1 + below(&seed, 5000)) : -3.0 * (1 + trial);
		uint64_t steps = 1 + below(&seed, 3000);

		origin[1].hits = 1;
		origin[1].images[0][7] = origin[1].machine.registers[REG_RBX] = add_up(0, step, 1);
		assert_int_equal(predict(add_up(0, step, 100), add_up(0, step, 100 + steps), steps),
				 add_up(0, step, 1100 + steps));
	}
	origin[1] = origin[0];
}

static void a_real_counter_may_pass_zero(void **state)
{
	const double start = 100, step = -0.125;

	for (uint64_t hits = 0; hits < 2; hits++) {
		origin[hits].hits = hits;
		origin[hits].images[0][7] = origin[hits].machine.registers[REG_RBX] =
			add_up(start, step, hits);
	}
	assert_int_equal(predict(add_up(start, step, 100), add_up(start, step, 107), 7),
			 add_up(start, step, 1107));
	memset(origin, 0, sizeof(origin));
}

static void a_page_that_is_newly_watched_is_taken_as_it_is(void **state)
{
	predict(1, 3, 2);
	latest.addresses[0] = 4096;
	machine_predict(&predicted, origin, &earlier, &latest, 5000);
	assert_int_equal(predicted.images[0][7], 3);
}

static struct corelend_machine one, other;

static void only_live_registers_count(void **state)
{
	struct loop loop = { 0 };

	one = other = (struct corelend_machine){ 0 };
	assert_null(machine_difference(&one, &other, &loop));
	other.registers[REG_R13] = 1;
	other.registers[REG_EFL] = 0x40;
	other.xsave[XMM(3) + 15] = 1;
	assert_string_equal(machine_difference(&one, &other, &loop), "r13");
	loop.dead_registers = 1 << REG_R13;
	assert_string_equal(machine_difference(&one, &other, &loop), "eflags");
	loop.dead_registers |= 1 << REG_EFL;
	assert_string_equal(machine_difference(&one, &other, &loop), "xmm3");
	loop.dead_vectors = 1 << 3;
	assert_null(machine_difference(&one, &other, &loop));
}

static void modes_and_the_stack_pointer_always_count(void **state)
{
	const struct loop loop = { .dead_registers = ~0U, .dead_vectors = ~0U };

	one = other = (struct corelend_machine){ 0 };
	other.xsave[X87_LAST_INSTRUCTION] = other.xsave[X87_FIRST] = 1;
	assert_null(machine_difference(&one, &other, &loop));
	one.xsave[X87_TAGS] = other.xsave[X87_TAGS] = 0x80;
	assert_string_equal(machine_difference(&one, &other, &loop), "st");
	other.xsave[MXCSR] = 0x20;
	assert_string_equal(machine_difference(&one, &other, &loop), "mxcsr");
	other.registers[REG_EFL] = 0x400;
	assert_string_equal(machine_difference(&one, &other, &loop), "eflags");
	other.registers[REG_RSP] = 8;
	assert_string_equal(machine_difference(&one, &other, &loop), "rsp");
}

static void an_unused_component_has_its_initial_value(void **state)
{
	one = other = (struct corelend_machine){ 0 };
	memset(&one.xsave[XMM(0)], 0x55, XMM(16) - XMM(0));
	other.xsave[COMPONENTS_IN_USE] = 0x3;
	memcpy(other.xsave, &(uint16_t){ 0x37f }, sizeof(uint16_t));
	assert_true(machine_complete(&one) && machine_complete(&other));
	assert_null(machine_difference(&one, &other, &(struct loop){ 0 }));
	one.xsave[COMPONENTS_IN_USE + 2] = 0x2;
	assert_false(machine_complete(&one));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(steps_are_continued),
		cmocka_unit_test(what_has_no_equal_steps_stays),
		cmocka_unit_test(a_counter_may_share_its_word),
		cmocka_unit_test(steps_that_overflow_are_continued),
		cmocka_unit_test(a_step_that_changes_evenly_is_continued),
		cmocka_unit_test(a_real_counter_is_rounded_as_the_program_would),
		cmocka_unit_test(a_real_counter_may_pass_zero),
		cmocka_unit_test(a_page_that_is_newly_watched_is_taken_as_it_is),
		cmocka_unit_test(only_live_registers_count),
		cmocka_unit_test(modes_and_the_stack_pointer_always_count),
		cmocka_unit_test(an_unused_component_has_its_initial_value),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
