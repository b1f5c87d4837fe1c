/* SPDX-License-Identifier: MIT */
/* What C cannot say: see arch_x86_64.h. */
#include <sys/syscall.h>

#include "lib/base/assembly.inc"

	.text

function arch_syscall
	mov %rdi, %rax
	mov %rsi, %rdi
	mov %rdx, %rsi
	mov %rcx, %rdx
	mov %r8, %r10
	mov %r9, %r8
	mov 8(%rsp), %r9
.Lsyscall:
	syscall
	.globl arch_syscall_return
	.hidden arch_syscall_return
arch_syscall_return:
	ret
end arch_syscall

function arch_signal_return
	mov $SYS_rt_sigreturn, %eax
	jmp .Lsyscall
end arch_signal_return

function arch_switch_stack
	.cfi_undefined rip
	mov %rdi, %rsp
	xor %ebp, %ebp
	call *%rsi
	ud2
end arch_switch_stack

	.section .note.GNU-stack, "", @progbits
