// SPDX-License-Identifier: MIT
/* Finds and hooks the loops of code_cases.S, in this very process. */
#include <dlfcn.h>
#include <fcntl.h>

#include "agent/loops/runner/code/process.h"
#include "agent/loops/runner/code/registers.h"
#include "agent/loops/runner/code/stub.h"
#include "agent/loops/runner/rewrite.h"
#include "tests/fuzz/loops.h"
#include "tests/unit/unit.h"

#define ADDRESS(name)                    \
	({                               \
		extern char(name)[];     \
		(uintptr_t) & (name)[0]; \
	})
#define LOOP(name) loop_at(ADDRESS(name##_here))
#define DEAD(name) dead_at(ADDRESS(name##_here))
#define BIT(number) (1U << (number))

#define ITERATIONS 10

extern volatile uint64_t counted;

static struct program *program;
static int memory;

static int open_self(void **state)
{
	memory = open("/proc/self/mem", O_RDWR);
	program = program_open(getpid(), memory);
	return memory < 0;
}

static int close_self(void **state)
{
	program_close(program);
	return close(memory);
}

static const struct instruction *instruction_at(uintptr_t address)
{
	struct module *module = module_at(program, address);
	const struct instruction *instruction;

	assert_non_null(module);
	instruction = function_instruction(function_at(module, address), address);
	assert_non_null(instruction);
	return instruction;
}

static struct natural_loop *loop_at(uintptr_t address)
{
	struct block *block = instruction_at(address)->block;

	assert_non_null(block->loop);
	site_choose(block->loop, block);
	return block->loop;
}

/* What would be reported if the site were at @address, which starts a block. */
static struct loop dead_at(uintptr_t address)
{
	struct natural_loop loop = *loop_at(address);
	const struct block *block = instruction_at(address)->block;
	register_set *at_end = live_at_block_ends(loop_at(address));
	register_set live = at_end[block - loop.function->blocks];

	for (const struct instruction *at = block->last; at >= block->first; at--)
		live = live_before(loop.function, at, live);
	free(at_end);
	mark_dead(&loop, live);
	return loop.loop;
}

static void check_hook(uintptr_t function, uintptr_t site, unsigned int count)
{
	uint64_t (*run)(uint64_t) = (void *)function, expected = run(ITERATIONS);
	struct natural_loop *loop = loop_at(site);
	struct module *module = loop->function->module;
	struct stub stub;

	assert_int_equal(loop->loop.site, site);
	assert_int_equal(loop->site_count, count);
	assert_false(site_may_be_entered(loop));
	assert_true(stub_build(module, loop->site, count, stub_address(module, 0), &stub));
	stub.entry = ADDRESS(count_entry);
	counted = 0;
	assert_true(stub_hook(module, 0, &stub));
	assert_int_equal(run(ITERATIONS), expected);
	assert_int_equal(counted, ITERATIONS);

	assert_true(stub_bypass(module, 0));
	assert_int_equal(run(ITERATIONS), expected);
	assert_true(stub_is_hooked(module, 0, &stub));

	assert_true(stub_unhook(module, &stub));
	assert_false(stub_is_hooked(module, 0, &stub));
	assert_int_equal(run(ITERATIONS), expected);
	assert_int_equal(counted, ITERATIONS);
}

#define CHECK_HOOK(name, count) check_hook(ADDRESS(name), ADDRESS(name##_here), count)

static void moved_instructions_do_the_same(void **state)
{
	CHECK_HOOK(adds_variable, 1);
	CHECK_HOOK(compares_variable, 1);
	CHECK_HOOK(keeps_red_zone, 1);
	CHECK_HOOK(branches_near, 2);
	CHECK_HOOK(branches_far, 1);
	CHECK_HOOK(jumps_far, 1);
	CHECK_HOOK(calls, 1);
}

static bool add_rax(struct natural_loop *loop, struct totals *totals)
{
	return totals_add(program, &loop->loop, totals,
			  &(struct total_hint){ .parts = BIT(REG_RAX) });
}

static void an_update_must_not_clear_what_it_does_not_replay(void **state)
{
	assert_true(add_rax(LOOP(clears_low_half), &(struct totals){ 0 }));
	assert_false(add_rax(LOOP(clears_both_halves), &(struct totals){ 0 }));
}

static void no_job_stops_in_a_stub_for_want_of_flags(void **state)
{
	static struct corelend_loop_overlay overlay;
	struct natural_loop *loop = LOOP(wraps_sum);
	struct module *module = loop->function->module;
	struct totals totals = { 0 };
	struct overlay_request request = { .loop = &loop->loop, .totals = &totals };
	size_t found = 0;
	struct stub stub;
	uintptr_t jump;

	assert_int_equal(loop->loop.site, ADDRESS(wraps_sum_here));
	assert_true(add_rax(loop, &totals));
	assert_true(stub_build(module, loop->site, 1, stub_address(module, 0), &stub));
	assert_true(stub_hook(module, 0, &stub));
	jump = stub_moved_address(module, loop->loop.site) + loop->site->length;
	assert_true(overlay_build(program, &request, &overlay));
	assert_true(stub_unhook(module, &stub));
	for (size_t index = 0; index < overlay.unstoppable_count; index++)
		found += overlay.unstoppable[index] == jump;
	assert_int_equal(found, 1);
}

static void unsafe_sites_are_refused(void **state)
{
	assert_int_equal(LOOP(may_fault)->loop.site, 0);
	assert_int_equal(LOOP(is_jumped_into)->loop.site, 0);
	assert_int_equal(LOOP(jumps_anywhere)->loop.site, 0);
	assert_int_equal(LOOP(has_landing_pad)->loop.site, 0);
	assert_true(site_may_be_entered(LOOP(is_entered)));
}

static void back_edges_to_one_header_are_told_apart(void **state)
{
	struct natural_loop *inner = LOOP(shares_header);

	assert_non_null(inner->parent);
	site_choose(inner->parent, inner->header);
	assert_int_equal(inner->parent->loop.header, inner->loop.header);
	assert_int_not_equal(inner->parent->loop.key, inner->loop.key);
	assert_true(inner->parent->loop.site > inner->header->last->address);
	assert_null(LOOP(continues)->parent);
}

static bool has_side_entry(const struct natural_loop *loop)
{
	for_each_block(block, loop->function)
		for (const struct edge *edge = block->in; edge; edge = edge->next_in)
			if (edge->is_side_entry && edge->from->order)
				return true;
	return false;
}

static void a_call_that_never_returns_is_no_way_into_a_loop(void **state)
{
	assert_false(has_side_entry(LOOP(follows_exit)));
	assert_false(has_side_entry(LOOP(follows_usage)));
	assert_false(has_side_entry(LOOP(follows_fatal_error)));
	assert_true(has_side_entry(LOOP(follows_warning)));
	assert_true(has_side_entry(LOOP(follows_function)));
}

static void a_loop_with_a_second_entry_is_found(void **state)
{
	const struct natural_loop *inners[] = { LOOP(enters_by_branch), LOOP(enters_by_falling) };

	for (size_t index = 0; index < ARRAY_SIZE(inners); index++) {
		struct natural_loop *outer = inners[index]->parent;

		assert_non_null(outer);
		assert_null(outer->parent);
		site_choose(outer, outer->header);
		assert_non_null(outer->site);
		assert_ptr_equal(outer->site->block->loop, outer);
	}
}

static void tables_and_cold_parts_are_followed(void **state)
{
	assert_int_equal(LOOP(switches)->loop.site, ADDRESS(switches_here));
	assert_ptr_equal(
		instruction_at(ADDRESS(has_cold_part_here))->block->dominator->first->address,
		ADDRESS(cold_part));
	assert_int_equal(LOOP(has_cold_part)->loop.header, ADDRESS(has_cold_part) + 1);
}

static void only_whole_writes_kill(void **state)
{
	assert_int_equal(DEAD(writes_general).dead_registers, BIT(REG_R8) | BIT(REG_RBX));
	assert_int_equal(DEAD(writes_vectors).dead_vectors, BIT(3) | BIT(4) | BIT(8));
	assert_int_equal(DEAD(clears_upper_halves).dead_vectors, BIT(4));
	assert_int_equal(DEAD(keeps_carry).dead_registers, 0);
}

static void a_return_keeps_what_a_caller_may_read(void **state)
{
	assert_int_equal(DEAD(writes_rarely).dead_registers, BIT(REG_R8) | BIT(REG_EFL));
	assert_int_equal(DEAD(writes_rarely).dead_vectors, 0);
}

static void a_call_does_what_its_callee_does(void **state)
{
	assert_int_equal(DEAD(calls_known).dead_registers,
			 BIT(REG_R8) | BIT(REG_RSI) | BIT(REG_EFL));
	assert_int_equal(DEAD(calls_unknown).dead_registers, BIT(REG_R11) | BIT(REG_EFL));
	assert_int_equal(DEAD(calls_unknown).dead_vectors, ~0x3ffU);
}

static void unknown_code_reads_everything(void **state)
{
	assert_int_equal(DEAD(leaves_by_jump).dead_registers, BIT(REG_EFL));
	assert_int_equal(DEAD(makes_system_call).dead_registers, 0);
}

static void the_red_zone_is_live_in_a_leaf_that_can_reach_it(void **state)
{
	assert_false(LOOP(keeps_red_zone)->loop.dead_red_zone);
	assert_false(LOOP(compares_frame)->loop.dead_red_zone);
	assert_true(LOOP(adds_variable)->loop.dead_red_zone);
}

static void distances_come_from_the_exit_test(void **state)
{
	int32_t frame[] = { 3, 10 };
	gregset_t registers = {
		[REG_RDI] = 7, [REG_RAX] = 20, [REG_RSI] = 50, [REG_RBP] = (greg_t)(frame + 2)
	};
	int64_t distance;

	assert_true(loop_distance(program, &LOOP(adds_variable)->loop, registers, &distance));
	assert_int_equal(distance, 6);
	assert_true(loop_distance(program, &LOOP(shares_header)->loop, registers, &distance));
	assert_in_range(-distance, 29, 30);
	assert_true(loop_distance(program, &LOOP(compares_frame)->loop, registers, &distance));
	assert_int_equal(distance, -7);
	assert_false(loop_distance(program, &LOOP(switches)->loop, registers, &distance));
}

static void libraries_come_and_go(void **state)
{
	void *library = dlopen("libcsv.so.3", RTLD_NOW);
	uintptr_t address = (uintptr_t)dlsym(library, "csv_parse");
	struct module *module;

	assert_non_null(library);
	assert_int_equal(program_find_symbol(program, "libcsv.so", "csv_parse"), 0);
	module = module_at(program, address);
	assert_non_null(function_at(module, address)->loops);
	assert_int_equal(program_find_symbol(program, lbasename(module->path), "csv_parse"),
			 address);
	dlclose(library);
	program->generation++;
	assert_null(module_at(program, address));
	assert_false(module_is_loaded(program, module));
}

static void variables_are_named(void **state)
{
	static char zeroes[1 << 16];
	char text[64];

	program_describe_address(program, (uintptr_t)&zeroes[sizeof(zeroes) - 1], text,
				 sizeof(text));
	assert_string_equal(text, "zeroes");
	program_describe_address(program, (uintptr_t)__builtin_frame_address(0), text,
				 sizeof(text));
	assert_string_equal(text, "a variable on the stack");
}

/* The same checks as under libFuzzer, on a real library with a few bytes changed. */
static void damaged_modules_are_survived(void **state)
{
	void *library = dlopen("libcsv.so.3", RTLD_NOW);
	struct seed seed = seeded(17);
	struct module *module;
	uint8_t *copy;
	size_t size;

	program->generation++;
	module = module_at(program, (uintptr_t)dlsym(library, "csv_parse"));
	size = module->all.end - module->all.start;
	copy = xmalloc(size);
	for (int round = 0; round < 100; round++) {
		assert_true(memory_read(memory, module->all.start, copy, size));
		for (int changes = 0; changes < round; changes++)
			copy[below(&seed, size)] = below(&seed, 256);
		assert_true(check_module(copy, size) || round);
	}
	free(copy);
	dlclose(library);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(moved_instructions_do_the_same),
		cmocka_unit_test(an_update_must_not_clear_what_it_does_not_replay),
		cmocka_unit_test(no_job_stops_in_a_stub_for_want_of_flags),
		cmocka_unit_test(unsafe_sites_are_refused),
		cmocka_unit_test(back_edges_to_one_header_are_told_apart),
		cmocka_unit_test(a_call_that_never_returns_is_no_way_into_a_loop),
		cmocka_unit_test(a_loop_with_a_second_entry_is_found),
		cmocka_unit_test(tables_and_cold_parts_are_followed),
		cmocka_unit_test(only_whole_writes_kill),
		cmocka_unit_test(a_return_keeps_what_a_caller_may_read),
		cmocka_unit_test(a_call_does_what_its_callee_does),
		cmocka_unit_test(unknown_code_reads_everything),
		cmocka_unit_test(the_red_zone_is_live_in_a_leaf_that_can_reach_it),
		cmocka_unit_test(distances_come_from_the_exit_test),
		cmocka_unit_test(libraries_come_and_go),
		cmocka_unit_test(variables_are_named),
		cmocka_unit_test(damaged_modules_are_survived),
	};

	return cmocka_run_group_tests(tests, open_self, close_self);
}
