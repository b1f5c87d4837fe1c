// SPDX-License-Identifier: MIT
#include "agent/loops/runner/code/emit.h"

#define OPCODE_JMP 0xe9
#define OPCODE_JCC 0x80 /* after 0x0f, and with the condition in its low bits */

void emit_bytes(struct output *output, const void *bytes, size_t size)
{
	output->has_failed |= size > output->room - output->size;
	if (output->has_failed)
		return;
	memcpy(output->bytes + output->size, bytes, size);
	output->size += size;
}

/* Points the displacement at offset @field of the latest instruction to @target. */
static void aim(struct output *output, size_t field, uintptr_t target)
{
	int64_t distance = target - output_position(output);

	output->has_failed |= distance != (int32_t)distance;
	if (!output->has_failed)
		memcpy(output->bytes + field, &distance, sizeof(int32_t));
}

static void emit_branch(struct output *output, uint8_t opcode, uintptr_t target)
{
	emit_bytes(output, (uint8_t[JUMP_BYTES]){ opcode }, JUMP_BYTES);
	aim(output, output->size - sizeof(int32_t), target);
}

void emit_jump(struct output *output, uintptr_t target)
{
	emit_branch(output, OPCODE_JMP, target);
}

void emit_condition(struct output *output, const ZydisDecodedInstruction *is, uintptr_t target)
{
	/* jcc, but not loop, jrcxz or xbegin */
	output->has_failed |= (is->opcode & 0xf0) != 0x70 && (is->opcode & 0xf0) != 0x80;
	emit_bytes(output, "\x0f", 1);
	emit_branch(output, OPCODE_JCC | (is->opcode & 0xf), target);
}

void emit_push_return(struct output *output, uint8_t distance)
{
	emit_bytes(output, (uint8_t[PUSH_RETURN_BYTES]){ 0xff, 0x35, distance }, PUSH_RETURN_BYTES);
}

void emit_moved(struct output *output, uintptr_t address, const uint8_t *bytes,
		const ZydisDecodedInstruction *is)
{
	uintptr_t next = address + is->length, target = next + is->raw.imm[0].value.u;
	size_t start = output->size;

	if (!is->raw.imm[0].is_relative) {
		emit_bytes(output, bytes, is->length);
		if (is->attributes & ZYDIS_ATTRIB_IS_RELATIVE)
			aim(output, start + is->raw.disp.offset, next + is->raw.disp.value);
	} else if (is->mnemonic == ZYDIS_MNEMONIC_CALL) {
		emit_push_return(output, JUMP_BYTES);
		emit_jump(output, target);
		emit_bytes(output, &next, sizeof(next));
	} else if (is->mnemonic == ZYDIS_MNEMONIC_JMP) {
		emit_jump(output, target);
	} else {
		emit_condition(output, is, target);
	}
}

void emit_request(struct output *output, ZydisEncoderRequest *request)
{
	uint8_t bytes[ZYDIS_MAX_INSTRUCTION_LENGTH];
	ZyanUSize size = sizeof(bytes);

	request->machine_mode = ZYDIS_MACHINE_MODE_LONG_64;
	output->has_failed |= ZYAN_FAILED(ZydisEncoderEncodeInstructionAbsolute(
		request, bytes, &size, output_position(output)));
	emit_bytes(output, bytes, size);
}
