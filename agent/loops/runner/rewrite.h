/* SPDX-License-Identifier: MIT */
/* Makes the code that workers run in place of the program's: see <corelend/loop_overlay.h>. */
#ifndef CORELEND_AGENT_LOOPS_RUNNER_REWRITE_H
#define CORELEND_AGENT_LOOPS_RUNNER_REWRITE_H

#include <corelend/loop_worker.h>

#include "agent/loops/runner/program.h"

/* The program replays them while it waits, so they must be a small part of the loop. */
#define MOST_DEFERRALS 32
#define MOST_UNSTOPPABLE 32

/* What a deferred instruction does with its operand in memory. */
enum operand_use {
	OPERAND_NONE,
	OPERAND_VALUE, /* reads it, and logs the value */
	OPERAND_TOTAL, /* logs the address */
	OPERAND_FRAME, /* it is one of the frame's totals */
};

/**
 * struct deferral - an instruction that a job logs, and does not run
 * @logged: the registers that it reads and the job knows, as a register_set
 * @unknown: those that it leaves with a placeholder, and that may not have one yet
 * @address: where it is
 * @branch: the deferred branch that may skip it, or 0
 * @update: for a branch, the start of what it may skip; otherwise 0
 * @use: an enum operand_use
 * @frame_index: for OPERAND_FRAME
 * @checks_modes: its result may depend on MXCSR
 */
struct deferral {
	unsigned __int128 logged, unknown;
	uintptr_t address, branch, update;
	uint8_t use, frame_index;
	bool checks_modes;
};

/**
 * struct totals - values that a loop only updates; zeroed to start
 * @parts: a bit for each part of the machine that holds one at the loop's site
 * @frame_count: how many of @frame are in use
 * @frame: those in the loop's frame
 * @frame.offset: from the stack pointer at the site
 * @frame.size: in bytes
 * @load_count: how many of @loads are in use
 * @loads: instructions whose operand in memory is one
 * @deferral_count: how many of @deferrals are in use
 * @deferrals: what follows from all that
 * @unstoppable_count: how many of @unstoppable are in use
 * @unstoppable: as the overlay has them
 */
struct totals {
	uint64_t parts;
	size_t frame_count;
	struct frame_total {
		int64_t offset;
		unsigned int size;
	} frame[CORELEND_LOOP_FRAME_TOTALS];
	size_t load_count;
	uintptr_t loads[MOST_DEFERRALS];
	size_t deferral_count;
	struct deferral deferrals[MOST_DEFERRALS];
	size_t unstoppable_count;
	uintptr_t unstoppable[MOST_UNSTOPPABLE];
};

/**
 * struct total_hint - what may be a total; one of the first three is set
 * @parts: as in struct totals
 * @stack_address: a byte on the stack
 * @instruction: one that reads it, as the worker has named that
 * @stack_pointer: the program's at the site
 * @frame_pointer: and its rbp
 * @is_optional: jobs can succeed without it, so it must be cheap: no inner loop updates it
 */
struct total_hint {
	uint64_t parts;
	uintptr_t stack_address, instruction;
	uintptr_t stack_pointer, frame_pointer;
	bool is_optional;
};

/*
 * Adds it, and returns true, if it is new, and if the code shows that nothing else depends on it: no
 * address, no argument or result of a function, and no branch that does more than skip an update.
 */
bool totals_add(struct program *program, const struct loop *loop, struct totals *totals,
		const struct total_hint *hint);

/* Both return how many instructions they have found. The first are in the function at @entry. */
size_t program_find_buffer_tests(struct program *program, uintptr_t entry, uintptr_t *tests,
				 size_t most);

/* Those after the one at @address that probably touch the same structure. */
size_t program_find_related(struct program *program, uintptr_t address, uintptr_t *found,
			    size_t most);

struct function_entry {
	uintptr_t address;
	enum corelend_loop_function function;
};

/**
 * struct overlay_request - what is to be rewritten
 * @loop: jobs end where this does
 * @totals: its totals, or NULL
 * @accesses: instructions that touch moved pages
 * @access_count: how many
 * @functions: those that the worker takes over
 * @function_count: how many
 * @buffer_tests: further accesses, as from program_find_buffer_tests()
 * @buffer_test_count: how many
 * @worker: the address of a worker's struct corelend_loop_worker
 * @placeholder: as a job has it
 * @extends: a job is under way, so its pages of code, and what replays its totals, stay as they are
 */
struct overlay_request {
	const struct loop *loop;
	const struct totals *totals;
	const uintptr_t *accesses;
	size_t access_count;
	const struct function_entry *functions;
	size_t function_count;
	const uintptr_t *buffer_tests;
	size_t buffer_test_count;
	uintptr_t worker;
	uint64_t placeholder;
	bool extends;
};

/* Fills in all but the version. False if any of it cannot be done. */
bool overlay_build(struct program *program, const struct overlay_request *request,
		   struct corelend_loop_overlay *overlay);

#endif
