/* SPDX-License-Identifier: MIT */
/*
 * The entry points of interpose.h. Each ends with a jump, so the next definition finds its
 * arguments, and its caller, as they were.
 */
#include "lib/base/assembly.inc"
#include "lib/speculate/api/interpose.h"

	.set index, 0

.macro entry name
	.globl \name
	.type \name, @function
\name:
interposed_\name:
	.cfi_startproc
	mov $index, %r11d
	jmp call_before
	.set index, index + 1
end \name
	.globl interposed_\name
	.hidden interposed_\name
.endm

#define ENTRY(name, number, shift) entry name;

	.text
FOR_EACH_INTERPOSED(ENTRY)

function call_before
.irp register, rax, r9, r8, rcx, rdx, rsi, rdi
	push %\register
	.cfi_adjust_cfa_offset 8
.endr
	mov %r11d, %edi
	mov %rsp, %rsi
	call interpose_before
	mov %rax, %r11
.irp register, rdi, rsi, rdx, rcx, r8, r9, rax
	pop %\register
	.cfi_adjust_cfa_offset -8
.endr
	jmp *%r11
end call_before

	.section .note.GNU-stack, "", @progbits
