/* SPDX-License-Identifier: MIT */
/* The two halves of a setjmp() for transactions. The layout is struct tm_registers. */
#ifndef __x86_64__
#error "the transactional-memory runtime supports only x86-64"
#endif

	.text

/* The caller's return address, already on the stack, is the structure's last member. */
	.globl	_ITM_beginTransaction
	.type	_ITM_beginTransaction, @function
	.p2align 5
_ITM_beginTransaction:
	.cfi_startproc
	leaq	8(%rsp), %rax
	subq	$56, %rsp
	.cfi_adjust_cfa_offset 56
	movq	%rax, (%rsp)
	movq	%rbx, 8(%rsp)
	movq	%rbp, 16(%rsp)
	movq	%r12, 24(%rsp)
	movq	%r13, 32(%rsp)
	movq	%r14, 40(%rsp)
	movq	%r15, 48(%rsp)
	movq	%rsp, %rsi
	call	tm_begin
	addq	$56, %rsp
	.cfi_adjust_cfa_offset -56
	ret
	.cfi_endproc
	.size	_ITM_beginTransaction, . - _ITM_beginTransaction

/* The structure may lie in a frame that this abandons, so the stack pointer moves last. */
	.globl	tm_resume
	.hidden	tm_resume
	.type	tm_resume, @function
	.p2align 4
tm_resume:
	.cfi_startproc
	movl	%edi, %eax
	movq	8(%rsi), %rbx
	movq	16(%rsi), %rbp
	movq	24(%rsi), %r12
	movq	32(%rsi), %r13
	movq	40(%rsi), %r14
	movq	48(%rsi), %r15
	movq	56(%rsi), %rdx
	movq	(%rsi), %rsp
	jmp	*%rdx
	.cfi_endproc
	.size	tm_resume, . - tm_resume

	.section .note.GNU-stack, "", @progbits
