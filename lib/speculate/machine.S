/* SPDX-License-Identifier: MIT */
/* What C cannot say: see machine.h, and frame.h for call_guarded(). */
#include <sys/syscall.h>

.macro function name
	.globl \name
	.hidden \name
	.type \name, @function
	.p2align 4
\name:
	.cfi_startproc
.endm

.macro end name
	.cfi_endproc
	.size \name, . - \name
.endm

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

/* libc's syscall(), after a word to restrictions.c about those that it cares for. */
	.globl syscall
	.type syscall, @function
	.p2align 4
syscall:
	.cfi_startproc
.irp number, SYS_seccomp, SYS_prctl, SYS_setrlimit, SYS_prlimit64, SYS_mlockall
	cmp $\number, %edi
	je 2f
.endr
1:	mov %rdi, %rax
	mov %rsi, %rdi
	mov %rdx, %rsi
	mov %rcx, %rdx
	mov %r8, %r10
	mov %r9, %r8
	mov 8(%rsp), %r9
	syscall
	mov %rax, %rdi
	cmp $-4095, %rax
	jae restrictions_fail
	ret
2:
.irp register, rdi, rsi, rdx, rcx, r8, r9, rax
	push %\register
	.cfi_adjust_cfa_offset 8
.endr
	call restrictions_foresee
.irp register, rax, r9, r8, rcx, rdx, rsi, rdi
	pop %\register
	.cfi_adjust_cfa_offset -8
.endr
	jmp 1b
end syscall

function call_guarded
	/* The encoding is DW_EH_PE_pcrel | DW_EH_PE_sdata4. */
	.cfi_personality 0x1b, call_personality
	push %rsi
	.cfi_adjust_cfa_offset 8
	call *%rdx
	.globl call_guarded_return
	.hidden call_guarded_return
call_guarded_return:
	add $8, %rsp
	.cfi_adjust_cfa_offset -8
	ret
end call_guarded

	.section .note.GNU-stack, "", @progbits
