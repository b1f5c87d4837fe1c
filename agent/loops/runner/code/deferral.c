// SPDX-License-Identifier: MIT
/* Generates the code that logs a deferred instruction's operands, and the code that replays it. */
#include "agent/loops/runner/code/translation.h"

#define LANE 16

/* Offsets in a deferred instruction's entry of the log. Its operand is a value or an address. */
struct entry {
	unsigned int operand, flags, general, vectors, size;
};

static uint32_t logged_vectors(const struct deferral *deferral)
{
	return deferral->logged >> LOW_SHIFT;
}

static unsigned int vector_size(const struct deferral *deferral, unsigned int number)
{
	return deferral->logged & UPPER(1U << number) ? 2 * LANE : LANE;
}

/* The registers of its address count only if it reads them besides. */
static register_set logged_general(const struct translation *translation,
				   const struct deferral *deferral)
{
	struct decoded decoded = translation->decoded;
	ZydisDecodedOperand *operand = (ZydisDecodedOperand *)memory_operand(&decoded);
	struct effect effect;

	if (operand)
		operand->mem.base = operand->mem.index = ZYDIS_REGISTER_NONE;
	effect = effect_of(&decoded);
	return deferral->logged & ALL_GENERAL & (effect.uses | (effect.writes & ~effect.kills));
}

static struct entry lay_out_entry(const struct translation *translation,
				  const struct deferral *deferral)
{
	const ZydisDecodedOperand *operand = memory_operand(&translation->decoded);
	unsigned int size = deferral->use == OPERAND_VALUE ? operand->size / 8 :
			    deferral->use == OPERAND_TOTAL ? WORD :
							     0;
	struct entry entry = { .operand = size > WORD ? LANE : WORD };

	entry.flags = entry.operand + roundup(size, WORD);
	entry.general = entry.flags + (deferral->logged & FLAGS ? WORD : 0);
	entry.vectors = entry.general +
			WORD * __builtin_popcount(logged_general(translation, deferral));
	entry.size = entry.vectors;
	for (unsigned int number = 0; number < 16; number++)
		if (logged_vectors(deferral) >> number & 1)
			entry.size += vector_size(deferral, number);
	entry.size = roundup(entry.size, LANE);
	return entry;
}

/* Legacy instructions are slow among AVX ones. */
static void move_vector(struct translation *translation, ZydisEncoderOperand to,
			ZydisEncoderOperand from)
{
	if (translation->decoded.is.encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY)
		EMIT(translation->output, MOVUPS, to, from);
	else
		EMIT(translation->output, VMOVUPS, to, from);
}

static void move_vectors(struct translation *translation, const struct deferral *deferral,
			 ZydisRegister base, unsigned int offset)
{
	for (unsigned int number = 0; number < 16; number++) {
		unsigned int size = vector_size(deferral, number);
		ZydisEncoderOperand vector = in_register(
			(size == LANE ? ZYDIS_REGISTER_XMM0 : ZYDIS_REGISTER_YMM0) + number);

		if (!(logged_vectors(deferral) >> number & 1))
			continue;
		if (base == RSP)
			move_vector(translation, vector, in_memory(base, offset, size));
		else
			move_vector(translation, in_memory(base, offset, size), vector);
		offset += size;
	}
}

size_t instrument_entry_size(const struct translation *translation, const struct deferral *deferral)
{
	return lay_out_entry(translation, deferral).size;
}

static void replay_next(struct output *output, size_t distance)
{
	EMIT(output, LEA, in_register(RSP), in_memory(RSP, distance, WORD));
	EMIT(output, JMP, in_memory(RSP, 0, WORD));
}

static uintptr_t next_address(const struct translation *translation)
{
	return translation->address + translation->decoded.is.length;
}

void instrument_replay_branch(struct translation *translation, const struct deferral *deferral,
			      size_t update_bytes)
{
	const ZydisDecodedInstruction *is = &translation->decoded.is;
	bool taken_skips = next_address(translation) + is->raw.imm[0].value.u != deferral->update;
	size_t size = instrument_entry_size(translation, deferral);
	struct output *output = translation->output;
	size_t taken = jump_short(output, OPCODE_SHORT_JCC | (is->opcode & 0xf));

	replay_next(output, size + (taken_skips ? 0 : update_bytes));
	land(output, taken);
	replay_next(output, size + (taken_skips ? update_bytes : 0));
}

/* A register that it only reads may hold a caller's total, and gets that back. */
void instrument_replay(struct translation *translation, const struct deferral *deferral)
{
	register_set general = logged_general(translation, deferral);
	register_set kept = general & ~effect_of(&translation->decoded).writes;
	struct entry entry = lay_out_entry(translation, deferral);
	ZydisRegister address = find_spare(translation).address;
	struct output *output = translation->output;
	unsigned int offset = entry.general;

	if (deferral->logged & FLAGS) {
		EMIT(output, MOV, in_scratch(translation, SPARE), in_register(RAX));
		EMIT(output, MOV, in_register(RAX), in_memory(RSP, entry.flags, WORD));
		EMIT(output, ADD, part_of(RAX, 1), immediate(INT8_MAX));
		emit_bytes(output, "\x9e", 1); /* sahf */
		restore(translation, RAX, SPARE);
	}
	if (deferral->use > OPERAND_VALUE)
		kept |= GENERAL(general_register(address));
	for (int number = 0; number < REG_RSP; number++) {
		if (kept & GENERAL(number))
			EMIT(output, MOV, in_scratch(translation, REPLAY_SAVED + number),
			     in_register(register_name(number)));
		if (!(general & GENERAL(number)))
			continue;
		EMIT(output, MOV, in_register(register_name(number)), in_memory(RSP, offset, WORD));
		offset += WORD;
	}
	move_vectors(translation, deferral, RSP, entry.vectors);
	if (deferral->use == OPERAND_TOTAL)
		EMIT(output, MOV, in_register(address), in_memory(RSP, entry.operand, WORD));
	if (deferral->use == OPERAND_FRAME)
		EMIT(output, MOV, in_register(address),
		     immediate(WORKER_ADDRESS(translation, totals.frame[deferral->frame_index])));
	if (deferral->use == OPERAND_NONE)
		emit_moved(output, translation->address, translation->bytes,
			   &translation->decoded.is);
	else if (deferral->use == OPERAND_VALUE)
		emit_with_operand(translation, RSP, entry.operand);
	else
		emit_with_operand(translation, address, 0);
	for (int number = 0; number < REG_RSP; number++)
		if (kept & GENERAL(number))
			restore(translation, register_name(number), REPLAY_SAVED + number);
	replay_next(output, entry.size);
}

static void require_zero(struct output *output)
{
	size_t jump = jump_short(output, OPCODE_JRCXZ);

	emit_trap(output);
	land(output, jump);
}

/* Traps unless @value and the worker's word at @negated add up to 0. */
static void require_equal(struct output *output, ZydisRegister value, ZydisRegister other,
			  uintptr_t negated)
{
	EMIT(output, MOV, in_register(other), immediate(negated));
	EMIT(output, MOV, in_register(other), in_memory(other, 0, WORD));
	EMIT(output, LEA, in_register(RCX), indexed(value, other, 1));
	require_zero(output);
}

static void reach_total(struct translation *translation, struct spare spare)
{
	unsigned int size = memory_operand(&translation->decoded)->size / 8;
	struct output *output = translation->output;
	size_t unmoved, moved;

	follow_move(translation, spare);
	unmoved = jump_short(output, OPCODE_JRCXZ);
	moved = jump_short(output, OPCODE_SHORT_JMP);
	land(output, unmoved);
	add_point(translation, CORELEND_POINT_UNMOVED, &spare);
	emit_trap(output);
	land(output, moved);
	add_point(translation, CORELEND_POINT_SAVED, &spare);
	/* It may reach into the next page. */
	EMIT(output, MOVZX, part_of(RCX, 4), in_memory(spare.address, size - 1, 1));
	fill_map(output, spare, CORELEND_BYTES_DEFERRED, size);
}

static void log_operand(struct translation *translation, const struct deferral *deferral,
			struct spare spare, unsigned int offset)
{
	struct output *output = translation->output;
	unsigned int size = 0;

	if (deferral->use == OPERAND_TOTAL)
		EMIT(output, MOV, in_memory(spare.other, offset, WORD), in_register(spare.address));
	if (deferral->use == OPERAND_VALUE)
		size = memory_operand(&translation->decoded)->size / 8;
	for (unsigned int done = 0, piece; done < size; done += piece) {
		piece = piece_size(size - done);
		EMIT(output, MOV, part_of(RCX, piece), in_memory(spare.address, done, piece));
		EMIT(output, MOV, in_memory(spare.other, offset + done, piece),
		     part_of(RCX, piece));
	}
}

static void log_registers(struct translation *translation, const struct deferral *deferral,
			  ZydisRegister log, struct entry entry)
{
	register_set general = logged_general(translation, deferral);
	struct output *output = translation->output;

	if (deferral->logged & FLAGS) {
		EMIT(output, MOV, in_register(RCX), in_register(RAX));
		emit_bytes(output, "\x9f", 1); /* lahf */
		EMIT(output, SETO, part_of(RAX, 1));
		EMIT(output, XCHG, in_register(RCX), in_register(RAX));
		EMIT(output, MOV, in_memory(log, entry.flags, WORD), in_register(RCX));
	}
	restore(translation, RCX, SAVED_RCX);
	for (int number = 0; number < REG_RSP; number++) {
		if (!(general & GENERAL(number)))
			continue;
		EMIT(output, MOV, in_memory(log, entry.general, WORD),
		     in_register(register_name(number)));
		entry.general += WORD;
	}
	move_vectors(translation, deferral, log, entry.vectors);
}

/* An AVX instruction for 128 bits clears the rest of its register, as vmovq does. */
static void set_vector_placeholders(struct translation *translation, register_set unknown,
				    ZydisRegister spare)
{
	uint64_t placeholder = translation->request->placeholder;
	struct output *output = translation->output;

	for (unsigned int number = 0; number < 16; number++) {
		ZydisEncoderOperand low = in_register(ZYDIS_REGISTER_XMM0 + number);
		ZydisEncoderOperand whole = in_register(ZYDIS_REGISTER_YMM0 + number);

		if (!(unknown & LOW(1U << number)))
			continue;
		EMIT(output, MOV, in_register(spare),
		     immediate(placeholder + CORELEND_LOOP_LOW_PARTS + number));
		if (translation->decoded.is.encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY)
			EMIT(output, MOVQ, low, in_register(spare));
		else
			EMIT(output, VMOVQ, low, in_register(spare));
		if (!(unknown & UPPER(1U << number)))
			continue;
		EMIT(output, MOV, in_register(spare),
		     immediate(placeholder + CORELEND_LOOP_UPPER_PARTS + number));
		EMIT(output, MOV, in_scratch(translation, SPARE), in_register(spare));
		EMIT(output, VINSERTF128, whole, whole,
		     in_memory(ZYDIS_REGISTER_RIP, translation->scratch + SPARE * WORD, LANE),
		     immediate(1));
	}
}

void instrument_deferral(struct translation *translation, const struct deferral *deferral,
			 uintptr_t replay)
{
	const uintptr_t cursor = WORKER_ADDRESS(translation, totals.cursor);
	struct entry entry = lay_out_entry(translation, deferral);
	struct spare spare = save_registers(translation);
	struct output *output = translation->output;

	if (deferral->use == OPERAND_TOTAL) {
		reach_total(translation, spare);
	} else if (deferral->use == OPERAND_VALUE) {
		follow_move(translation, spare);
		mark_access(translation, spare);
	} else if (deferral->use == OPERAND_FRAME) {
		compute_address(translation, spare);
		require_equal(output, spare.address, spare.other,
			      WORKER_ADDRESS(translation,
					     totals.negated_addresses[deferral->frame_index]));
	}
	if (deferral->checks_modes) {
		EMIT(output, STMXCSR,
		     in_memory(ZYDIS_REGISTER_RIP, translation->scratch + SPARE * WORD, 4));
		EMIT(output, MOV, part_of(RCX, 4),
		     in_memory(ZYDIS_REGISTER_RIP, translation->scratch + SPARE * WORD, 4));
		require_equal(output, RCX, spare.other,
			      WORKER_ADDRESS(translation, totals.negated_mxcsr));
	}
	EMIT(output, MOV, in_register(spare.other), immediate(cursor));
	EMIT(output, MOV, in_register(spare.other), in_memory(spare.other, 0, WORD));
	EMIT(output, LEA, in_register(RCX), in_memory(ZYDIS_REGISTER_RIP, replay, WORD));
	/* So that the entry which ends the log always fits. */
	EMIT(output, MOV, in_memory(spare.other, entry.size, WORD), in_register(RCX));
	EMIT(output, MOV, in_memory(spare.other, 0, WORD), in_register(RCX));
	log_operand(translation, deferral, spare, entry.operand);
	log_registers(translation, deferral, spare.other, entry);
	instrument_point(translation, CORELEND_POINT_BUSY);
	EMIT(output, LEA, in_register(spare.other), in_memory(spare.other, entry.size, WORD));
	EMIT(output, MOV, in_register(spare.address), immediate(cursor));
	EMIT(output, MOV, in_memory(spare.address, 0, WORD), in_register(spare.other));
	set_vector_placeholders(translation, deferral->unknown, spare.other);
	restore(translation, spare.address, SAVED_ADDRESS);
	restore(translation, spare.other, SAVED_OTHER);
	for (int number = 0; number < REG_RSP; number++)
		if (deferral->unknown & GENERAL(number))
			EMIT(output, MOV, in_register(register_name(number)),
			     immediate(translation->request->placeholder + number));
	if (deferral->update && deferral->update != next_address(translation))
		emit_jump(output, deferral->update);
}
