/* SPDX-License-Identifier: MIT */
/* The pieces of generated code that instrument.c and deferral.c both use. */
#ifndef CORELEND_AGENT_LOOPS_RUNNER_CODE_TRANSLATION_H
#define CORELEND_AGENT_LOOPS_RUNNER_CODE_TRANSLATION_H

#include "agent/loops/runner/code/instrument.h"
#include "agent/loops/runner/code/registers.h"

#define RAX ZYDIS_REGISTER_RAX
#define RCX ZYDIS_REGISTER_RCX
#define RSP ZYDIS_REGISTER_RSP
#define R10 ZYDIS_REGISTER_R10
#define R11 ZYDIS_REGISTER_R11

#define OPCODE_SHORT_JCC 0x70 /* with the condition in its low bits */
#define OPCODE_JRCXZ 0xe3
#define OPCODE_SHORT_JMP 0xeb
#define WORD sizeof(uint64_t)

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

ZydisEncoderOperand in_scratch(const struct translation *translation, unsigned int word);

ZydisEncoderOperand part_of(ZydisRegister name, unsigned int size);

unsigned int piece_size(unsigned int left);

void add_point(struct translation *translation, enum corelend_point_kind kind,
	       const struct spare *spare);

/* Returns what land() needs. */
size_t jump_short(struct output *output, uint8_t opcode);

void land(struct output *output, size_t from);

void emit_trap(struct output *output);

struct spare find_spare(const struct translation *translation);

struct spare save_registers(struct translation *translation);

void restore(struct translation *translation, ZydisRegister name, enum scratch word);

void compute_address(struct translation *translation, struct spare spare);

/* Leaves in rcx how far the page has moved, and adds that to the address. */
void follow_move(struct translation *translation, struct spare spare);

void fill_map(struct output *output, struct spare spare, unsigned int map, unsigned int size);

/* A store that may leave some of its bytes as they are counts as a read too. */
void mark_access(struct translation *translation, struct spare spare);

/* The instruction itself, with another operand in memory. */
void emit_with_operand(struct translation *translation, ZydisRegister base, int64_t offset);

#endif
