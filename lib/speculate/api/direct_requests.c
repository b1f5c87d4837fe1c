// SPDX-License-Identifier: MIT
/*
 * Finds system calls that code makes with an instruction of its own. Code cannot be decoded from an
 * arbitrary place, so this looks for two things that seldom come together by chance: a move of the
 * call's number to a register, and soon after it the instruction, or a call to a function that has
 * it. A false match keeps the program serial.
 */
#include <string.h>

#include "lib/base/syscall_opcode.h"
#include "lib/speculate/api/modules.h"

/* From the number to its use; and from the start of a wrapper, even an unoptimised one. */
#define NUMBER_REACH 64
#define WRAPPER_REACH 96

#define MOVE_TO_REGISTER 0xb8 /* the low three bits name it */
#define CALL 0xe8
#define JUMP 0xe9

/* Each of those has four bytes after it. */
#define INSTRUCTION_BYTES 5

static bool has_system_call(const uint8_t *code, size_t size, size_t from, size_t reach)
{
	for (size_t at = from; at < size && at < from + reach; at++)
		if (may_be_system_call(code + at, size - at))
			return true;
	return false;
}

static int32_t operand_at(const uint8_t *instruction)
{
	int32_t operand;

	memcpy(&operand, instruction + 1, sizeof(operand));
	return operand;
}

static bool calls_wrapper(const uint8_t *code, size_t size, size_t from)
{
	for (size_t at = from; at + INSTRUCTION_BYTES <= size && at < from + NUMBER_REACH; at++)
		if ((code[at] == CALL || code[at] == JUMP) &&
		    has_system_call(code, size, at + INSTRUCTION_BYTES + operand_at(code + at),
				    WRAPPER_REACH))
			return true;
	return false;
}

static bool is_request(int32_t number)
{
	switch (number) {
	case SYS_prctl:
	case SYS_seccomp:
	case SYS_setrlimit:
	case SYS_prlimit64:
	case SYS_mlockall:
	case SYS_wait4:
	case SYS_waitid:
	case SYS_execve:
	case SYS_execveat:
		return true;
	default:
		return false;
	}
}

bool code_has_direct_request(const uint8_t *code, size_t size)
{
	for (size_t at = 0; at + INSTRUCTION_BYTES <= size; at++)
		if ((code[at] & ~7) == MOVE_TO_REGISTER && is_request(operand_at(code + at)) &&
		    (has_system_call(code, size, at + INSTRUCTION_BYTES, NUMBER_REACH) ||
		     calls_wrapper(code, size, at + INSTRUCTION_BYTES)))
			return true;
	return false;
}
