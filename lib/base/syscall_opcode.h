/* SPDX-License-Identifier: MIT */
/* Recognises a system call instruction in code that cannot be decoded from a known start. */
#ifndef CORELEND_BASE_SYSCALL_OPCODE_H
#define CORELEND_BASE_SYSCALL_OPCODE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SYSCALL_OPCODE "\x0f\x05"
#define SYSCALL_OPCODE_BYTES 2

/*
 * Whether the @size bytes at @code may start with one. The opcode's bytes mostly occur inside a
 * displacement, whose high bytes then follow. As instructions those would be an addition to a byte
 * in memory, or invalid.
 */
static inline bool may_be_system_call(const uint8_t *code, size_t size)
{
	if (size < SYSCALL_OPCODE_BYTES || code[0] != SYSCALL_OPCODE[0] ||
	    code[1] != SYSCALL_OPCODE[1])
		return false;
	return size < SYSCALL_OPCODE_BYTES + 2 || (code[2] && (code[2] & code[3]) != 0xff);
}

#endif
