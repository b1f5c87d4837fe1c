// SPDX-License-Identifier: MIT
/* Works out how far a loop is from its end, from the comparison before its exit branch. */
#include "agent/loops/runner/code/registers.h"

/* How many instructions are searched for what a register holds, and through how many copies. */
#define MOST_STEPS 256
#define MOST_COPIES 4

/* Best is a test that every iteration makes, at its end or else at its start. */
static unsigned int exit_rank(const struct natural_loop *loop, const struct block *block)
{
	bool exits = false, repeats = false;

	if (block->loop != loop || block->last->flow != FLOW_BRANCH)
		return 0;
	for (const struct edge *edge = block->out; edge; edge = edge->next_out) {
		exits |= !loop_has(loop, edge->to);
		repeats |= edge->to == loop->header;
	}
	if (!exits)
		return 0;
	return 1 + 4 * dominates(block, loop->latch) + 2 * repeats + (block == loop->header);
}

const struct instruction *loop_exit_branch(const struct natural_loop *loop)
{
	const struct instruction *branch = NULL;
	unsigned int best = 1;

	for_each_block(block, loop->function) {
		unsigned int rank = exit_rank(loop, block);

		if (rank >= best) {
			best = rank;
			branch = block->last;
		}
	}
	return branch;
}

static int64_t sign_extend(uint64_t value, unsigned int bits)
{
	return (int64_t)(value << (64 - bits)) >> (64 - bits);
}

struct evaluation {
	const struct natural_loop *loop;
	const greg_t *registers;
	int steps, copies;
	bool failed;
};

/* The instruction that every iteration runs before @at, or NULL at the header. */
static const struct instruction *previous(struct evaluation *evaluation,
					  const struct instruction *at)
{
	const struct block *block = at->block;

	if (evaluation->steps++ > MOST_STEPS)
		return NULL;
	if (at != block->first)
		return at - 1;
	do {
		if (block == evaluation->loop->header)
			return NULL;
		block = block->dominator;
	} while (block->loop != evaluation->loop);
	return block->last;
}

static uint64_t operand_value(struct evaluation *evaluation, const struct instruction *at,
			      const ZydisDecodedOperand *operand);

/* What it will hold just before @at. */
static uint64_t register_value(struct evaluation *evaluation, const struct instruction *at,
			       ZydisRegister name)
{
	struct module *module = evaluation->loop->function->module;
	int number = general_register(name);
	struct decoded decoded;
	uint64_t added = 0;

	if (number < 0) {
		evaluation->failed |= name != ZYDIS_REGISTER_NONE;
		return 0;
	}
	while (at != evaluation->loop->site && (at = previous(evaluation, at))) {
		const ZydisDecodedOperand *source = &decoded.operands[1];

		decode(module, at->address, &decoded);
		if (!(effect_of(&decoded).writes & GENERAL(number)) || at->flow == FLOW_CALL)
			continue;
		switch (decoded.is.mnemonic) {
		case ZYDIS_MNEMONIC_CDQE:
			break;
		case ZYDIS_MNEMONIC_INC:
			added++;
			break;
		case ZYDIS_MNEMONIC_DEC:
			added--;
			break;
		case ZYDIS_MNEMONIC_ADD:
			added += operand_value(evaluation, at, source);
			break;
		case ZYDIS_MNEMONIC_SUB:
			added -= operand_value(evaluation, at, source);
			break;
		case ZYDIS_MNEMONIC_LEA:
		case ZYDIS_MNEMONIC_MOV:
		case ZYDIS_MNEMONIC_MOVSXD:
			return added + operand_value(evaluation, at, source);
		default:
			evaluation->failed = true;
			return 0;
		}
	}
	return added + evaluation->registers[number];
}

static uint64_t operand_value(struct evaluation *evaluation, const struct instruction *at,
			      const ZydisDecodedOperand *operand)
{
	int steps = evaluation->steps;
	uint64_t value = 0, address;

	if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
		return operand->imm.value.u;
	evaluation->failed |= evaluation->copies == MOST_COPIES || !operand->size ||
			      operand->size > 64;
	if (evaluation->failed)
		return 0;
	evaluation->copies++;
	if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
		value = register_value(evaluation, at, operand->reg.value);
	} else {
		address = operand->mem.disp.value +
			  register_value(evaluation, at, operand->mem.index) * operand->mem.scale;
		if (operand->mem.base == ZYDIS_REGISTER_RIP)
			address += at->address + at->length;
		else
			address += register_value(evaluation, at, operand->mem.base);
		if (operand->mem.type == ZYDIS_MEMOP_TYPE_AGEN)
			value = address;
		else if (!memory_read(evaluation->loop->function->module->memory, address, &value,
				      operand->size / 8))
			evaluation->failed = true;
	}
	evaluation->copies--;
	evaluation->steps = steps + 1;
	return sign_extend(value, operand->size);
}

bool loop_distance(struct program *program, const struct loop *loop, const greg_t *registers,
		   int64_t *distance)
{
	const struct natural_loop *natural = container_of(loop, struct natural_loop, loop);
	struct evaluation evaluation = { .loop = natural, .registers = registers };
	const struct instruction *test = loop_exit_branch(natural);
	struct decoded decoded;
	uint64_t value;

	do {
		test = test ? previous(&evaluation, test) : NULL;
		if (!test || !decode(natural->function->module, test->address, &decoded))
			return false;
	} while (!(effect_of(&decoded).writes & FLAGS));
	value = operand_value(&evaluation, test, &decoded.operands[0]);
	switch (decoded.is.mnemonic) {
	case ZYDIS_MNEMONIC_CMP:
	case ZYDIS_MNEMONIC_SUB:
		value -= operand_value(&evaluation, test, &decoded.operands[1]);
		break;
	case ZYDIS_MNEMONIC_ADD:
		value += operand_value(&evaluation, test, &decoded.operands[1]);
		break;
	case ZYDIS_MNEMONIC_DEC:
		value--;
		break;
	case ZYDIS_MNEMONIC_INC:
		value++;
		break;
	case ZYDIS_MNEMONIC_TEST:
		evaluation.failed |= !has_same_sources(&decoded);
		break;
	default:
		return false;
	}
	if (!evaluation.failed)
		*distance = sign_extend(value, decoded.operands[0].size);
	return !evaluation.failed;
}
