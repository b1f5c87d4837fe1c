// SPDX-License-Identifier: MIT
/* Generates the code for instructions that a job does run. */
#include "agent/loops/runner/code/translation.h"

#define LARGEST_ACCESS 64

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

void instrument_buffer_test(struct translation *translation, const struct buffer_test *test)
{
	struct output *output = translation->output;

	instrument_point(translation, CORELEND_POINT_START);
	EMIT(output, MOV, in_register(test->pointer),
	     immediate(WORKER_ADDRESS(translation, answer.streams.addresses)));
	instrument_point(translation, CORELEND_POINT_BUSY);
	for (size_t index = 0; index < CORELEND_LOOP_OUTPUTS; index++) {
		EMIT(output, CMP, in_register(test->stream),
		     in_memory(test->pointer, index * WORD, WORD));
		EMIT(output, JZ, immediate(test->path[0]));
	}
}
