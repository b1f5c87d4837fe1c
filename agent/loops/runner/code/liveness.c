// SPDX-License-Identifier: MIT
/*
 * Finds the registers whose values may still be read. Whatever is unknown reads all of them.
 *
 * The ABI lets a call change most registers, but a compiler that knows the callee keeps values in
 * those that it leaves alone (GCC's -fipa-ra). So a call overwrites only what the callee's code is
 * seen to, and a return gives up only the registers that the loop itself changes.
 *
 * Calls and returns use only the low part of a vector register. Once that has been overwritten by
 * itself, the register holds no wider argument or result.
 */
#include "agent/loops/runner/code/registers.h"

#define VALUES (ALL_GENERAL | LOW(UINT32_MAX))
#define SCRATCH (VALUES & ~CALLEE_SAVED)

/* With rax for a variable number of them, and r10 for the static chain. */
#define ARGUMENTS (((SCRATCH | GENERAL(REG_RSP)) & ALL_GENERAL & ~GENERAL(REG_R11)) | LOW(0xff))

/* For one loop, callees are decoded to this depth, and until this many bytes have been. */
#define DEEPEST_CALLEE 4
#define CALLEE_BYTES 16384

#define MOST_PASSES 64

/**
 * struct effects - what is kept of a function
 * @is_complete: false while its callees are being looked at
 * @whole: that of a call of it
 * @all: for each instruction, with that of the function that it calls or jumps to
 */
struct effects {
	bool is_complete;
	struct effect whole, all[];
};

struct budget {
	int depth;
	long bytes;
};

static const struct effect unknown_code = { .uses = EVERYTHING };

/* OCaml and Swift also pass arguments in registers that the ABI has for other uses. */
static const struct effect abi_call = { .uses = ARGUMENTS | CALLEE_SAVED | LOW(0x300),
					.writes = SCRATCH };

/* A thunk may take its argument in any general register. */
static const struct effect unread_callee = { .uses = ARGUMENTS | ALL_GENERAL | LOW(0x300) };

static void find_effects(struct function *function, struct budget *budget);

static struct effect import_effect(struct module *module, uintptr_t slot)
{
	register_set arguments;

	if (!prototype_arguments(module_import_name(module, slot), &arguments))
		return abi_call;
	return (struct effect){ arguments | CALLEE_SAVED, SCRATCH, SCRATCH };
}

static struct effect callee_effect(struct module *module, uintptr_t address, struct budget *budget)
{
	uintptr_t slot = import_slot(module, address);
	struct function *callee;
	struct fde fde;

	if (slot)
		return import_effect(module, slot);
	if (!fde_find(module, address, &fde) || fde.code.start != address)
		return unknown_code;
	callee = module->functions[fde.number];
	if (!callee || !callee->effects) {
		long size = fde.code.end - fde.code.start;

		if (budget->depth == DEEPEST_CALLEE || size > budget->bytes)
			return unread_callee;
		budget->bytes -= size;
		callee = function_at(module, address);
		if (!callee->entry)
			return unknown_code;
		budget->depth++;
		find_effects(callee, budget);
		budget->depth--;
	}
	return callee->effects->is_complete ? callee->effects->whole : unread_callee;
}

static struct effect instruction_effect(const struct function *function,
					const struct instruction *instruction,
					struct budget *budget)
{
	struct effect effect, callee = abi_call;
	struct decoded decoded;

	decode(function->module, instruction->address, &decoded);
	effect = effect_of(&decoded);
	if (instruction->flow != FLOW_CALL)
		return effect;
	if (instruction->target)
		callee = callee_effect(function->module, instruction->target, budget);
	else if (decoded.operands[0].type == ZYDIS_OPERAND_TYPE_MEMORY &&
		 decoded.operands[0].mem.base == ZYDIS_REGISTER_RAX)
		callee.writes = 0; /* it may be a TLS descriptor's, which preserves all */
	callee.uses |= effect.uses;
	callee.kills |= FLAGS;
	return callee;
}

/* The effect of a jump that leaves the function, up to the return from where it leads. */
static struct effect tail_effect(const struct function *function, const struct block *block,
				 struct budget *budget)
{
	const struct instruction *last = block->last;
	struct effect effect;

	if (!last->target || last->flow == FLOW_CALL ||
	    function_instruction(function, last->target) ||
	    (last->flow == FLOW_BRANCH && !block->out))
		return unknown_code;
	effect = callee_effect(function->module, last->target, budget);
	/* It may be the function's own cold part, which can read any register. */
	return effect.uses == unread_callee.uses ? unknown_code : effect;
}

register_set live_before(const struct function *function, const struct instruction *instruction,
			 register_set after)
{
	const struct effect *effect = &function->effects->all[instruction - function->instructions];

	return effect->uses | (after & ~effect->kills);
}

static register_set live_at_start(const struct function *function, const struct block *block,
				  register_set live)
{
	for (const struct instruction *at = block->last + 1; at-- != block->first;)
		live = live_before(function, at, live);
	return live;
}

/* Returns what is live at the end of each block. The caller frees it. */
static register_set *solve(const struct function *function, register_set at_return)
{
	register_set *at_end = XCNEWVEC(register_set, function->block_count);
	bool changed = true;

	for_each_block(block, function)
		if (block->last->flow == FLOW_RETURN || block->leaves)
			at_end[block - function->blocks] = at_return;
	for (int pass = 0; changed; pass++) {
		changed = false;
		for (size_t index = function->block_count; index--;) {
			const struct block *block = &function->blocks[index];
			register_set live = pass < MOST_PASSES ?
						    live_at_start(function, block, at_end[index]) :
						    EVERYTHING;

			for (const struct edge *edge = block->in; edge; edge = edge->next_in) {
				register_set *before = &at_end[edge->from - function->blocks];

				changed |= (live & ~*before) != 0;
				*before |= live;
			}
		}
	}
	return at_end;
}

static register_set live_at_entry(const struct function *function, register_set at_return)
{
	register_set *at_end = solve(function, at_return);
	register_set live = live_at_start(function, function->entry,
					  at_end[function->entry - function->blocks]);

	free(at_end);
	return live;
}

static void find_effects(struct function *function, struct budget *budget)
{
	struct effects *effects =
		xcalloc(1, sizeof(*effects) + function->instruction_count * sizeof(struct effect));
	struct effect *whole = &effects->whole;

	function->effects = effects;
	for_each_block(block, function)
		for_each_instruction(at, block) {
			struct effect *effect = &effects->all[at - function->instructions];

			*effect = instruction_effect(function, at, budget);
			if (at == block->last && block->leaves)
				effect->uses |= tail_effect(function, block, budget).uses;
			whole->writes |= effect->writes;
		}
	/* An exception takes the callee-saved registers to a landing pad, here or in a caller. */
	for (size_t index = 0; index < function->instruction_count; index++)
		if (function->has_landing_pads)
			effects->all[index].uses |= CALLEE_SAVED;
		else if (function->instructions[index].flow == FLOW_CALL)
			effects->all[index].uses |= CALLEE_SAVED & ~whole->writes;
	whole->uses = live_at_entry(function, 0);
	whole->kills = EVERYTHING & ~live_at_entry(function, EVERYTHING);
	whole->writes &= SCRATCH;
	effects->is_complete = true;
}

static const struct effects *effects_of(struct function *function)
{
	if (!function->effects)
		find_effects(function, &(struct budget){ .bytes = CALLEE_BYTES });
	return function->effects;
}

struct effect call_effect(struct function *function, const struct instruction *call)
{
	return effects_of(function)->all[call - function->instructions];
}

register_set *live_at_block_ends(const struct natural_loop *loop)
{
	struct function *function = loop->function;
	const struct effects *effects = effects_of(function);
	register_set changed = 0;

	for_each_block(block, function)
		if (loop_has(loop, block))
			for_each_instruction(at, block)
				changed |= effects->all[at - function->instructions].writes;
	return solve(function, VALUES & ~(changed & SCRATCH & ~RESULTS));
}

/*
 * Only a function that makes no call keeps anything there. It does so at a negative offset from the
 * stack pointer, or through a copy of that. A profiler's call in the first block does not count.
 */
static bool may_use_red_zone(const struct natural_loop *loop)
{
	const struct function *function = loop->function;
	bool copies = false, calls = false;
	struct decoded decoded;

	for (size_t index = 0; index < function->instruction_count; index++) {
		const struct instruction *at = &function->instructions[index];

		calls |= at->flow == FLOW_CALL && at->block != function->entry;
		if (!(function->effects->all[index].uses & GENERAL(REG_RSP)))
			continue;
		decode(function->module, at->address, &decoded);
		for (int number = 0; number < decoded.is.operand_count_visible; number++) {
			const ZydisDecodedOperand *operand = &decoded.operands[number];

			if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
				copies |= operand->reg.value == ZYDIS_REGISTER_RSP &&
					  !(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE);
			if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY ||
			    operand->mem.base != ZYDIS_REGISTER_RSP)
				continue;
			if (operand->mem.disp.value < 0)
				return true;
			copies |= operand->mem.type == ZYDIS_MEMOP_TYPE_AGEN || operand->mem.index;
		}
	}
	return copies && !calls;
}

void mark_dead(struct natural_loop *loop, register_set live)
{
	loop->loop.dead_registers = ~(live | GENERAL(REG_RSP)) & ALL_GENERAL;
	if (!(live & FLAGS))
		loop->loop.dead_registers |= 1U << REG_EFL;
	loop->loop.dead_vectors = ~(live >> LOW_SHIFT | live >> UPPER_SHIFT);
	loop->loop.dead_red_zone = !may_use_red_zone(loop);
}
