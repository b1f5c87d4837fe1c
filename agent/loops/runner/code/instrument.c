// SPDX-License-Identifier: MIT
#include "agent/loops/runner/code/instrument.h"

#include "agent/loops/runner/code/registers.h"

#define RAX ZYDIS_REGISTER_RAX
#define RCX ZYDIS_REGISTER_RCX
#define RSP ZYDIS_REGISTER_RSP
#define R10 ZYDIS_REGISTER_R10
#define R11 ZYDIS_REGISTER_R11

#define OPCODE_JRCXZ 0xe3
#define OPCODE_SHORT_JMP 0xeb
#define WORD sizeof(uint64_t)
#define LANE 16
#define LARGEST_ACCESS 64

/* The marks of a larger access are beyond a short jump. */
#define LARGEST_SHORT_ACCESS 16

/* Words of the scratch page. The first three are a point's. */
enum scratch {
	SAVED_RCX,
	SAVED_ADDRESS,
	SAVED_OTHER,
	SPARE,
	REPLAY_SAVED
};

#define WORKER_ADDRESS(translation, member) \
	((translation)->request->worker + offsetof(struct corelend_loop_worker, member))

/* Two registers that the instruction leaves alone. The first goes with ah, which r8 does not. */
struct spare {
	ZydisRegister address, other;
};

static ZydisEncoderOperand in_scratch(const struct translation *translation, unsigned int word)
{
	return in_memory(ZYDIS_REGISTER_RIP, translation->scratch + word * WORD, WORD);
}

static ZydisEncoderOperand part_of(ZydisRegister name, unsigned int size)
{
	unsigned int number = (uint8_t)ZydisRegisterGetId(name);

	/* ah to bh come between bl and spl. */
	if (size == 1)
		return in_register(ZYDIS_REGISTER_AL + number + (number < 4 ? 0 : 4));
	return in_register(ZydisRegisterEncode(size == 2 ? ZYDIS_REGCLASS_GPR16 :
					       size == 4 ? ZYDIS_REGCLASS_GPR32 :
							   ZYDIS_REGCLASS_GPR64,
					       number));
}

static unsigned int piece_size(unsigned int left)
{
	return left >= WORD ? WORD : 1U << (31 - __builtin_clz(left));
}

static void add_point(struct translation *translation, enum corelend_point_kind kind,
		      const struct spare *spare)
{
	struct corelend_loop_overlay *overlay = translation->overlay;
	struct corelend_overlay_point point = { output_position(translation->output),
						translation->address, .kind = kind };

	if (spare) {
		point.scratch = translation->scratch;
		point.saved[SAVED_RCX] = REG_RCX;
		point.saved[SAVED_ADDRESS] = general_register(spare->address);
		point.saved[SAVED_OTHER] = general_register(spare->other);
	}
	if (overlay->point_count &&
	    overlay->points[overlay->point_count - 1].address == point.address)
		overlay->point_count--;
	if (overlay->point_count < CORELEND_OVERLAY_POINTS)
		overlay->points[overlay->point_count++] = point;
	else
		translation->output->has_failed = true;
}

void instrument_point(struct translation *translation, enum corelend_point_kind kind)
{
	add_point(translation, kind, NULL);
}

/* Returns what land() needs. */
static size_t jump_short(struct output *output, uint8_t opcode)
{
	emit_bytes(output, (uint8_t[]){ opcode, 0 }, 2);
	return output->size;
}

static void land(struct output *output, size_t from)
{
	output->has_failed |= output->size - from > INT8_MAX;
	if (!output->has_failed)
		output->bytes[from - 1] = output->size - from;
}

static void emit_trap(struct output *output)
{
	emit_bytes(output, &(uint8_t){ CORELEND_OVERLAY_TRAP }, 1);
}

static void require_zero(struct output *output)
{
	size_t jump = jump_short(output, OPCODE_JRCXZ);

	emit_trap(output);
	land(output, jump);
}

/* A call or a jump to where the spare word points. */
static void transfer(struct translation *translation)
{
	const ZydisDecodedInstruction *is = &translation->decoded.is;
	uintptr_t next = translation->address + is->length;
	bool calls = is->mnemonic == ZYDIS_MNEMONIC_CALL;
	struct output *output = translation->output;

	instrument_point(translation, CORELEND_POINT_START);
	if (calls)
		emit_push_return(output, PUSH_RETURN_BYTES); /* the jump is as long */
	instrument_point(translation, CORELEND_POINT_BUSY);
	EMIT(output, JMP, in_scratch(translation, SPARE));
	emit_bytes(output, &next, sizeof(next));
}

void instrument_plain(struct translation *translation)
{
	const struct decoded *decoded = &translation->decoded;
	struct output *output = translation->output;
	size_t start = output->size, end;

	if (decoded->is.mnemonic == ZYDIS_MNEMONIC_CALL && memory_operand(decoded)) {
		instrument_access(translation);
		return;
	}
	instrument_point(translation, CORELEND_POINT_START);
	if (decoded->is.mnemonic == ZYDIS_MNEMONIC_CALL && !decoded->is.raw.imm[0].is_relative) {
		EMIT(output, MOV, in_scratch(translation, SPARE),
		     in_register(decoded->operands[0].reg.value));
		transfer(translation);
		return;
	}
	/* The first would show its address to the program, and the second cannot be stepped. */
	output->has_failed |= decoded->is.meta.category == ZYDIS_CATEGORY_INTERRUPT;
	if (decoded->is.meta.category == ZYDIS_CATEGORY_SYSCALL ||
	    decoded->is.meta.category == ZYDIS_CATEGORY_STRINGOP)
		emit_trap(output);
	else
		emit_moved(output, translation->address, translation->bytes, &decoded->is);
	if (decoded->is.mnemonic != ZYDIS_MNEMONIC_CALL || output->has_failed)
		return;
	end = output->size;
	output->size = start + PUSH_RETURN_BYTES;
	instrument_point(translation, CORELEND_POINT_BUSY);
	output->size = end;
}

void instrument_function(struct translation *translation, enum corelend_loop_function function)
{
	/* lea, movabs, jmp and the function's number */
	const size_t length = 7 + 10 + 3 + 1;
	struct output *output = translation->output;
	uintptr_t resume = output_position(output) + length;

	instrument_point(translation, CORELEND_POINT_START);
	EMIT(output, LEA, in_register(R11), in_memory(ZYDIS_REGISTER_RIP, resume, WORD));
	EMIT(output, MOV, in_register(R10), immediate(WORKER_ADDRESS(translation, function_entry)));
	EMIT(output, JMP, in_memory(R10, 0, WORD));
	emit_bytes(output, &(uint8_t){ function }, 1);
	output->has_failed |= output_position(output) != resume;
}

static struct spare find_spare(const struct translation *translation)
{
	static const ZydisRegister candidates[] = {
		ZYDIS_REGISTER_RSI, ZYDIS_REGISTER_RDI, ZYDIS_REGISTER_RBX, ZYDIS_REGISTER_RDX,
		ZYDIS_REGISTER_RBP, ZYDIS_REGISTER_R8,	ZYDIS_REGISTER_R9,  ZYDIS_REGISTER_R10,
	};
	struct effect effect = effect_of(&translation->decoded);
	struct spare spare = { 0 };

	for (size_t index = ARRAY_SIZE(candidates); index--;)
		if (!((effect.uses | effect.writes) & GENERAL(general_register(candidates[index]))))
			spare = (struct spare){ candidates[index], spare.address };
	translation->output->has_failed |= !spare.other;
	return spare.other ? spare : (struct spare){ R10, R11 };
}

static struct spare save_registers(struct translation *translation)
{
	struct spare spare = find_spare(translation);
	struct output *output = translation->output;

	instrument_point(translation, CORELEND_POINT_START);
	EMIT(output, MOV, in_scratch(translation, SAVED_RCX), in_register(RCX));
	EMIT(output, MOV, in_scratch(translation, SAVED_ADDRESS), in_register(spare.address));
	EMIT(output, MOV, in_scratch(translation, SAVED_OTHER), in_register(spare.other));
	add_point(translation, CORELEND_POINT_SAVED, &spare);
	return spare;
}

static void restore(struct translation *translation, ZydisRegister name, enum scratch word)
{
	EMIT(translation->output, MOV, in_register(name), in_scratch(translation, word));
}

static void compute_address(struct translation *translation, struct spare spare)
{
	const ZydisDecodedInstruction *is = &translation->decoded.is;
	const ZydisDecodedOperand *operand = memory_operand(&translation->decoded);
	ZydisEncoderOperand source = indexed(operand->mem.base, operand->mem.index,
					     operand->mem.index ? operand->mem.scale : 0);
	struct output *output = translation->output;
	ZyanU64 fixed;

	output->has_failed |= is->address_width != 64 || operand->mem.segment == ZYDIS_REGISTER_GS;
	source.mem.displacement = operand->mem.disp.value;
	if (ZYAN_SUCCESS(ZydisCalcAbsoluteAddress(is, operand, translation->address, &fixed)))
		EMIT(output, MOV, in_register(spare.address), immediate(fixed));
	else
		EMIT(output, LEA, in_register(spare.address), source);
	if (operand->mem.segment != ZYDIS_REGISTER_FS)
		return;
	EMIT(output, RDFSBASE, in_register(RCX));
	EMIT(output, LEA, in_register(spare.address), indexed(spare.address, RCX, 1));
}

/* Leaves in rcx how far the page has moved, and adds that to the address. */
static void follow_move(struct translation *translation, struct spare spare)
{
	struct output *output = translation->output;

	compute_address(translation, spare);
	EMIT(output, RORX, in_register(RCX), in_register(spare.address), immediate(PAGE_SHIFT));
	EMIT(output, MOV, part_of(RCX, 4), part_of(RCX, 4));
	EMIT(output, MOV, in_register(spare.other),
	     immediate(translation->request->worker + CORELEND_LOOP_TABLE_OFFSET));
	EMIT(output, MOV, in_register(RCX), indexed(spare.other, RCX, WORD));
	EMIT(output, LEA, in_register(spare.address), indexed(spare.address, RCX, 1));
}

static void fill_map(struct output *output, struct spare spare, unsigned int map, unsigned int size)
{
	for (unsigned int done = 0, piece; done < size; done += piece) {
		piece = piece_size(size - done);
		EMIT(output, MOV, in_memory(spare.address, map + done, piece), immediate(-1));
	}
}

/* A piece counts as read unless all of it has been written. */
static void mark_reads(struct translation *translation, struct spare spare, unsigned int size)
{
	struct output *output = translation->output;

	EMIT(output, MOV, in_register(spare.other),
	     immediate(translation->reader * (UINT64_MAX / 0xff)));
	for (unsigned int done = 0, piece; done < size; done += piece) {
		ZydisEncoderOperand written;
		size_t jump;

		piece = piece_size(size - done);
		written = in_memory(spare.address, CORELEND_BYTES_WRITTEN + done, piece);
		if (piece == WORD)
			EMIT(output, MOV, in_register(RCX), written);
		else if (piece == 4)
			EMIT(output, MOVSXD, in_register(RCX), written);
		else
			EMIT(output, MOVSX, in_register(RCX), written);
		EMIT(output, NOT, in_register(RCX));
		jump = jump_short(output, OPCODE_JRCXZ);
		EMIT(output, MOV, in_memory(spare.address, CORELEND_BYTES_READ + done, piece),
		     part_of(spare.other, piece));
		land(output, jump);
	}
}

/* A store that may leave some of its bytes as they are counts as a read too. */
static void mark_access(struct translation *translation, struct spare spare)
{
	const struct decoded *decoded = &translation->decoded;
	const ZydisDecodedOperand *operand = memory_operand(decoded);
	struct output *output = translation->output, far_jump = *output;
	unsigned int size = operand->size / 8;
	size_t jump = jump_short(output, OPCODE_JRCXZ);

	if (size > LARGEST_SHORT_ACCESS) {
		size_t over = jump_short(output, OPCODE_SHORT_JMP);

		land(output, jump);
		far_jump = *output;
		emit_jump(output, output_position(output));
		land(output, over);
	}
	if (operand->actions != ZYDIS_OPERAND_ACTION_WRITE || is_masked(decoded))
		mark_reads(translation, spare, size);
	if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
		fill_map(output, spare, CORELEND_BYTES_WRITTEN, size);
	if (size > LARGEST_SHORT_ACCESS)
		emit_jump(&far_jump, output_position(output));
	else
		land(output, jump);
}

/* The instruction itself, with another operand in memory. */
static void emit_with_operand(struct translation *translation, ZydisRegister base, int64_t offset)
{
	const struct decoded *decoded = &translation->decoded;
	ZydisEncoderRequest request;

	if (ZYAN_FAILED(ZydisEncoderDecodedInstructionToEncoderRequest(
		    &decoded->is, decoded->operands, decoded->is.operand_count_visible,
		    &request))) {
		translation->output->has_failed = true;
		return;
	}
	request.prefixes &= ~ZYDIS_ATTRIB_HAS_SEGMENT;
	for (size_t index = 0; index < request.operand_count; index++)
		if (request.operands[index].type == ZYDIS_OPERAND_TYPE_MEMORY)
			request.operands[index] = in_memory(base, offset,
							    request.operands[index].mem.size);
	emit_request(translation->output, &request);
}

void instrument_access(struct translation *translation)
{
	const struct decoded *decoded = &translation->decoded;
	const ZydisDecodedOperand *operand = memory_operand(decoded);
	bool transfers = decoded->is.mnemonic == ZYDIS_MNEMONIC_CALL ||
			 decoded->is.mnemonic == ZYDIS_MNEMONIC_JMP;
	struct output *output = translation->output;
	struct spare spare;

	if (!operand || !operand->size || operand->size > 8 * LARGEST_ACCESS ||
	    (transfers && operand->size != 64) || decoded->is.mnemonic == ZYDIS_MNEMONIC_POP ||
	    (decoded->is.meta.category == ZYDIS_CATEGORY_BITBYTE &&
	     decoded->is.operand_count_visible > 1 &&
	     decoded->operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER)) {
		output->has_failed = true;
		return;
	}
	spare = save_registers(translation);
	follow_move(translation, spare);
	mark_access(translation, spare);
	if (transfers) {
		EMIT(output, MOV, in_register(RCX), in_memory(spare.address, 0, WORD));
		EMIT(output, MOV, in_scratch(translation, SPARE), in_register(RCX));
	}
	restore(translation, RCX, SAVED_RCX);
	if (!transfers)
		emit_with_operand(translation, spare.address, 0);
	instrument_point(translation, CORELEND_POINT_BUSY);
	restore(translation, spare.address, SAVED_ADDRESS);
	restore(translation, spare.other, SAVED_OTHER);
	if (transfers)
		transfer(translation);
}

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
	EMIT(output, LEA, in_register(RSP), in_memory(RSP, entry.size, WORD));
	EMIT(output, JMP, in_memory(RSP, 0, WORD));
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
}
