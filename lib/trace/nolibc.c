// SPDX-License-Identifier: MIT
#include "lib/trace/nolibc.h"

long arch_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	register long fourth __asm__("r10") = d;
	register long fifth __asm__("r8") = e;
	register long sixth __asm__("r9") = f;

	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(a), "S"(b), "d"(c), "r"(fourth), "r"(fifth), "r"(sixth)
			 : "rcx", "r11", "memory");
	return number;
}

void write_jump(uintptr_t from, uintptr_t to)
{
	const struct __attribute__((packed)) {
		uint8_t load_rax[2];
		uint64_t target;
		uint8_t jump_to_rax[2];
	} code = { { 0x48, 0xb8 }, to, { 0xff, 0xe0 } };

	_Static_assert(sizeof(code) == JUMP_BYTES, "the jump has no padding");
	copy_bytes((void *)from, &code, sizeof(code));
}

uint64_t take_hexadecimal(const char **text)
{
	uint64_t number = 0;

	for (char digit; (digit = **text);) {
		++*text;
		if (digit >= '0' && digit <= '9')
			number = 16 * number + (digit - '0');
		else if (digit >= 'a' && digit <= 'f')
			number = 16 * number + (digit - 'a' + 10);
		else
			break;
	}
	return number;
}
