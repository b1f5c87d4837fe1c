/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/*
 * System calls for code that runs before other libraries' constructors. Any of those may wrap a
 * function of libc, and be unable to pass a call on yet.
 */
#ifndef _UAPI_CORELEND_SYSTEM_CALL_H
#define _UAPI_CORELEND_SYSTEM_CALL_H

#include <sys/syscall.h>

/* Returns a negative errno on failure. It leaves errno alone, and is no cancellation point. */
static inline long corelend_system_call(long number, const long arguments[6])
{
	register long fourth __asm__("r10") = arguments[3];
	register long fifth __asm__("r8") = arguments[4];
	register long sixth __asm__("r9") = arguments[5];

	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]), "r"(fourth),
			   "r"(fifth), "r"(sixth)
			 : "rcx", "r11", "memory");
	return number;
}

#define CORELEND_SYSCALL(name, ...) corelend_system_call(SYS_##name, (const long[6]){ __VA_ARGS__ })

#endif
