/* SPDX-License-Identifier: MIT */
/*
 * Counters for code_nests.c, 1024 bytes apart. Each also spoils whatever its word of "dead" says is
 * dead: the registers in the low half, the vectors in the next 16 bits, and then the red zone.
 */
	.macro	if_dead slot, bit, instruction:vararg
	btq	$\bit, dead + 8 * \slot(%rip)
	jnc	1f
	\instruction
1:
	.endm

	.section .slack, "ax"
	.balign	4096
	.globl	entries
entries:
	.irp	slot, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9
	.balign	1024
	pushfq
	incq	counters + 8 * \slot(%rip)
	number = 0
	.irp	name, r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax, rcx
	if_dead	\slot, number, not %\name
	number = number + 1
	.endr
	if_dead	\slot, 17, xorl $0x8d5, (%rsp)
	.irp	vector, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	if_dead	\slot, (32 + \vector), pcmpeqd %xmm\vector, %xmm\vector
	.endr
	if_dead	\slot, 48, notq 144(%rsp)
	popfq
	ret
	.endr

	/* About ROOM bytes for the stubs, wherever the code before has ended. */
	.balign	4096
	.skip	4096 - ROOM

	.bss
	.globl	dead
dead:	.zero	8 * 10

	.section .note.GNU-stack, "", @progbits
