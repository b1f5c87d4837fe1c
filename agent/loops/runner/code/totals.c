// SPDX-License-Identifier: MIT
/*
 * Follows a value that a job cannot know through the code. Every instruction that reads it is
 * deferred, and what that writes is unknown in turn. It is a total if that ends within a few
 * instructions, and before any branch, address, argument or result.
 *
 * A register is unknown on some paths to an instruction ("may"), or on all ("must"). It can be read
 * only in the second case, since it is replayed from its last deferred write.
 *
 * The exception is a branch that only skips an update, as in "if (x > best) best = x". The job
 * always runs through the update, with all its lasting effects deferred, and the replay decides.
 */
#include "agent/loops/runner/code/process.h"
#include "agent/loops/runner/code/registers.h"
#include "agent/loops/runner/code/stub.h"
#include "agent/loops/runner/rewrite.h"

#define MOST_INSTRUCTIONS 8192
#define LARGEST_FRAME_TOTAL 16

enum result {
	REFUSED,
	ACCEPTED,
	EXTENDED, /* there is a further total, so the analysis starts again */
};

/**
 * struct step - one instruction
 * @effect: its own
 * @inputs: what it reads, or keeps a part of
 * @unknown: before it; on some paths at index false, and on all at index true
 * @use: an enum operand_use, should it be deferred
 * @frame_index: for OPERAND_FRAME
 * @is_harmless: it has no effect after its block, so a job may run it where the program would not
 * @branch: the deferred one that skips it, or NULL
 */
struct step {
	struct effect effect;
	register_set inputs, unknown[2];
	uint8_t use, frame_index;
	bool is_harmless;
	const struct instruction *branch;
};

/**
 * struct analysis - of one function
 * @totals: what is assumed, and takes the result
 * @hint: for the frame's registers
 * @function: which
 * @loop: the only part of it that a job runs, or NULL for all
 * @steps: for each of its instructions
 * @at_end: for each of its blocks, as a step has them
 * @at_site: what arrives there, the same way
 * @pushed: the registers that it saves
 * @live_at_end: for each of its blocks; or NULL, if there is no @loop
 */
struct analysis {
	struct totals *totals;
	const struct total_hint *hint;
	struct function *function;
	const struct natural_loop *loop;
	struct step *steps;
	register_set (*at_end)[2], at_site[2], pushed, *live_at_end;
};

static register_set registers_of(uint64_t parts)
{
	return (parts & ALL_GENERAL) | LOW(parts >> CORELEND_LOOP_LOW_PARTS & 0xffff) |
	       UPPER(parts >> CORELEND_LOOP_UPPER_PARTS & 0xffff);
}

static bool is_within(const struct analysis *analysis, const struct block *block)
{
	return !analysis->loop || loop_has(analysis->loop, block);
}

static struct step *step_of(const struct analysis *analysis, const struct instruction *at)
{
	return &analysis->steps[at - analysis->function->instructions];
}

static bool is_deferred(const struct instruction *at, const struct step *step)
{
	return at->flow != FLOW_CALL &&
	       (step->inputs & step->unknown[false] || step->use > OPERAND_VALUE ||
		(step->branch && !step->is_harmless));
}

static register_set live_after(const struct analysis *analysis, const struct block *block)
{
	return analysis->live_at_end[block - analysis->function->blocks];
}

/*
 * Returns the branch that is the only way into the block, and otherwise leads to its successor; or
 * NULL. In an inner loop, logging each pass would cost more than the jobs that a rare update spoils.
 */
static const struct instruction *branch_around(const struct analysis *analysis,
					       const struct block *block)
{
	const struct block *from = block->in ? block->in->from : NULL;

	if (!analysis->loop || !from || block->in->next_in || block->loop != analysis->loop ||
	    from->loop != analysis->loop || from->last->flow != FLOW_BRANCH || from->leaves ||
	    block->leaves || !block->out || block->out->next_out)
		return NULL;
	for (const struct edge *edge = from->out; edge; edge = edge->next_out)
		if (edge->to == block->out->to)
			return from->last;
	return NULL;
}

/* Only a guess, which generated code checks. */
static bool find_in_frame(const struct analysis *analysis, const struct instruction *at,
			  const ZydisDecodedOperand *operand, struct frame_total *place)
{
	struct module *module = analysis->function->module;
	int64_t here, at_site;
	int base;

	if (!analysis->loop || !operand || operand->mem.index ||
	    (operand->mem.base != ZYDIS_REGISTER_RSP && operand->mem.base != ZYDIS_REGISTER_RBP))
		return false;
	base = fde_frame_register(module, at->address, &here);
	*place = (struct frame_total){ operand->mem.disp.value, operand->size / 8 };
	if (operand->mem.base == ZYDIS_REGISTER_RBP) {
		place->offset += analysis->hint->frame_pointer - analysis->hint->stack_pointer;
		return base != DWARF_RSP;
	}
	if (base == DWARF_RSP &&
	    fde_frame_register(module, analysis->loop->site->address, &at_site) == DWARF_RSP)
		place->offset += at_site - here;
	return true;
}

/* A variable's address, or 0 if that depends on a register. */
static uint64_t fixed_address(uintptr_t address, const struct decoded *decoded)
{
	const ZydisDecodedOperand *operand = memory_operand(decoded);
	ZyanU64 fixed;

	return operand && ZYAN_SUCCESS(ZydisCalcAbsoluteAddress(&decoded->is, operand, address,
								&fixed)) ?
		       fixed :
		       0;
}

static bool is_load(const struct analysis *analysis, const struct instruction *at,
		    const struct decoded *decoded)
{
	uint64_t fixed = fixed_address(at->address, decoded);
	struct decoded load;

	for (size_t index = 0; index < analysis->totals->load_count; index++) {
		uintptr_t address = analysis->totals->loads[index];

		if (address == at->address ||
		    (fixed && decode(analysis->function->module, address, &load) &&
		     fixed == fixed_address(address, &load)))
			return true;
	}
	return false;
}

static enum result add_frame_total(struct totals *totals, struct frame_total place)
{
	unsigned int watchpoints = howmany(place.size, sizeof(uint64_t));

	for (size_t index = 0; index < totals->frame_count; index++)
		watchpoints += howmany(totals->frame[index].size, sizeof(uint64_t));
	if (watchpoints > CORELEND_LOOP_FRAME_TOTALS || place.size > LARGEST_FRAME_TOTAL ||
	    !powerof2(place.size) || place.offset % MIN(place.size, sizeof(uint64_t)))
		return REFUSED;
	totals->frame[totals->frame_count++] = place;
	return EXTENDED;
}

/* False if it uses a total in the frame only in part. */
static bool read_step(struct analysis *analysis, const struct instruction *at)
{
	const struct totals *totals = analysis->totals;
	struct step *step = step_of(analysis, at);
	const ZydisDecodedOperand *operand;
	struct frame_total place;
	struct decoded decoded;

	decode(analysis->function->module, at->address, &decoded);
	operand = memory_operand(&decoded);
	*step = (struct step){ .use = operand ? OPERAND_VALUE : OPERAND_NONE };
	step->effect = at->flow == FLOW_CALL ? call_effect(analysis->function, at) :
					       effect_of(&decoded);
	if (is_constant_shift(&decoded))
		step->effect.kills |= step->effect.writes & FLAGS;
	step->inputs = step->effect.uses | (step->effect.writes & ~step->effect.kills & ~FLAGS);
	step->is_harmless = analysis->loop &&
			    (at->is_padding || at->flow == FLOW_JUMP ||
			     (is_plain_operation(&decoded.is) &&
			      !(operand && operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) &&
			      !(step->effect.writes & live_after(analysis, at->block))));
	if (operand && is_load(analysis, at, &decoded))
		step->use = OPERAND_TOTAL;
	if (!totals->frame_count || !find_in_frame(analysis, at, operand, &place))
		return true;
	for (size_t index = 0; index < totals->frame_count; index++) {
		struct frame_total total = totals->frame[index];

		if (place.offset >= total.offset + total.size ||
		    total.offset >= place.offset + place.size)
			continue;
		step->use = OPERAND_FRAME;
		step->frame_index = index;
		return place.offset == total.offset && place.size <= total.size;
	}
	return true;
}

static register_set pass_step(const struct instruction *at, const struct step *step,
			      register_set unknown, bool must)
{
	const struct effect *effect = &step->effect;

	unknown &= ~effect->kills;
	if (must || at->flow == FLOW_CALL)
		unknown &= ~effect->writes;
	if (!is_deferred(at, step))
		return unknown;
	return unknown | (effect->writes & (must ? effect->kills | ~FLAGS : EVERYTHING));
}

/* Returns whether the block's end has changed. */
static bool pass_block(struct analysis *analysis, const struct block *block, bool must)
{
	register_set *at_end = &analysis->at_end[block - analysis->function->blocks][must];
	bool has_other_entry = !block->in ||
			       (!analysis->loop && block == analysis->function->entry);
	register_set unknown = must && !has_other_entry ? EVERYTHING : 0, before = *at_end;
	const struct instruction *branch = branch_around(analysis, block);

	for (const struct edge *edge = block->in; edge; edge = edge->next_in) {
		register_set other =
			analysis->at_end[edge->from - analysis->function->blocks][must];

		if (is_within(analysis, edge->from))
			unknown = must ? unknown & other : unknown | other;
	}
	for_each_instruction(at, block) {
		struct step *step = step_of(analysis, at);

		if (analysis->loop && at == analysis->loop->site) {
			analysis->at_site[must] = unknown;
			unknown = registers_of(analysis->totals->parts) | (must ? 0 : unknown);
		}
		step->unknown[must] = unknown;
		if (branch && is_deferred(branch, step_of(analysis, branch)))
			step->branch = branch;
		unknown = pass_step(at, step, unknown, must);
	}
	*at_end = unknown;
	return unknown != before;
}

static void solve(struct analysis *analysis, bool must)
{
	for (size_t index = 0; index < analysis->function->block_count; index++)
		analysis->at_end[index][must] = must ? EVERYTHING : 0;
	for (bool changed = true; changed;) {
		changed = false;
		for_each_block(block, analysis->function)
			changed |= is_within(analysis, block) && pass_block(analysis, block, must);
	}
}

static bool forbid_stop(struct totals *totals, const struct instruction *at)
{
	if (totals->unstoppable_count == MOST_UNSTOPPABLE)
		return false;
	totals->unstoppable[totals->unstoppable_count++] = at->address;
	return true;
}

/* The flags cannot hold a placeholder, so a job does not stop between their write and this use. */
static bool forbid_stops(struct analysis *analysis, const struct instruction *at,
			 register_set flags)
{
	for (; flags; flags &= ~step_of(analysis, --at)->effect.kills)
		if (at == at->block->first || (analysis->loop && at == analysis->loop->site) ||
		    !forbid_stop(analysis->totals, at))
			return false;
	return true;
}

static enum result add_load(struct totals *totals, uintptr_t address)
{
	if (totals->load_count == MOST_DEFERRALS)
		return REFUSED;
	totals->loads[totals->load_count++] = address;
	return EXTENDED;
}

/* For registers that are unknown only from the second iteration on. */
static enum result add_parts(struct analysis *analysis, register_set mixed)
{
	uint64_t parts = 0;

	for (unsigned int part = 0; part < CORELEND_LOOP_PARTS; part++)
		if (registers_of(1UL << part) & mixed & analysis->at_site[false])
			parts |= 1UL << part;
	if (!(parts & ~analysis->totals->parts))
		return REFUSED;
	analysis->totals->parts |= parts;
	return EXTENDED;
}

/* What the update may leave as it is must be replayed already, or the job would have lost it. */
static enum result defer_branch(struct analysis *analysis, const struct instruction *branch)
{
	const struct step *step = step_of(analysis, branch);
	struct totals *totals = analysis->totals;
	const struct edge *edge = branch->block->out;
	register_set lost = 0;
	struct decoded decoded;

	while (edge && !branch_around(analysis, edge->to))
		edge = edge->next_out;
	if (!edge || step->inputs & ~(FLAGS & step->unknown[true]) ||
	    totals->deferral_count == MOST_DEFERRALS ||
	    !forbid_stops(analysis, branch, step->inputs))
		return REFUSED;
	for_each_instruction(at, edge->to) {
		const struct effect *effect = &step_of(analysis, at)->effect;

		/* The upper half of a vector can be cleared without counting as written. */
		if (effect->kills & ~effect->writes & live_after(analysis, edge->to))
			return REFUSED;
		decode(analysis->function->module, at->address, &decoded);
		if (!(at->is_padding || at->flow == FLOW_JUMP || is_arithmetic(&decoded)) ||
		    range_has(site_range(analysis->loop), at->address) || !forbid_stop(totals, at))
			return REFUSED;
		lost |= effect->writes & ~step->unknown[true];
	}
	if (lost & live_after(analysis, edge->to))
		return add_parts(analysis, lost & live_after(analysis, edge->to));
	totals->deferrals[totals->deferral_count++] = (struct deferral){
		.address = branch->address,
		.update = edge->to->first->address,
	};
	return ACCEPTED;
}

static enum result defer(struct analysis *analysis, const struct instruction *at)
{
	const struct step *step = step_of(analysis, at);
	register_set unknown = step->unknown[false], logged = step->inputs & ~unknown;
	struct totals *totals = analysis->totals;
	const ZydisDecodedOperand *operand;
	struct frame_total place;
	struct decoded decoded;

	decode(analysis->function->module, at->address, &decoded);
	operand = memory_operand(&decoded);
	if (at->flow != FLOW_NEXT || !is_arithmetic(&decoded) ||
	    totals->deferral_count == MOST_DEFERRALS || address_registers(operand) & unknown ||
	    step->effect.writes & CALLEE_SAVED & ~analysis->pushed)
		return REFUSED;
	if (step->inputs & unknown & ~step->unknown[true])
		return add_parts(analysis, step->inputs & unknown & ~step->unknown[true]);
	if (step->use == OPERAND_VALUE && operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
		return find_in_frame(analysis, at, operand, &place) ?
			       add_frame_total(totals, place) :
			       add_load(totals, at->address);
	/* A register's halves, and the flags, are logged together. */
	if ((logged & FLAGS && step->inputs & unknown & FLAGS) ||
	    (uint32_t)(logged >> UPPER_SHIFT) & ~(uint32_t)(logged >> LOW_SHIFT) ||
	    (uint32_t)((step->inputs & unknown) >> UPPER_SHIFT) & (uint32_t)(logged >> LOW_SHIFT) ||
	    !forbid_stops(analysis, at, step->inputs & unknown & FLAGS))
		return REFUSED;
	totals->deferrals[totals->deferral_count++] = (struct deferral){
		.logged = logged & ~GENERAL(REG_RSP),
		.unknown = step->effect.writes & ~FLAGS &
			   ~(decoded.is.encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY ?
				     step->unknown[true] :
				     0),
		.address = at->address,
		.branch = step->branch ? step->branch->address : 0,
		.use = step->use,
		.frame_index = step->frame_index,
		.checks_modes = step->inputs & LOW(UINT32_MAX) &&
				decoded.is.meta.category != ZYDIS_CATEGORY_DATAXFER,
	};
	return ACCEPTED;
}

/* A callee keeps to the ABI if its caller has saved the same registers. */
static enum result judge_block(struct analysis *analysis, const struct block *block)
{
	register_set at_end = analysis->at_end[block - analysis->function->blocks][false];
	enum result result = ACCEPTED;

	for_each_instruction(at, block) {
		const struct step *step = step_of(analysis, at);

		if (at->flow == FLOW_CALL &&
		    (step->effect.uses & step->unknown[false] & ~CALLEE_SAVED ||
		     step->use > OPERAND_VALUE))
			return REFUSED;
		if (is_deferred(at, step))
			result = at->flow == FLOW_BRANCH ? defer_branch(analysis, at) :
							   defer(analysis, at);
		if (result != ACCEPTED)
			return result;
	}
	if ((block->leaves && at_end & ~FLAGS) ||
	    (block->last->flow == FLOW_RETURN && at_end & RESULTS))
		return REFUSED;
	return analysis->loop && live_after(analysis, block) & at_end & FLAGS ? REFUSED : ACCEPTED;
}

static register_set find_pushed(const struct function *function)
{
	register_set pushed = 0;
	struct decoded decoded;

	for (size_t index = 0; index < function->instruction_count; index++)
		if (function->instructions[index].length <= 2 &&
		    decode(function->module, function->instructions[index].address, &decoded) &&
		    decoded.is.mnemonic == ZYDIS_MNEMONIC_PUSH)
			pushed |= effect_of(&decoded).uses;
	return pushed & ~GENERAL(REG_RSP);
}

/* Only the loop's own function may keep a total where a callee saves it. */
static enum result analyse(struct analysis analysis)
{
	const struct function *function = analysis.function;
	register_set seeds = analysis.loop ? registers_of(analysis.totals->parts) : 0;
	enum result result = function->instruction_count > MOST_INSTRUCTIONS ? REFUSED : ACCEPTED;

	analysis.steps = XCNEWVEC(struct step, function->instruction_count);
	analysis.at_end = xcalloc(function->block_count, sizeof(*analysis.at_end));
	analysis.live_at_end = analysis.loop ? live_at_block_ends(analysis.loop) : NULL;
	analysis.pushed = analysis.loop ? find_pushed(function) : 0;
	for_each_block(block, function)
		for_each_instruction(at, block)
			if (result && is_within(&analysis, block) && !read_step(&analysis, at))
				result = REFUSED;
	if (result) {
		solve(&analysis, false);
		solve(&analysis, true);
	}
	for_each_block(block, function)
		if (result == ACCEPTED && is_within(&analysis, block))
			result = judge_block(&analysis, block);
	if (result == ACCEPTED && seeds & ~analysis.at_site[true])
		result = REFUSED;
	/* One that only callees change is none of the loop's. */
	for (size_t index = 0; index < function->instruction_count; index++)
		if (function->instructions[index].flow != FLOW_CALL)
			seeds &= ~analysis.steps[index].effect.writes;
	free(analysis.live_at_end);
	free(analysis.at_end);
	free(analysis.steps);
	return seeds ? REFUSED : result;
}

static struct function *function_of(struct program *program, uintptr_t address)
{
	struct module *module = module_at(program, address);
	struct function *function = module ? function_at(module, address) : NULL;

	return function && function_instruction(function, address) ? function : NULL;
}

static enum result analyse_all(struct program *program, struct analysis analysis)
{
	struct totals *totals = analysis.totals;
	const struct function *own = analysis.function;
	enum result result;

	totals->deferral_count = totals->unstoppable_count = 0;
	result = analyse(analysis);
	analysis.loop = NULL;
	for (size_t index = 0; result == ACCEPTED && index < totals->load_count; index++) {
		size_t first = 0;

		analysis.function = function_of(program, totals->loads[index]);
		if (!analysis.function)
			return REFUSED;
		while (function_of(program, totals->loads[first]) != analysis.function)
			first++;
		if (analysis.function != own && first == index)
			result = analyse(analysis);
	}
	return result;
}

/* The widest store of the loop's to that byte says where the variable is. */
static enum result add_stack_address(const struct analysis *analysis)
{
	int64_t offset = analysis->hint->stack_address - analysis->hint->stack_pointer;
	struct frame_total place, widest = { 0 };
	struct decoded decoded;

	for (size_t index = 0; index < analysis->totals->frame_count; index++)
		if ((uint64_t)(offset - analysis->totals->frame[index].offset) <
		    analysis->totals->frame[index].size)
			return REFUSED;
	for_each_block(block, analysis->function)
		for_each_instruction(at, block) {
			if (!is_within(analysis, block))
				break;
			decode(analysis->function->module, at->address, &decoded);
			if (find_in_frame(analysis, at, memory_operand(&decoded), &place) &&
			    memory_operand(&decoded)->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE &&
			    (uint64_t)(offset - place.offset) < place.size &&
			    place.size > widest.size)
				widest = place;
		}
	return widest.size ? add_frame_total(analysis->totals, widest) : REFUSED;
}

static size_t count_inner_deferrals(const struct natural_loop *loop, const struct totals *totals)
{
	size_t count = 0;

	for (size_t index = 0; index < totals->deferral_count; index++) {
		const struct instruction *at =
			function_instruction(loop->function, totals->deferrals[index].address);

		count += at && at->block->loop != loop;
	}
	return count;
}

bool totals_add(struct program *program, const struct loop *loop, struct totals *totals,
		const struct total_hint *hint)
{
	const struct natural_loop *natural = container_of(loop, struct natural_loop, loop);
	struct totals tried = *totals;
	struct analysis analysis = { &tried, hint, natural->function, .loop = natural };
	struct module *module = hint->instruction ? module_at(program, hint->instruction) : NULL;
	enum result result = EXTENDED;

	tried.parts |= hint->parts;
	if (module)
		result = add_load(&tried, stub_original_address(module, hint->instruction));
	if (hint->stack_address)
		result = add_stack_address(&analysis);
	while (result == EXTENDED)
		result = analyse_all(program, analysis);
	if (result != ACCEPTED || tried.deferral_count <= totals->deferral_count ||
	    (hint->is_optional &&
	     count_inner_deferrals(natural, &tried) > count_inner_deferrals(natural, totals)))
		return false;
	*totals = tried;
	return true;
}
