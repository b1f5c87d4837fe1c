/* SPDX-License-Identifier: MIT */
/*
 * Finds which variables a library's code uses. A private variable is written to only if it has the
 * expected value, and the library's own wait loops read it.
 */
#ifndef CORELEND_POOLS_CODE_H
#define CORELEND_POOLS_CODE_H

#include <stdint.h>

#include "lib/hook/library.h"

struct range {
	uint8_t *start, *end;
};

/* Returns the readable segment with those PF_* @flags that holds @address, or an empty range. */
struct range segment_around(const struct hook_library *library, const void *address,
			    Elf64_Word flags);

/* Returns the part of @range from @before bytes below @place to @after bytes above it. */
struct range range_near(struct range range, const void *place, size_t before, size_t after);

/* Returns the end of the next two-byte @opcode in *@code, and moves its start there; or NULL. */
uint8_t *code_next_opcode(struct range *code, const char opcode[2]);

/* The same for the next operand that may be relative to rip. Returns the address that it means. */
void *code_next_variable(struct range *code);

bool code_uses(struct range code, const void *variable);

#endif
