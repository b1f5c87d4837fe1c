// SPDX-License-Identifier: MIT
#include "agent/loops/runner/code/translation.h"

/* The marks of a larger access are beyond a short jump. */
#define LARGEST_SHORT_ACCESS 16

ZydisEncoderOperand in_scratch(const struct translation *translation, unsigned int word)
{
	return in_memory(ZYDIS_REGISTER_RIP, translation->scratch + word * WORD, WORD);
}

ZydisEncoderOperand part_of(ZydisRegister name, unsigned int size)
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

unsigned int piece_size(unsigned int left)
{
	return left >= WORD ? WORD : 1U << (31 - __builtin_clz(left));
}

void add_point(struct translation *translation, enum corelend_point_kind kind,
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

size_t jump_short(struct output *output, uint8_t opcode)
{
	emit_bytes(output, (uint8_t[]){ opcode, 0 }, 2);
	return output->size;
}

void land(struct output *output, size_t from)
{
	output->has_failed |= output->size - from > INT8_MAX;
	if (!output->has_failed)
		output->bytes[from - 1] = output->size - from;
}

void emit_trap(struct output *output)
{
	emit_bytes(output, &(uint8_t){ CORELEND_OVERLAY_TRAP }, 1);
}

struct spare find_spare(const struct translation *translation)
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

struct spare save_registers(struct translation *translation)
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

void restore(struct translation *translation, ZydisRegister name, enum scratch word)
{
	EMIT(translation->output, MOV, in_register(name), in_scratch(translation, word));
}

void compute_address(struct translation *translation, struct spare spare)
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

void follow_move(struct translation *translation, struct spare spare)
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

void fill_map(struct output *output, struct spare spare, unsigned int map, unsigned int size)
{
	for (unsigned int done = 0, piece; done < size; done += piece) {
		piece = piece_size(size - done);
		EMIT(output, MOV, in_memory(spare.address, map + done, piece), immediate(-1));
	}
}

/* Returns a short jump that is taken if all of that piece has been written. */
static size_t skip_if_written(struct output *output, ZydisEncoderOperand written)
{
	if (written.mem.size == WORD)
		EMIT(output, MOV, in_register(RCX), written);
	else if (written.mem.size == 4)
		EMIT(output, MOVSXD, in_register(RCX), written);
	else
		EMIT(output, MOVSX, in_register(RCX), written);
	EMIT(output, NOT, in_register(RCX));
	return jump_short(output, OPCODE_JRCXZ);
}

static void mark_reads(struct translation *translation, struct spare spare, unsigned int size)
{
	struct output *output = translation->output;

	EMIT(output, MOV, in_register(spare.other),
	     immediate(translation->reader * (UINT64_MAX / 0xff)));
	for (unsigned int done = 0, piece; done < size; done += piece) {
		size_t jump = 0;

		piece = piece_size(size - done);
		if (!translation->is_in_inner_loop)
			jump = skip_if_written(output,
					       in_memory(spare.address,
							 CORELEND_BYTES_WRITTEN + done, piece));
		EMIT(output, MOV, in_memory(spare.address, CORELEND_BYTES_READ + done, piece),
		     part_of(spare.other, piece));
		if (jump)
			land(output, jump);
	}
}

void mark_access(struct translation *translation, struct spare spare)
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

void emit_with_operand(struct translation *translation, ZydisRegister base, int64_t offset)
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
