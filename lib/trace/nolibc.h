/* SPDX-License-Identifier: MIT */
/* What the recording library and the observer need while they have no libc. */
#ifndef CORELEND_TRACE_NOLIBC_H
#define CORELEND_TRACE_NOLIBC_H

#include "lib/base/arch_x86_64.h"

/* Less than the 16 bytes to which functions are aligned. */
#define JUMP_BYTES 12

/* Overwrites the start of a function, which must be writable, with a jump to another. */
void write_jump(uintptr_t from, uintptr_t to);

/* Reads hexadecimal digits, and moves @text past them and one more character, if there is one. */
uint64_t take_hexadecimal(const char **text);

#endif
