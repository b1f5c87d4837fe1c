/* SPDX-License-Identifier: MIT */
/* What C cannot say: see main.c. */
#include <sys/syscall.h>

	.bss
	.p2align 4
	.skip 65536
own_stack_top:

	.text
/* The kernel's stack is about to be unmapped, with the rest of what is outside the window. */
	.globl _start
_start:
	lea 8(%rsp), %rdi
	lea own_stack_top(%rip), %rsp
	call start

/* Ends in abandon(TRACE_NO_OBSTACLE). */
	.globl call_on_stack
call_on_stack:
	mov %rdx, %rsp
	call *%rsi
	xor %edi, %edi
	call abandon

	.globl return_from_signal
return_from_signal:
	mov $SYS_rt_sigreturn, %eax
	syscall

	.section .note.GNU-stack, "", @progbits
