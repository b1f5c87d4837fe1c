// SPDX-License-Identifier: MIT
/*
 * Decodes a function from its start to its end, since compilers put no data among x86-64 code. One
 * that has an invalid instruction, or jumps into the middle of one, is left without a graph.
 */
#include "agent/loops/runner/code/function.h"

/* Decoding this much takes about 10 ms. Interpreters and generated code can be larger. */
#define LONGEST_PART (96 * 1024)

#define MOST_CASES 1024
#define MOST_EDGES 65536

/* A table is read at most this many instructions before its jump. */
#define TABLE_READ_REACH 6

/* The length of "lea table(%rip), %register". */
#define LEA_BYTES 7

bool decode(struct module *module, uintptr_t address, struct decoded *decoded)
{
	size_t size = MIN(ZYDIS_MAX_INSTRUCTION_LENGTH, module->code.end - address);
	const uint8_t *bytes = module_bytes(module, address, size);
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	if (bytes && ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes, size, &decoded->is,
							 decoded->operands)))
		return true;
	memset(decoded, 0, sizeof(*decoded));
	return false;
}

enum flow flow_of(const ZydisDecodedInstruction *is)
{
	bool is_relative = is->attributes & ZYDIS_ATTRIB_IS_RELATIVE;

	if (is->meta.category == ZYDIS_CATEGORY_CALL)
		return FLOW_CALL;
	if (is->meta.category == ZYDIS_CATEGORY_RET)
		return FLOW_RETURN;
	if (is->mnemonic == ZYDIS_MNEMONIC_JMP)
		return is->raw.imm[0].is_relative ? FLOW_JUMP :
		       is_relative		  ? FLOW_IMPORT :
						    FLOW_INDIRECT;
	if (is->raw.imm[0].is_relative)
		return FLOW_BRANCH;
	if (is->mnemonic == ZYDIS_MNEMONIC_UD2 || is->mnemonic == ZYDIS_MNEMONIC_INT3 ||
	    is->mnemonic == ZYDIS_MNEMONIC_HLT)
		return FLOW_TRAP;
	return FLOW_NEXT;
}

uintptr_t import_slot(struct module *module, uintptr_t address)
{
	struct decoded first;

	if (decode(module, address, &first) && first.is.mnemonic == ZYDIS_MNEMONIC_ENDBR64) {
		address += first.is.length;
		decode(module, address, &first);
	}
	return flow_of(&first.is) == FLOW_IMPORT ?
		       address + first.is.length + first.is.raw.disp.value :
		       0;
}

static bool add_part(struct function *function, struct range code)
{
	size_t size = code.end - code.start, room = function->instruction_count;
	const uint8_t *bytes;
	ZydisDecodedInstruction is;
	ZydisDecoder decoder;

	bytes = size <= LONGEST_PART ? module_bytes(function->module, code.start, size) : NULL;
	if (!bytes)
		return false;
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	for (size_t offset = 0; offset < size; offset += is.length) {
		uintptr_t address = code.start + offset;

		if (ZYAN_FAILED(ZydisDecoderDecodeInstruction(&decoder, NULL, bytes + offset,
							      size - offset, &is)))
			return false;
		if (function->instruction_count == room) {
			room += size / 4 + 1;
			function->instructions = XRESIZEVEC(struct instruction,
							    function->instructions, room);
		}
		function->instructions[function->instruction_count++] = (struct instruction){
			.address = address,
			.target = is.raw.imm[0].is_relative ?
					  address + is.length + is.raw.imm[0].value.u :
					  0,
			.length = is.length,
			.flow = flow_of(&is),
			.is_target = !offset,
			.is_padding = is.mnemonic == ZYDIS_MNEMONIC_NOP,
		};
	}
	return true;
}

/* Whether nothing but a return address is on the stack there. */
static bool starts_function(struct module *module, uintptr_t address)
{
	int64_t offset;

	return fde_frame_register(module, address, &offset) == DWARF_RSP && offset == 8;
}

/* That of a function without a frame looks like a tail call, and is not found. */
static bool find_cold_part(struct function *function, struct fde *cold)
{
	for (size_t index = 0; index < function->instruction_count; index++) {
		const struct instruction *jump = &function->instructions[index];

		if (jump->target && jump->flow != FLOW_CALL &&
		    !range_has(function->fde.code, jump->target) &&
		    fde_find(function->module, jump->target, cold) &&
		    !starts_function(function->module, jump->target) &&
		    !import_slot(function->module, jump->target))
			return cold->code.end <= function->fde.code.start ||
			       cold->code.start >= function->fde.code.end;
	}
	return false;
}

static int compare_addresses(const void *first, const void *second)
{
	const struct instruction *key = first, *other = second;

	return key->address < other->address ? -1 : key->address >= other->address + other->length;
}

struct instruction *function_instruction(const struct function *function, uintptr_t address)
{
	struct instruction key = { .address = address };

	if (!function->instruction_count)
		return NULL;
	return bsearch(&key, function->instructions, function->instruction_count, sizeof(key),
		       compare_addresses);
}

static struct instruction *starting_at(const struct function *function, uintptr_t address)
{
	struct instruction *found = function_instruction(function, address);

	return found && found->address == address ? found : NULL;
}

/* Its entries are addresses of 8 bytes, or offsets of 4 from its start. */
struct jump_table {
	uintptr_t start;
	size_t entry_size;
};

static struct instruction *table_case(const struct function *function, struct jump_table table,
				      size_t number)
{
	const uint8_t *entry = module_bytes(function->module,
					    table.start + number * table.entry_size,
					    table.entry_size);
	uint64_t value = 0;

	if (!table.start || !entry)
		return NULL;
	memcpy(&value, entry, table.entry_size);
	return starting_at(function, table.entry_size == 8 ? value : table.start + (int32_t)value);
}

/* The address may be loaded outside a loop, which can be laid out after the jump as well. */
static struct jump_table find_table_in(const struct function *function,
				       const struct instruction *jump, ZydisRegister base)
{
	size_t index = jump - function->instructions;
	struct decoded decoded;
	const ZydisDecodedOperand *source = &decoded.operands[1];

	for (size_t tried = 0; tried < function->instruction_count; tried++) {
		const struct instruction *at;
		struct jump_table table;

		index = (index ?: function->instruction_count) - 1;
		at = &function->instructions[index];
		if (at->length != LEA_BYTES || !decode(function->module, at->address, &decoded) ||
		    decoded.is.mnemonic != ZYDIS_MNEMONIC_LEA ||
		    source->mem.base != ZYDIS_REGISTER_RIP || decoded.operands[0].reg.value != base)
			continue;
		table = (struct jump_table){ at->address + at->length + source->mem.disp.value, 4 };
		if (table_case(function, table, 0))
			return table;
	}
	return (struct jump_table){ 0 };
}

/* A guess from the usual instructions. Only the shape of the loops depends on it. */
static struct jump_table find_table(const struct function *function, const struct instruction *jump)
{
	struct decoded decoded;

	for (int back = 0; back <= MIN(jump - function->instructions, TABLE_READ_REACH); back++) {
		const ZydisDecodedOperand *source = &decoded.operands[back ? 1 : 0];

		if (!decode(function->module, jump[-back].address, &decoded) ||
		    decoded.is.operand_count_visible != (back ? 2 : 1))
			continue;
		if (source->type == ZYDIS_OPERAND_TYPE_REGISTER &&
		    decoded.is.mnemonic == ZYDIS_MNEMONIC_ADD)
			return find_table_in(function, jump, source->reg.value);
		if (source->type == ZYDIS_OPERAND_TYPE_MEMORY && !source->mem.base &&
		    source->mem.scale == 8)
			return (struct jump_table){ source->mem.disp.value, 8 };
	}
	return (struct jump_table){ 0 };
}

/* Jumps are collected before there are blocks to join. */
struct jumps {
	struct jump {
		struct instruction *from, *to;
	} all[MOST_EDGES];
	size_t count;
};

static bool add_jump(struct jumps *jumps, struct instruction *from, struct instruction *to)
{
	if (!to || jumps->count == MOST_EDGES)
		return false;
	to->is_target = true;
	jumps->all[jumps->count++] = (struct jump){ from, to };
	return true;
}

/* A table is taken to end at the next one, or at the first entry that is no instruction. */
static void add_cases(struct function *function, struct jumps *jumps)
{
	struct {
		struct instruction *jump;
		struct jump_table table;
	} found[64];
	size_t count = 0;

	for (size_t index = 0; index < function->instruction_count && count < ARRAY_SIZE(found);
	     index++) {
		struct instruction *jump = &function->instructions[index];

		if (jump->flow != FLOW_INDIRECT)
			continue;
		found[count].jump = jump;
		found[count++].table = find_table(function, jump);
	}
	for (size_t index = 0; index < count; index++) {
		struct jump_table table = found[index].table;
		size_t size = MOST_CASES * table.entry_size;

		for (size_t other = 0; other < count; other++)
			if (found[other].table.start > table.start)
				size = MIN(size, found[other].table.start - table.start);
		for (size_t number = 0; number * table.entry_size < size; number++)
			if (!add_jump(jumps, found[index].jump,
				      table_case(function, table, number)))
				break;
	}
}

static void mark_landing_pad(void *context, uintptr_t address)
{
	struct function *function = context;
	struct instruction *pad = starting_at(function, address);

	function->has_landing_pads = true;
	if (pad)
		pad->is_target = true;
	else
		function->has_unknown_targets = true;
}

static bool add_instructions(struct function *function, const struct fde *part)
{
	if (!add_part(function, part->code))
		return false;
	if (part->code.start < function->fde.code.start)
		qsort(function->instructions, function->instruction_count,
		      sizeof(struct instruction), compare_addresses);
	if (!fde_landing_pads(function->module, part, mark_landing_pad, function))
		function->has_landing_pads = function->has_unknown_targets = true;
	return true;
}

static void add_edge(struct block *from, struct block *to)
{
	struct edge *edge = XNEW(struct edge);

	*edge = (struct edge){ from, to, from->out, to->in, false };
	from->out = to->in = edge;
}

/* Only a call that is followed by a jump's target, but for padding, can be one. */
static void find_last_calls(struct function *function)
{
	struct instruction *end = function->instructions + function->instruction_count;

	for (struct instruction *call = function->instructions; call < end; call++) {
		const struct instruction *next = call + 1;

		if (call->flow != FLOW_CALL)
			continue;
		while (next < end && next->is_padding && !next->is_target)
			next++;
		call->never_returns = next < end && next->is_target &&
				      call_never_returns(function, call);
	}
}

static bool starts_block(const struct instruction *instruction)
{
	return instruction->is_target || instruction[-1].flow > FLOW_CALL ||
	       instruction[-1].never_returns;
}

static void make_blocks(struct function *function, const struct jumps *jumps)
{
	struct instruction *end = function->instructions + function->instruction_count;
	size_t count = 0;

	for (struct instruction *at = function->instructions; at < end; at++)
		count += starts_block(at);
	function->blocks = XCNEWVEC(struct block, count);
	for (struct instruction *at = function->instructions; at < end; at++) {
		if (starts_block(at))
			function->blocks[function->block_count++].first = at;
		at->block = &function->blocks[function->block_count - 1];
		at->block->last = at;
	}
	for (size_t index = 0; index < jumps->count; index++)
		add_edge(jumps->all[index].from->block, jumps->all[index].to->block);
	for_each_block(block, function) {
		const struct instruction *last = block->last;

		block->leaves = last->flow == FLOW_INDIRECT || last->flow == FLOW_IMPORT;
		function->has_unknown_targets |= block->leaves;
		block->leaves |= last->flow != FLOW_CALL && last->target && !block->out;
		if (last->flow > FLOW_BRANCH || last->never_returns)
			continue;
		if (last + 1 < end && last[1].address == last->address + last->length)
			add_edge(block, block + 1);
		else if (last->flow != FLOW_CALL) /* which does not return */
			block->leaves = true;
	}
	function->entry = starting_at(function, function->fde.code.start)->block;
}

static bool build(struct function *function)
{
	static struct jumps jumps;
	struct fde cold;

	if (!starts_function(function->module, function->fde.code.start) ||
	    !add_instructions(function, &function->fde) ||
	    (find_cold_part(function, &cold) && !add_instructions(function, &cold)))
		return false;
	jumps.count = 0;
	for (size_t index = 0; index < function->instruction_count; index++) {
		struct instruction *jump = &function->instructions[index];

		if (!jump->target || !function_instruction(function, jump->target) ||
		    (jump->flow == FLOW_CALL && jump->target == function->fde.code.start))
			continue;
		/* A call into the function's own body is a retpoline, or some other trick. */
		if (jump->flow == FLOW_CALL ||
		    !add_jump(&jumps, jump, starting_at(function, jump->target)))
			return false;
	}
	add_cases(function, &jumps);
	find_last_calls(function);
	make_blocks(function, &jumps);
	nest_find(function);
	return true;
}

struct function *function_at(struct module *module, uintptr_t address)
{
	struct function *function;
	struct fde fde;

	if (!fde_find(module, address, &fde))
		return NULL;
	if (module->functions[fde.number])
		return module->functions[fde.number];
	function = module->functions[fde.number] = XCNEW(struct function);
	function->module = module;
	function->fde = fde;
	if (!build(function))
		function->instruction_count = 0;
	return function;
}

static void function_free(struct function *function)
{
	for_each_block(block, function)
		for (struct edge *edge = block->out, *next; edge; edge = next) {
			next = edge->next_out;
			free(edge);
		}
	for (struct natural_loop *loop = function->loops, *next; loop; loop = next) {
		next = loop->next;
		free(loop);
	}
	free(function->effects);
	free(function->blocks);
	free(function->instructions);
	free(function);
}

void functions_free(struct module *module)
{
	for (size_t number = 0; number < module->function_count; number++)
		if (module->functions[number])
			function_free(module->functions[number]);
}
