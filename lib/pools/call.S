/* SPDX-License-Identifier: MIT */
/* Turns a call into a struct call, and back. */
#include "lib/base/assembly.inc"

#define RESULT 48
#define REDIRECT 56
#define CALLER 72
#define STACK 80

/* In struct hook_redirect. */
#define ORIGINAL 8

.macro load_registers call
	mov 0(\call), %rdi
	mov 8(\call), %rsi
	mov 16(\call), %rdx
	mov 24(\call), %rcx
	mov 32(\call), %r8
	mov 40(\call), %r9
	mov RESULT(\call), %rax
	mov REDIRECT(\call), %r11
.endm

	.text
function call_entry
	sub $CALLER, %rsp
	.cfi_adjust_cfa_offset CALLER
	mov %rdi, 0(%rsp)
	mov %rsi, 8(%rsp)
	mov %rdx, 16(%rsp)
	mov %rcx, 24(%rsp)
	mov %r8, 32(%rsp)
	mov %r9, 40(%rsp)
	mov %rax, RESULT(%rsp)
	mov %r11, REDIRECT(%rsp)
	mov %rsp, %rdi
	call call_dispatch
	mov %eax, %r10d
	load_registers %rsp
	add $CALLER, %rsp
	.cfi_adjust_cfa_offset -CALLER
	test %r10b, %r10b
	jnz 1f
	jmp *ORIGINAL(%r11)
1:	ret
end call_entry

function call_original
	push %rbp
	.cfi_def_cfa_offset 16
	.cfi_offset %rbp, -16
	mov %rsp, %rbp
	.cfi_def_cfa_register %rbp
	mov %rdi, %r10
	push %r10
	/* The stack must be aligned once the arguments are on it. */
	test $1, %sil
	jnz 2f
	push %r10
	jmp 2f
1:	push STACK(%r10, %rsi, 8)
2:	sub $1, %rsi
	jnc 1b
	load_registers %r10
	call *ORIGINAL(%r11)
	mov -8(%rbp), %r10
	mov %rax, RESULT(%r10)
	leave
	.cfi_def_cfa %rsp, 8
	ret
end call_original
