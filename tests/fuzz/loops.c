// SPDX-License-Identifier: MIT
/*
 * Whatever a module holds, its analysis must end, and its sites be in their loops. A fault aborts.
 */
#include "tests/fuzz/loops.h"

#include <assert.h>
#include <sys/mman.h>

#include "agent/loops/runner/code/process.h"
#include "agent/loops/runner/code/stub.h"
#include "agent/loops/runner/rewrite.h"

/* GNU ld puts the code of a small library one or two pages in. */
#define CODE_OFFSET 0x1000

#define MOST_TRIED_ACCESSES 8

/* As if a job had failed at each register, and then at the loop's first instructions. */
static void check_remedies(struct program *program, struct natural_loop *loop)
{
	static struct corelend_loop_overlay overlay;
	uintptr_t accesses[2 * MOST_TRIED_ACCESSES];
	struct totals totals = { 0 };
	struct overlay_request request = { .loop = &loop->loop,
					   .totals = &totals,
					   .accesses = accesses };

	for (unsigned int part = 0; part < CORELEND_LOOP_UPPER_PARTS; part += 3)
		totals_add(program, &loop->loop, &totals,
			   &(struct total_hint){ .parts = 1UL << part });
	for_each_instruction(at, loop->header) {
		if (request.access_count == MOST_TRIED_ACCESSES)
			break;
		if (!totals_add(program, &loop->loop, &totals,
				&(struct total_hint){ .instruction = at->address }))
			accesses[request.access_count++] = at->address;
	}
	assert(totals.deferral_count <= MOST_DEFERRALS);
	request.access_count = loop->loop.key % (request.access_count + 1);
	request.access_count += program_find_related(program, loop->loop.header,
						     accesses + request.access_count,
						     MOST_TRIED_ACCESSES);
	overlay_build(program, &request, &overlay);
	program_find_buffer_tests(program, loop->loop.header, accesses, ARRAY_SIZE(accesses));
}

static bool check_loop(struct program *program, struct natural_loop *loop)
{
	struct module *module = loop->function->module;
	gregset_t registers = { 0 };
	struct frame frame;
	struct stub stub;
	int64_t distance;

	site_choose(loop, loop->header);
	assert(loop->loop.key && loop_has(loop, loop->latch) &&
	       dominates(loop->header, loop->latch));
	if (!loop->site)
		return false;
	assert(loop->site->block->loop == loop);
	assert(site_range(loop).end - site_range(loop).start >= JUMP_BYTES);
	assert(!(loop->loop.dead_registers & 1U << REG_RSP));
	site_may_be_entered(loop);
	stub_build(module, loop->site, loop->site_count, stub_address(module, 0), &stub);
	loop_distance(program, &loop->loop, registers, &distance);
	registers[REG_RIP] = loop->loop.site;
	if (frame_first(program, registers, &frame))
		frame_next(program, &frame);
	check_remedies(program, loop);
	return true;
}

size_t check_module(const uint8_t *data, size_t size)
{
	int memory = memfd_create("module", 0);
	struct program *program = program_open(0, memory);
	struct module *module = NULL;
	size_t sites = 0;

	if (write(memory, data, size) == (ssize_t)size &&
	    !ftruncate(memory, roundup(size, PAGE_SIZE)))
		module = module_open(memory, 0, CODE_OFFSET, "/module") ?:
				 module_open(memory, 0, 2 * CODE_OFFSET, "/module");
	program->modules = module;
	if (module) {
		module_export(module, "main");
		program_find_variable(program, module->code.start, "stdout");
	}
	/* Compilers align functions to this. */
	for (uintptr_t address = CODE_OFFSET; module && address < size; address += 16) {
		struct function *function = function_at(module, address);

		for (struct natural_loop *loop = function ? function->loops : NULL; loop;
		     loop = loop->next)
			if (!loop->loop.key)
				sites += check_loop(program, loop);
	}
	program_close(program);
	close(memory);
	return sites;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	check_module(data, size);
	return 0;
}
