// SPDX-License-Identifier: MIT
/*
 * A thread spins if it is at a pause instruction, or on a short cycle of code that only polls: one
 * that branches on what it loads from an unchanging address, stores only to its stack, and carries
 * nothing from one round to the next but counters. Only another thread can end such a loop early.
 */
#include "agent/gang/tracer/spin.h"

#include <Zydis/Zydis.h>
#include <string.h>

#include "common/units.h"

/* In instructions. OpenBLAS's longest wait has about 30, and so has a barrier compiled with -O0. */
#define LONGEST_CYCLE 48
#define MOST_DECODED 256

/* A value that outlives so many rounds depends on itself. */
#define ROUNDS 4

#define PAUSE "\xf3\x90"

/* A set of places has a bit for each general register, for the flags, and for some stack slots. */
#define FLAGS_PLACE 16
#define FIRST_SLOT_PLACE 17
#define SLOT_PLACES (64 - FIRST_SLOT_PLACE)

/**
 * struct step - what one instruction does
 * @offset: where it is
 * @reads: the places whose values it uses
 * @writes: those that it sets
 * @address: the registers from which it computes an address that it accesses
 * @slot: the stack slot that it reads, which is shared memory unless the cycle writes it
 * @loads: it reads other memory
 * @counts: it does no more than a loop does with its counter
 * @branches: it is a conditional jump
 * @pauses: it is a pause
 */
struct step {
	size_t offset;
	uint64_t reads, writes, address, slot;
	bool loads, counts, branches, pauses;
};

struct walk {
	ZydisDecoder decoder;
	const uint8_t *code;
	size_t size, decoded;
	struct step path[LONGEST_CYCLE];
};

static uint64_t register_place(ZydisRegister name)
{
	ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);

	if (ZydisRegisterGetClass(name) == ZYDIS_REGCLASS_FLAGS)
		return 1ULL << FLAGS_PLACE;
	if (ZydisRegisterGetClass(whole) == ZYDIS_REGCLASS_GPR64)
		return 1ULL << ZydisRegisterGetId(whole);
	return 0;
}

static uint64_t slot_place(const ZydisDecodedOperandMem *memory)
{
	if (memory->index ||
	    (memory->base != ZYDIS_REGISTER_RSP && memory->base != ZYDIS_REGISTER_RBP))
		return 0;
	return 1ULL << (FIRST_SLOT_PLACE + (uint64_t)memory->disp.value / 4 % SLOT_PLACES);
}

/* False if no loop that only polls has such an operand. */
static bool add_operand(struct step *step, const ZydisDecodedOperand *operand, bool exchanges)
{
	bool writes = operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
	bool reads = operand->actions &
		     (ZYDIS_OPERAND_ACTION_MASK_READ | ZYDIS_OPERAND_ACTION_CONDWRITE);
	uint64_t place = 0;

	if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
		place = register_place(operand->reg.value);
		if (!place)
			return operand->reg.value == ZYDIS_REGISTER_RIP;
	} else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
		uint64_t address = register_place(operand->mem.base) |
				   register_place(operand->mem.index);

		if (operand->mem.type == ZYDIS_MEMOP_TYPE_AGEN) {
			step->reads |= address;
			return true;
		}
		step->address |= address;
		place = exchanges ? 0 : slot_place(&operand->mem);
		step->slot |= reads ? place : 0;
		step->loads |= !place;
		if (!place)
			return !writes || exchanges;
	}
	step->reads |= reads ? place : 0;
	step->writes |= writes ? place : 0;
	return true;
}

/* False if no loop that only polls has such an instruction. */
static bool describe(struct step *step, const ZydisDecodedInstruction *instruction,
		     const ZydisDecodedOperand *operands)
{
	bool exchanges = false;

	step->branches = instruction->meta.category == ZYDIS_CATEGORY_COND_BR;
	switch (instruction->mnemonic) {
	case ZYDIS_MNEMONIC_PAUSE:
		step->pauses = true;
		return true;
	case ZYDIS_MNEMONIC_NOP:
		return true;
	case ZYDIS_MNEMONIC_RDTSC:
	case ZYDIS_MNEMONIC_RDTSCP:
		step->writes = register_place(ZYDIS_REGISTER_RAX) |
			       register_place(ZYDIS_REGISTER_RDX);
		return true;
	case ZYDIS_MNEMONIC_XCHG:
	case ZYDIS_MNEMONIC_CMPXCHG:
		exchanges = true;
		break;
	case ZYDIS_MNEMONIC_OR:
		/* GCC's full barrier is "lock or $0, (%rsp)". */
		if (instruction->attributes & ZYDIS_ATTRIB_HAS_LOCK &&
		    operands[0].mem.base == ZYDIS_REGISTER_RSP)
			return true;
		break;
	case ZYDIS_MNEMONIC_XOR:
		if (operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
		    operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
		    operands[0].reg.value == operands[1].reg.value) {
			step->writes = register_place(operands[0].reg.value) | 1ULL << FLAGS_PLACE;
			return true;
		}
		break;
	case ZYDIS_MNEMONIC_ADD:
	case ZYDIS_MNEMONIC_SUB:
		step->counts = operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
		break;
	case ZYDIS_MNEMONIC_LEA:
		step->counts = !operands[1].mem.index;
		break;
	case ZYDIS_MNEMONIC_INC:
	case ZYDIS_MNEMONIC_DEC:
	case ZYDIS_MNEMONIC_MOV:
	case ZYDIS_MNEMONIC_CMP:
	case ZYDIS_MNEMONIC_TEST:
		step->counts = true;
		break;
	default:
		step->counts = step->branches;
	}
	for (size_t index = 0; index < instruction->operand_count; index++)
		if (!add_operand(step, &operands[index], exchanges))
			return false;
	return true;
}

static void assign(uint64_t *set, uint64_t places, bool included)
{
	*set = included ? *set | places : *set & ~places;
}

/* Follows two kinds of value around the cycle: those that it carries, and those that it polls. */
static bool only_polls(const struct step *cycle, size_t length)
{
	uint64_t written = 0, carried, polled = 0;
	bool waits = false;

	for (size_t index = 0; index < length; index++)
		written |= cycle[index].writes;
	carried = written;
	for (size_t index = 0; index < ROUNDS * length; index++) {
		const struct step *step = &cycle[index % length];
		bool carries = (step->reads | step->address) & carried;
		bool polls = step->loads || step->slot & ~written || step->reads & polled;

		if (index >= (ROUNDS - 1) * length) {
			if (step->address & carried || (carries && !step->counts))
				return false;
			waits |= step->pauses || (step->branches && polls && !carries);
		}
		assign(&carried, step->writes, carries);
		assign(&polled, step->writes, polls);
	}
	return waits;
}

/* Extends a path of @length steps with the instruction at @offset, in every way. */
/* NOLINTNEXTLINE(misc-no-recursion): no deeper than LONGEST_CYCLE */
static bool closes_spin(struct walk *walk, size_t length, size_t offset)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction instruction;
	size_t next;

	for (size_t index = 0; index < length; index++)
		if (walk->path[index].offset == offset)
			return !index && only_polls(walk->path, length);
	if (length == LONGEST_CYCLE || offset >= walk->size || walk->decoded++ >= MOST_DECODED ||
	    ZYAN_FAILED(ZydisDecoderDecodeFull(&walk->decoder, walk->code + offset,
					       walk->size - offset, &instruction, operands)))
		return false;
	walk->path[length] = (struct step){ .offset = offset };
	if (!describe(&walk->path[length], &instruction, operands))
		return false;
	next = offset + instruction.length;
	switch (instruction.meta.category) {
	case ZYDIS_CATEGORY_COND_BR:
		return closes_spin(walk, length + 1, next + operands[0].imm.value.s) ||
		       closes_spin(walk, length + 1, next);
	case ZYDIS_CATEGORY_UNCOND_BR:
		return operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
		       closes_spin(walk, length + 1, next + operands[0].imm.value.s);
	case ZYDIS_CATEGORY_CALL:
	case ZYDIS_CATEGORY_RET:
	case ZYDIS_CATEGORY_SYSCALL:
	case ZYDIS_CATEGORY_INTERRUPT:
		return false;
	default:
		return closes_spin(walk, length + 1, next);
	}
}

bool code_spins(const uint8_t *code, size_t size, size_t offset)
{
	struct walk walk = { .code = code, .size = size };

	/* A pause is so slow that most interrupts arrive in it, whatever the loop around it. */
	if (offset >= strlen(PAUSE) && !memcmp(code + offset - strlen(PAUSE), PAUSE, strlen(PAUSE)))
		return true;
	ZydisDecoderInit(&walk.decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	return closes_spin(&walk, 0, offset);
}
