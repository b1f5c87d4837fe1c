/* SPDX-License-Identifier: MIT */
/* The generated code for single instructions. It changes no flag, and needs BMI2. */
#ifndef CORELEND_AGENT_LOOPS_RUNNER_CODE_INSTRUMENT_H
#define CORELEND_AGENT_LOOPS_RUNNER_CODE_INSTRUMENT_H

#include "agent/loops/runner/code/buffer_test.h"
#include "agent/loops/runner/code/emit.h"
#include "agent/loops/runner/rewrite.h"

/**
 * struct translation - one instruction, and where its code goes
 * @output: for the code
 * @overlay: for the points
 * @request: the whole
 * @scratch: a page that the code can reach
 * @address: the instruction's, in the program as it is hooked
 * @bytes: its own
 * @decoded: the same
 * @reader: its number, for the map of reads
 * @is_in_inner_loop: so speed matters most, and a byte counts as read even after a write
 */
struct translation {
	struct output *output;
	struct corelend_loop_overlay *overlay;
	const struct overlay_request *request;
	uintptr_t scratch, address;
	uint8_t bytes[ZYDIS_MAX_INSTRUCTION_LENGTH];
	struct decoded decoded;
	uint8_t reader;
	bool is_in_inner_loop;
};

/* Adds a point of that kind at the output's position. */
void instrument_point(struct translation *translation, enum corelend_point_kind kind);

void instrument_plain(struct translation *translation);
void instrument_function(struct translation *translation, enum corelend_loop_function function);
void instrument_access(struct translation *translation);

/* Goes before the test's own code. It changes the flags, which that test does too. */
void instrument_buffer_test(struct translation *translation, const struct buffer_test *test);

/* deferral.c: the code that replays a deferred instruction, and that which logs it for the one at @replay. */
void instrument_replay(struct translation *translation, const struct deferral *deferral);
void instrument_deferral(struct translation *translation, const struct deferral *deferral,
			 uintptr_t replay);

/* How much it adds to the log. */
size_t instrument_entry_size(const struct translation *translation,
			     const struct deferral *deferral);

/* For a branch, whose entry is followed by @update_bytes that it may skip. */
void instrument_replay_branch(struct translation *translation, const struct deferral *deferral,
			      size_t update_bytes);

#endif
