/* SPDX-License-Identifier: MIT */
/*
 * Every symbol of libgomp, as a jump through libgomp_targets[]. A jump needs no prototype and
 * leaves no frame. r11 is free at a call, and carries the symbol's index to "unbound".
 */
	.set	index, 0

.macro	forward name, version, is_default, is_later
	.balign	16
.Ljump\@:
	mov	$index, %r11d
	jmp	*libgomp_targets + 8 * index(%rip)
	.globl	forward\@
.if \is_later
	/* Resolved, so that dlsym() does not find what this libgomp lacks. */
	.type	forward\@, @gnu_indirect_function
forward\@:
	mov	libgomp_targets + 8 * index(%rip), %rcx
	lea	unbound(%rip), %rdx
	lea	.Ljump\@(%rip), %rax
	cmp	%rcx, %rdx
	jne	1f
	cmpb	$0, libgomp_bound(%rip)
	je	1f
	xor	%eax, %eax
1:	ret
.else
	.type	forward\@, @function
	.set	forward\@, .Ljump\@
.endif
	.size	forward\@, . - forward\@
.if \is_default
	.symver	forward\@, \name@@\version, remove
.else
	.symver	forward\@, \name@\version, remove
.endif
	.set	index, index + 1
.endm

	.text
	.cfi_startproc
#define EXPORT(name, version, is_default, is_later) forward name, version, is_default, is_later
#include "libgomp_exports.inc"
	.cfi_endproc

/* For a call that comes before our constructor, or to a symbol that libgomp lacks. */
	.type	unbound, @function
unbound:
	.cfi_startproc
	/* No function of libgomp takes a floating-point argument. */
.irp register, rdi, rsi, rdx, rcx, r8, r9, rax
	push	%\register
	.cfi_adjust_cfa_offset 8
.endr
	mov	%r11d, %edi
	call	libgomp_resolve
	mov	%rax, %r11
.irp register, rax, r9, r8, rcx, rdx, rsi, rdi
	pop	%\register
	.cfi_adjust_cfa_offset -8
.endr
	jmp	*%r11
	.cfi_endproc
	.size	unbound, . - unbound

	.data
	.balign	64
	.globl	libgomp_targets
	.hidden	libgomp_targets
libgomp_targets:
.rept index
	.quad	unbound
.endr
	.size	libgomp_targets, . - libgomp_targets
	.balign	64

	.section .note.GNU-stack, "", @progbits
