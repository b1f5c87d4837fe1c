/* SPDX-License-Identifier: MIT */
/* The control-flow graph of a function, and its loops. */
#ifndef CORELEND_AGENT_LOOPS_RUNNER_CODE_FUNCTION_H
#define CORELEND_AGENT_LOOPS_RUNNER_CODE_FUNCTION_H

#include <Zydis/Zydis.h>

#include "agent/loops/runner/code/module.h"
#include "agent/loops/runner/program.h"

/* Where control goes after an instruction. */
enum flow {
	FLOW_NEXT,
	FLOW_CALL,
	FLOW_BRANCH,
	FLOW_JUMP,
	FLOW_INDIRECT, /* a jump through a register or a table */
	FLOW_IMPORT, /* a jump through a fixed word, as in a PLT */
	FLOW_RETURN,
	FLOW_TRAP,
};

/**
 * struct instruction - as much of one as the graph needs
 * @address: where it is
 * @target: of a direct call or jump, or 0
 * @block: which it is in
 * @length: in bytes
 * @flow: an enum flow
 * @is_target: control can arrive other than from the instruction before
 * @is_padding: it does nothing
 * @never_returns: it is a call, and ends its block
 */
struct instruction {
	uintptr_t address, target;
	struct block *block;
	uint8_t length, flow;
	bool is_target, is_padding, never_returns;
};

struct decoded {
	ZydisDecodedInstruction is;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

/* One that @is_side_entry leads into a loop elsewhere than at its header. */
struct edge {
	struct block *from, *to;
	struct edge *next_out, *next_in;
	bool is_side_entry;
};

/**
 * struct block - a basic block; a call does not end one
 * @first: its first instruction
 * @last: and its last
 * @out: the edges to its successors
 * @in: those from its predecessors
 * @leaves: it can also go to code that is not in the graph, other than by a return
 * @order: its place in reverse postorder, from 1; or 0 if no known path leads to it
 * @descendants: in the depth-first search; they follow it in that order
 * @dominator: the immediate one, if side entries are left out; NULL for the entry
 * @loop: the innermost that it is in, or NULL
 * @mark: for whichever walk is in progress
 */
struct block {
	struct instruction *first, *last;
	struct edge *out, *in;
	bool leaves;
	unsigned int order, descendants;
	struct block *dominator;
	struct natural_loop *loop;
	const void *mark;
};

/**
 * struct natural_loop - a struct loop, and where it is in its function
 * @loop: is filled in by site_choose()
 * @function: whose it is
 * @next: in that function's list
 * @parent: the loop around it, or NULL
 * @header: its first block
 * @latch: the last block that every iteration passes
 * @site: the first instruction that a hook replaces, or NULL
 * @site_count: how many it replaces
 * @was_searched: site_may_be_entered() has been asked
 */
struct natural_loop {
	struct loop loop;
	struct function *function;
	struct natural_loop *next, *parent;
	struct block *header, *latch;
	const struct instruction *site;
	unsigned int site_count;
	bool was_searched;
};

/**
 * struct function - one that cannot be decoded has no blocks
 * @module: whose it is
 * @fde: of its main part
 * @instructions: in order of address, with those of its cold part
 * @instruction_count: how many
 * @blocks: in the same order
 * @block_count: how many
 * @entry: the block at its start
 * @loops: a list
 * @effects: for liveness.c, or NULL
 * @has_landing_pads: exceptions can enter it
 * @has_unknown_targets: control may arrive at instructions that are not marked as targets
 */
struct function {
	struct module *module;
	struct fde fde;
	struct instruction *instructions;
	size_t instruction_count;
	struct block *blocks;
	size_t block_count;
	struct block *entry;
	struct natural_loop *loops;
	struct effects *effects;
	bool has_landing_pads, has_unknown_targets;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): they declare @name */
#define for_each_block(name, function)                \
	for (struct block *name = (function)->blocks; \
	     name && name < (function)->blocks + (function)->block_count; name++)

#define for_each_instruction(name, within) \
	for (struct instruction *name = (within)->first; name <= (within)->last; name++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* graph.c */

/* The function that has @address, or NULL. Its module keeps it, until functions_free(). */
struct function *function_at(struct module *module, uintptr_t address);
void functions_free(struct module *module);

/* The instruction that covers @address, or NULL. */
struct instruction *function_instruction(const struct function *function, uintptr_t address);

/* Zeroes @decoded if there is no valid instruction. */
bool decode(struct module *module, uintptr_t address, struct decoded *decoded);

enum flow flow_of(const ZydisDecodedInstruction *is);

/* The word that an entry of a PLT jumps through, or 0 if there is none at @address. */
uintptr_t import_slot(struct module *module, uintptr_t address);

static inline ZydisRegister whole_register(ZydisRegister part)
{
	return ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, part);
}

/* noreturn.c: false unless that is sure. */
bool call_never_returns(const struct function *function, const struct instruction *call);

/* nest.c */

void nest_find(struct function *function);
bool loop_has(const struct natural_loop *loop, const struct block *block);
bool dominates(const struct block *dominator, const struct block *block);

/* site.c */

/* Fills in @loop->loop, the first time. The program was seen in the block @seen. */
void site_choose(struct natural_loop *loop, const struct block *seen);

/* The bytes that its hook replaces. */
struct range site_range(const struct natural_loop *loop);

/* Whether code elsewhere in the module may refer to the inside of the hook's jump. This is slow. */
bool site_may_be_entered(const struct natural_loop *loop);

/* distance.c */

/* The branch that usually ends the loop, or NULL. */
const struct instruction *loop_exit_branch(const struct natural_loop *loop);

#endif
