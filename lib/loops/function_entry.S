/* SPDX-License-Identifier: MIT */
/* Runs function_call() on the worker's own stack, and goes where that says with the job's registers. */
#include "lib/base/assembly.inc"

/* In struct function_call. */
#define VECTORS 48
#define RESULT 176
#define RESUME 184
#define STACK 192
#define SIZE 208

.macro for_each_argument word, vector
	.set offset, 0
.irp register, rdi, rsi, rdx, rcx, r8, r9
	\word %\register
	.set offset, offset + 8
.endr
.irp number, 0, 1, 2, 3, 4, 5, 6, 7
	\vector %xmm\number, (VECTORS+16*\number)
.endr
.endm

.macro store register
	mov \register, offset(%rsp)
.endm

.macro load register
	mov offset(%rsp), \register
.endm

.macro store_vector register, at
	movaps \register, \at(%rsp)
.endm

.macro load_vector register, at
	movaps \at(%rsp), \register
.endm

	.text
function function_entry
	.cfi_undefined %rip
	/* A nested call is on that stack already. */
	mov worker(%rip), %r10
	add function_depth_offset(%rip), %r10
	incq (%r10)
	cmpq $1, (%r10)
	mov %rsp, %r10
	jne 1f
	mov worker(%rip), %rsp
	add function_stack_offset(%rip), %rsp
1:	sub $SIZE, %rsp
	and $-16, %rsp
	mov %r10, STACK(%rsp)
	mov %r11, RESUME(%rsp)
	mov %rax, RESULT(%rsp)
	for_each_argument store, store_vector
	mov %rsp, %rdi
	call function_call
	mov %rax, %r10
	for_each_argument load, load_vector
	mov RESULT(%rsp), %rax
	mov RESUME(%rsp), %r11
	mov STACK(%rsp), %rsp
	jmp *%r10
end function_entry

function function_resume
	jmp *%r11
end function_resume

/* What a call may change gets the same values in every job, whatever libc has left in a program. */
.macro clear_registers
.irp register, edi, esi, edx, ecx, r8d, r9d, r10d, r11d
	xor %\register, %\register
.endr
.irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	xorps %xmm\number, %xmm\number
.endr
.endm

function function_return
	clear_registers
	ret
end function_return

function function_return_and_stop
	clear_registers
	pop %r11
	jmp function_stop
end function_return_and_stop

/* The job ends, and the program goes on at r11. */
function function_stop
	ud2
end function_stop

	.section .note.GNU-stack, "", @progbits
