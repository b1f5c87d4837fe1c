/* SPDX-License-Identifier: MIT */
/* What a call can see or change in the processor, beyond the registers that it may clobber. */
#ifndef CORELEND_SPECULATE_SHARED_PROCESSOR_H
#define CORELEND_SPECULATE_SHARED_PROCESSOR_H

#include "lib/base/arch_x86_64.h"

#pragma GCC visibility push(hidden)

/**
 * struct processor - what this one has
 * @has_keys: protection keys
 * @has_base_instructions: the FS and GS bases can be reached without a system call
 * @uncopied_components: the XSAVE components that outlast a call and that no mode holds
 */
struct processor {
	bool has_keys;
	bool has_base_instructions;
	uint64_t uncopied_components;
};

/**
 * struct processor_mode - that state
 * @mxcsr: SSE's modes and flags
 * @x87_control: the x87's modes
 * @x87_flags: and its flags
 * @key_rights: the rights of the protection keys
 * @uncopied: state that is neither copied nor compared is in use, so no call may run ahead: one of
 *            the processor's @uncopied_components, a segment selector, or a system flag
 * @fs_base: the thread pointer
 * @gs_base: the program's to use
 */
struct processor_mode {
	uint32_t mxcsr;
	uint16_t x87_control;
	uint16_t x87_flags;
	uint32_t key_rights;
	bool uncopied;
	uintptr_t fs_base;
	uintptr_t gs_base;
};

/* @capabilities is the auxiliary vector's AT_HWCAP2. */
struct processor processor_detect(unsigned long capabilities);

/* Whether a mode that was read now would be @uncopied. */
bool processor_has_uncopied_state(const struct processor *processor);

struct processor_mode processor_read_mode(const struct processor *processor);

/* Also empties the x87 stack, as it is between functions. */
void processor_write_mode(const struct processor *processor, const struct processor_mode *mode);

static inline void processor_write_key_rights(uint32_t rights)
{
	__asm__ volatile("wrpkru" : : "a"(rights), "c"(0), "d"(0) : "memory");
}

static inline bool same_processor_mode(const struct processor_mode *a,
				       const struct processor_mode *b)
{
	return a->mxcsr == b->mxcsr && a->x87_control == b->x87_control &&
	       a->x87_flags == b->x87_flags && a->key_rights == b->key_rights && !a->uncopied &&
	       !b->uncopied && a->fs_base == b->fs_base && a->gs_base == b->gs_base;
}

/* Whether a page of code may hold rdpid or a part of one. No processor can trap it. */
bool processor_may_name_cpu(const uint8_t code[PAGE_BYTES]);

#pragma GCC visibility pop

#endif
