/* SPDX-License-Identifier: MIT */
/* See call_stack.h, and frame.h for call_guarded(). */
#include "lib/base/assembly.inc"
#include "lib/speculate/shared/call_stack.h"

	.text

function call_below
	lea -24(%rsp), %rax
	cmp %rax, %rcx
	cmova %rax, %rcx
	jmp call_on_stack
end call_below

/* Unwinders go by %rbp, so the way back is kept in %rbx. */
function call_on_stack
	push %rbp
	.cfi_def_cfa_offset 16
	.cfi_offset %rbp, -16
	mov %rsp, %rbp
	.cfi_def_cfa_register %rbp
	push %rbx
	.cfi_offset %rbx, -24
	mov %rsp, %rbx
	cmpq $0, worker(%rip)
	je 1f
	mov $UNREADABLE_FRAME + 64, %rbp
1:	mov %rcx, %rsp
	call *%rdx
	mov %rbx, %rsp
	pop %rbx
	pop %rbp
	.cfi_def_cfa %rsp, 8
	ret
end call_on_stack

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
