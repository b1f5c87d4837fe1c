/* SPDX-License-Identifier: MIT */
/* What instructions do to the registers, and which of those are live. */
#ifndef CORELEND_AGENT_LOOPS_RUNNER_CODE_REGISTERS_H
#define CORELEND_AGENT_LOOPS_RUNNER_CODE_REGISTERS_H

#include "agent/loops/runner/code/function.h"

/*
 * A vector register has two members: its low 128 bits, and the rest, which SSE code leaves alone.
 */
typedef unsigned __int128 register_set;

#define FLAGS_SHIFT 16
#define LOW_SHIFT 32
#define UPPER_SHIFT 64

/* @number is that of <sys/ucontext.h>. */
#define GENERAL(number) ((register_set)1 << (number))
#define ALL_GENERAL ((register_set)0xffff)
#define FLAGS                                                                    \
	((register_set)(ZYDIS_CPUFLAG_CF | ZYDIS_CPUFLAG_PF | ZYDIS_CPUFLAG_AF | \
			ZYDIS_CPUFLAG_ZF | ZYDIS_CPUFLAG_SF | ZYDIS_CPUFLAG_OF)  \
	 << FLAGS_SHIFT)
#define LOW(mask) ((register_set)(mask) << LOW_SHIFT)
#define UPPER(mask) ((register_set)(mask) << UPPER_SHIFT)
#define EVERYTHING (ALL_GENERAL | FLAGS | LOW(UINT32_MAX) | UPPER(UINT32_MAX))

#define CALLEE_SAVED                                                                 \
	(GENERAL(REG_RBX) | GENERAL(REG_RBP) | GENERAL(REG_RSP) | GENERAL(REG_R12) | \
	 GENERAL(REG_R13) | GENERAL(REG_R14) | GENERAL(REG_R15))

/* LLVM returns more in registers than the ABI does, from functions that it alone calls. */
#define RESULTS (GENERAL(REG_RAX) | GENERAL(REG_RDX) | GENERAL(REG_RCX) | LOW(0xf))

/**
 * struct effect - of an instruction or of several; it errs towards more @uses and fewer @kills
 * @uses: what it may read
 * @kills: what it is sure to overwrite completely
 * @writes: what it may change
 */
struct effect {
	register_set uses, kills, writes;
};

/* registers.c */

/* For a call or return, only that of the instruction itself. */
struct effect effect_of(const struct decoded *decoded);

/* The number of the general register of which @name is a part, or -1. */
int general_register(ZydisRegister name);

/* Whether its last two operands are one register. */
bool has_same_sources(const struct decoded *decoded);

/* The inverse of general_register(). */
ZydisRegister register_name(int number);

/* The one operand that it reads or writes in memory, if that is explicit; or NULL. */
const ZydisDecodedOperand *memory_operand(const struct decoded *decoded);

/* @operand may be NULL. */
register_set address_registers(const ZydisDecodedOperand *operand);

/* A move, or integer or bitwise arithmetic that cannot trap. */
bool is_plain_operation(const ZydisDecodedInstruction *is);

/* Whether it only computes, from general registers but rsp, xmm0 to ymm15, and its operand. */
bool is_arithmetic(const struct decoded *decoded);

/* Such a shift is sure to write the flags. */
bool is_constant_shift(const struct decoded *decoded);

/* Whether it may skip some bytes of its operand. */
bool is_masked(const struct decoded *decoded);

/* prototypes.c: false if the function is not known. */
bool prototype_arguments(const char *name, register_set *arguments);

/* liveness.c */

/* With that of the callee. */
struct effect call_effect(struct function *function, const struct instruction *call);

/* What may be read after each block of the loop's function. The caller frees it. */
register_set *live_at_block_ends(const struct natural_loop *loop);

/* Both need live_at_block_ends() to have been called. */
register_set live_before(const struct function *function, const struct instruction *instruction,
			 register_set after);
void mark_dead(struct natural_loop *loop, register_set live);

#endif
