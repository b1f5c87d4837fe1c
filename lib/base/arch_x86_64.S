/* SPDX-License-Identifier: MIT */
/* What C cannot say: see arch_x86_64.h. */
#include <sys/syscall.h>

#include "lib/base/assembly.inc"

	.text

function machine_syscall
	mov %rdi, %rax
	mov %rsi, %rdi
	mov %rdx, %rsi
	mov %rcx, %rdx
	mov %r8, %r10
	mov %r9, %r8
	mov 8(%rsp), %r9
.Lsyscall:
	syscall
	.globl machine_syscall_return
	.hidden machine_syscall_return
machine_syscall_return:
	ret
end machine_syscall

function machine_signal_return
	mov $SYS_rt_sigreturn, %eax
	jmp .Lsyscall
end machine_signal_return

function machine_switch_stack
	.cfi_undefined rip
	mov %rdi, %rsp
	xor %ebp, %ebp
	call *%rsi
	ud2
end machine_switch_stack

	.section .note.GNU-stack, "", @progbits
