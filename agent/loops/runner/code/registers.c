// SPDX-License-Identifier: MIT
#include "agent/loops/runner/code/registers.h"

static const int numbers[] = { REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
			       REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
			       REG_R12, REG_R13, REG_R14, REG_R15 };

int general_register(ZydisRegister name)
{
	unsigned int index = whole_register(name) - ZYDIS_REGISTER_RAX;

	return index < ARRAY_SIZE(numbers) ? numbers[index] : -1;
}

ZydisRegister register_name(int number)
{
	for (size_t index = 0; index < ARRAY_SIZE(numbers); index++)
		if (numbers[index] == number)
			return ZYDIS_REGISTER_RAX + index;
	return ZYDIS_REGISTER_NONE;
}

bool has_same_sources(const struct decoded *decoded)
{
	const ZydisDecodedOperand *end = decoded->operands + decoded->is.operand_count_visible;

	return decoded->is.operand_count_visible >= 2 &&
	       end[-1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
	       end[-2].type == ZYDIS_OPERAND_TYPE_REGISTER &&
	       end[-1].reg.value == end[-2].reg.value;
}

static register_set members_of(ZydisRegister name)
{
	int number = general_register(name);

	if (number >= 0)
		return GENERAL(number);
	switch (ZydisRegisterGetClass(name)) {
	case ZYDIS_REGCLASS_XMM:
		return LOW(1) << ZydisRegisterGetId(name);
	case ZYDIS_REGCLASS_YMM:
	case ZYDIS_REGCLASS_ZMM:
		return (LOW(1) | UPPER(1)) << ZydisRegisterGetId(name);
	default:
		return 0;
	}
}

static bool gives_zero(const struct decoded *decoded)
{
	switch (decoded->is.mnemonic) {
	case ZYDIS_MNEMONIC_SUB:
	case ZYDIS_MNEMONIC_XOR:
	case ZYDIS_MNEMONIC_PXOR:
	case ZYDIS_MNEMONIC_XORPD:
	case ZYDIS_MNEMONIC_XORPS:
	case ZYDIS_MNEMONIC_VPXOR:
	case ZYDIS_MNEMONIC_VXORPD:
	case ZYDIS_MNEMONIC_VXORPS:
		return decoded->is.encoding != ZYDIS_INSTRUCTION_ENCODING_EVEX &&
		       has_same_sources(decoded);
	default:
		return false;
	}
}

/* Many SSE instructions, such as cvtsi2sd, sqrtsd and movhps, keep a part of their destination. */
static bool fills_xmm(const struct decoded *decoded)
{
	switch (decoded->is.mnemonic) {
	case ZYDIS_MNEMONIC_MOVSD:
	case ZYDIS_MNEMONIC_MOVSS:
		return decoded->operands[1].type == ZYDIS_OPERAND_TYPE_MEMORY;
	case ZYDIS_MNEMONIC_CVTDQ2PD:
	case ZYDIS_MNEMONIC_CVTDQ2PS:
	case ZYDIS_MNEMONIC_CVTPS2PD:
	case ZYDIS_MNEMONIC_MOVAPD:
	case ZYDIS_MNEMONIC_MOVAPS:
	case ZYDIS_MNEMONIC_MOVD:
	case ZYDIS_MNEMONIC_MOVDDUP:
	case ZYDIS_MNEMONIC_MOVDQA:
	case ZYDIS_MNEMONIC_MOVDQU:
	case ZYDIS_MNEMONIC_MOVQ:
	case ZYDIS_MNEMONIC_MOVUPD:
	case ZYDIS_MNEMONIC_MOVUPS:
	case ZYDIS_MNEMONIC_PSHUFD:
		return true;
	default:
		return gives_zero(decoded);
	}
}

/* What an unconditional write to the register @name leaves nothing of. */
static register_set overwritten(const struct decoded *decoded, ZydisRegister name)
{
	ZydisRegisterClass class = ZydisRegisterGetClass(name);
	register_set members = members_of(name);

	if (class == ZYDIS_REGCLASS_GPR32 || class == ZYDIS_REGCLASS_GPR64)
		return members;
	if (members & ALL_GENERAL)
		return 0;
	if (decoded->is.encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY)
		return fills_xmm(decoded) ? members : 0;
	if (decoded->is.avx.mask.mode == ZYDIS_MASK_MODE_MERGING)
		return 0;
	return members_of(whole_register(name));
}

/* With a source of 0, a count of 0 or an old processor, these may write nothing. */
static bool may_write_nothing(const ZydisDecodedInstruction *is)
{
	return is->mnemonic == ZYDIS_MNEMONIC_BSF || is->mnemonic == ZYDIS_MNEMONIC_BSR ||
	       is->mnemonic == ZYDIS_MNEMONIC_TZCNT || is->meta.category == ZYDIS_CATEGORY_SHIFT ||
	       is->meta.category == ZYDIS_CATEGORY_ROTATE ||
	       is->meta.category == ZYDIS_CATEGORY_STRINGOP ||
	       is->meta.category == ZYDIS_CATEGORY_CET;
}

static bool has_unlisted_operands(const ZydisDecodedInstruction *is)
{
	switch (is->meta.category) {
	case ZYDIS_CATEGORY_INVALID:
	case ZYDIS_CATEGORY_INTERRUPT:
	case ZYDIS_CATEGORY_SYSCALL:
	case ZYDIS_CATEGORY_SYSTEM:
	case ZYDIS_CATEGORY_XSAVE:
	case ZYDIS_CATEGORY_XSAVEOPT:
	case ZYDIS_CATEGORY_AVX512_4FMAPS:
	case ZYDIS_CATEGORY_AVX512_4VNNIW:
		return true;
	default:
		return is->mnemonic == ZYDIS_MNEMONIC_FXSAVE ||
		       is->mnemonic == ZYDIS_MNEMONIC_FXSAVE64 ||
		       is->mnemonic == ZYDIS_MNEMONIC_CPUID;
	}
}

struct effect effect_of(const struct decoded *decoded)
{
	const ZydisAccessedFlags *flags = decoded->is.cpu_flags;
	struct effect effect = { 0 };

	if (has_unlisted_operands(&decoded->is))
		return (struct effect){ .uses = EVERYTHING };
	if (decoded->is.mnemonic == ZYDIS_MNEMONIC_NOP)
		return effect;
	if (decoded->is.mnemonic == ZYDIS_MNEMONIC_VZEROUPPER)
		return (struct effect){ .kills = UPPER(0xffff) };
	if (flags) {
		effect.uses = (register_set)flags->tested << FLAGS_SHIFT & FLAGS;
		effect.kills = (register_set)(flags->modified | flags->set_0 | flags->set_1)
				       << FLAGS_SHIFT &
			       FLAGS;
		effect.writes = effect.kills;
	}
	for (int index = 0; index < decoded->is.operand_count; index++) {
		const ZydisDecodedOperand *operand = &decoded->operands[index];

		if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
			effect.uses |= members_of(operand->mem.base) |
				       members_of(operand->mem.index);
		if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER)
			continue;
		if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ && !gives_zero(decoded))
			effect.uses |= members_of(operand->reg.value);
		if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
			effect.writes |= members_of(operand->reg.value);
		if (operand->actions & ZYDIS_OPERAND_ACTION_WRITE)
			effect.kills |= overwritten(decoded, operand->reg.value);
	}
	if (may_write_nothing(&decoded->is))
		effect.kills = 0;
	return effect;
}

const ZydisDecodedOperand *memory_operand(const struct decoded *decoded)
{
	for (int index = 0; index < decoded->is.operand_count_visible; index++) {
		const ZydisDecodedOperand *operand = &decoded->operands[index];

		if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
		    operand->mem.type == ZYDIS_MEMOP_TYPE_MEM &&
		    decoded->is.mnemonic != ZYDIS_MNEMONIC_NOP)
			return operand;
	}
	return NULL;
}

register_set address_registers(const ZydisDecodedOperand *operand)
{
	return operand ? members_of(operand->mem.base) | members_of(operand->mem.index) : 0;
}

static bool is_plain_value(const struct decoded *decoded, const ZydisDecodedOperand *operand)
{
	if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
		return ZydisRegisterGetClass(operand->reg.value) == ZYDIS_REGCLASS_FLAGS ||
		       members_of(operand->reg.value) & ~GENERAL(REG_RSP);
	if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY)
		return true;
	return operand == memory_operand(decoded) ||
	       (operand->mem.type == ZYDIS_MEMOP_TYPE_AGEN &&
		!(address_registers(operand) & GENERAL(REG_RSP)));
}

bool is_plain_operation(const ZydisDecodedInstruction *is)
{
	switch (is->meta.category) {
	case ZYDIS_CATEGORY_BINARY:
		return is->mnemonic != ZYDIS_MNEMONIC_DIV && is->mnemonic != ZYDIS_MNEMONIC_IDIV;
	case ZYDIS_CATEGORY_CMOV:
	case ZYDIS_CATEGORY_DATAXFER:
	case ZYDIS_CATEGORY_LOGICAL:
	case ZYDIS_CATEGORY_LOGICAL_FP:
	case ZYDIS_CATEGORY_ROTATE:
	case ZYDIS_CATEGORY_SETCC:
	case ZYDIS_CATEGORY_SHIFT:
		return true;
	default:
		return is->mnemonic == ZYDIS_MNEMONIC_LEA || is->mnemonic == ZYDIS_MNEMONIC_CDQE;
	}
}

bool is_arithmetic(const struct decoded *decoded)
{
	const ZydisDecodedInstruction *is = &decoded->is;

	if (is->encoding > ZYDIS_INSTRUCTION_ENCODING_VEX ||
	    is->attributes & ZYDIS_ATTRIB_HAS_LOCK || is_masked(decoded))
		return false;
	for (int index = 0; index < is->operand_count; index++)
		if (!is_plain_value(decoded, &decoded->operands[index]))
			return false;
	switch (is->meta.category) {
	case ZYDIS_CATEGORY_AVX:
	case ZYDIS_CATEGORY_AVX2:
	case ZYDIS_CATEGORY_CONVERT:
	case ZYDIS_CATEGORY_SSE:
	case ZYDIS_CATEGORY_VFMA:
		return true;
	default:
		return is_plain_operation(is) && is->mnemonic != ZYDIS_MNEMONIC_XCHG;
	}
}

bool is_constant_shift(const struct decoded *decoded)
{
	const ZydisDecodedOperand *count = &decoded->operands[1];

	return decoded->is.meta.category == ZYDIS_CATEGORY_SHIFT &&
	       count->type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
	       count->imm.value.u % MAX(decoded->is.operand_width, 32);
}

bool is_masked(const struct decoded *decoded)
{
	return decoded->is.avx.mask.mode > ZYDIS_MASK_MODE_DISABLED ||
	       strstr(ZydisMnemonicGetString(decoded->is.mnemonic), "maskmov");
}
