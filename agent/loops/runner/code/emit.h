/* SPDX-License-Identifier: MIT */
/* Writes machine code. */
#ifndef CORELEND_AGENT_LOOPS_RUNNER_CODE_EMIT_H
#define CORELEND_AGENT_LOOPS_RUNNER_CODE_EMIT_H

#include "agent/loops/runner/code/function.h"

#define JUMP_BYTES 5

/* Of the push with which a moved call starts. */
#define PUSH_RETURN_BYTES 6

/**
 * struct output - code for one place
 * @address: where it will be
 * @bytes: a buffer
 * @room: its size
 * @size: how much of it is filled
 * @has_failed: something did not fit, was out of reach, or has no encoding
 */
struct output {
	uintptr_t address;
	uint8_t *bytes;
	size_t room, size;
	bool has_failed;
};

static inline uintptr_t output_position(const struct output *output)
{
	return output->address + output->size;
}

void emit_bytes(struct output *output, const void *bytes, size_t size);
void emit_jump(struct output *output, uintptr_t target);

/* The conditional branch @is, with another target. */
void emit_condition(struct output *output, const ZydisDecodedInstruction *is, uintptr_t target);

/* Pushes the word that follows the next @distance bytes. */
void emit_push_return(struct output *output, uint8_t distance);

/* Does what the instruction at @address does, whose @bytes those are; if that is no indirect call. */
void emit_moved(struct output *output, uintptr_t address, const uint8_t *bytes,
		const ZydisDecodedInstruction *is);

/* An operand that is relative to rip has the absolute address as its displacement. */
void emit_request(struct output *output, ZydisEncoderRequest *request);

#define EMIT(output, name, ...)                                                                \
	emit_request(output,                                                                   \
		     &(ZydisEncoderRequest){                                                   \
			     .mnemonic = ZYDIS_MNEMONIC_##name,                                \
			     .operand_count = sizeof((ZydisEncoderOperand[]){ __VA_ARGS__ }) / \
					      sizeof(ZydisEncoderOperand),                     \
			     .operands = { __VA_ARGS__ } })

static inline ZydisEncoderOperand in_register(ZydisRegister name)
{
	return (ZydisEncoderOperand){ .type = ZYDIS_OPERAND_TYPE_REGISTER, .reg.value = name };
}

static inline ZydisEncoderOperand in_memory(ZydisRegister base, int64_t offset, uint16_t size)
{
	return (ZydisEncoderOperand){
		.type = ZYDIS_OPERAND_TYPE_MEMORY,
		.mem = { .base = base, .displacement = offset, .size = size }
	};
}

static inline ZydisEncoderOperand indexed(ZydisRegister base, ZydisRegister index, uint8_t scale)
{
	return (ZydisEncoderOperand){ .type = ZYDIS_OPERAND_TYPE_MEMORY,
				      .mem = { base, index, scale, .size = sizeof(uint64_t) } };
}

static inline ZydisEncoderOperand immediate(uint64_t value)
{
	return (ZydisEncoderOperand){ .type = ZYDIS_OPERAND_TYPE_IMMEDIATE, .imm.u = value };
}

#endif
