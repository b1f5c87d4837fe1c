// SPDX-License-Identifier: MIT
/*
 * Compilers make the same three instructions of both:
 *
 *	mov	0x28(stream), pointer
 *	cmp	0x30(stream), pointer
 *	jae	full			or: jb room
 */
#include "agent/loops/runner/code/buffer_test.h"

#include "agent/loops/runner/code/process.h"
#include "agent/loops/runner/code/registers.h"
#include "agent/loops/runner/rewrite.h"

/* Of overflow() in the table of a std::streambuf. */
#define OVERFLOW_SLOT 0x68

static bool is_member(const ZydisDecodedOperand *operand, int64_t offset)
{
	return operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->size == 64 &&
	       ZydisRegisterGetClass(operand->mem.base) == ZYDIS_REGCLASS_GPR64 &&
	       !operand->mem.index && operand->mem.segment != ZYDIS_REGISTER_FS &&
	       operand->mem.segment != ZYDIS_REGISTER_GS && operand->mem.disp.value == offset;
}

/* Whether it is that operation on a register and a member, and moves *@address past it. */
static bool takes_member(struct module *module, uintptr_t *address, ZydisMnemonic mnemonic,
			 int64_t offset, struct decoded *decoded)
{
	decode(module, *address, decoded);
	*address += decoded->is.length;
	return decoded->is.mnemonic == mnemonic &&
	       decoded->operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
	       is_member(&decoded->operands[1], offset);
}

static bool is_overflow(struct module *module, uintptr_t target)
{
	uintptr_t slot = import_slot(module, target);

	return slot && !strcmp(module_import_name(module, slot), "__overflow");
}

/* The path must not depend on the test, which a job skips. */
static bool follow_path(struct module *module, uintptr_t address, struct buffer_test *test)
{
	register_set unknown = GENERAL(general_register(test->pointer)) | FLAGS;
	struct decoded decoded;

	for (test->path_length = 0;
	     test->path_length < LONGEST_OVERFLOW_PATH && decode(module, address, &decoded);) {
		struct effect effect = effect_of(&decoded);

		test->path[test->path_length++] = address;
		address += decoded.is.length;
		if (effect.uses & unknown)
			return false;
		unknown &= ~effect.kills;
		if (decoded.is.mnemonic == ZYDIS_MNEMONIC_CALL ||
		    decoded.is.mnemonic == ZYDIS_MNEMONIC_JMP) {
			test->is_virtual = is_member(&decoded.operands[0], OVERFLOW_SLOT);
			return test->is_virtual ||
			       (decoded.is.raw.imm[0].is_relative &&
				is_overflow(module, address + decoded.is.raw.imm[0].value.u));
		}
		if (!is_plain_operation(&decoded.is))
			return false;
	}
	return false;
}

bool buffer_test_at(struct module *module, uintptr_t address, struct buffer_test *test)
{
	struct decoded load, comparison, branch;

	if (!takes_member(module, &address, ZYDIS_MNEMONIC_MOV, CORELEND_STREAM_POINTER, &load) ||
	    !takes_member(module, &address, ZYDIS_MNEMONIC_CMP, CORELEND_STREAM_END, &comparison))
		return false;
	test->stream = load.operands[1].mem.base;
	test->pointer = load.operands[0].reg.value;
	if (test->stream == test->pointer || comparison.operands[1].mem.base != test->stream ||
	    comparison.operands[0].reg.value != test->pointer || !decode(module, address, &branch))
		return false;
	address += branch.is.length;
	if (branch.is.mnemonic == ZYDIS_MNEMONIC_JNB)
		return follow_path(module, address + branch.is.raw.imm[0].value.u, test);
	return branch.is.mnemonic == ZYDIS_MNEMONIC_JB && follow_path(module, address, test);
}

size_t program_find_buffer_tests(struct program *program, uintptr_t entry, uintptr_t *tests,
				 size_t most)
{
	struct module *module = module_at(program, entry);
	const struct function *function = module ? function_at(module, entry) : NULL;
	struct buffer_test test;
	size_t count = 0;

	for (size_t index = 0; function && index < function->instruction_count && count < most;
	     index++)
		if (buffer_test_at(module, function->instructions[index].address, &test))
			tests[count++] = function->instructions[index].address;
	return count;
}
