/* SPDX-License-Identifier: MIT */
/*
 * Functions for code.c. In each, the label NAME_here is in the loop of interest. Those that
 * are run take a count in rdi.
 */
	.macro	begin name
	.balign	256
	.globl	\name
\name:	.cfi_startproc
	.endm

	.macro	here name
	.globl	\name\()_here
\name\()_here:
	.endm

	.macro	end
	.cfi_endproc
	.endm

	/* A loop around the instructions that follow, with a site at its start. */
	.macro	open name
	begin	\name
	here	\name
1:	.byte	0x0f, 0x1f, 0x44, 0, 0
	.endm

	.macro	close
	subl	$1, (%rdi)
	jnz	1b
	ret
	end
	.endm

	.data
	.globl	counted
counted: .quad	0
three:	.quad	3

	.section .rodata
	.balign	4
cases:	.long	.Lcase0 - cases, .Lcase1 - cases

	.text

	begin	count_entry
	pushf
	incq	counted(%rip)
	popf
	ret
	end

	/* Relocation */

	begin	adds_variable
	xor	%eax, %eax
	here	adds_variable
1:	add	three(%rip), %rax
	dec	%rdi
	jnz	1b
	ret
	end

	/* The immediate follows the displacement, and the flags are live across the jump back. */
	begin	compares_variable
	xor	%eax, %eax
	here	compares_variable
1:	cmpq	$4, three(%rip)
	adc	$0, %rax
	dec	%rdi
	jnz	1b
	ret
	end

	begin	keeps_red_zone
	movq	$0, -128(%rsp)
	here	keeps_red_zone
1:	add	%rdi, -128(%rsp)
	dec	%rdi
	jnz	1b
	mov	-128(%rsp), %rax
	ret
	end

	begin	branches_near
	xor	%eax, %eax
1:	cqo
	inc	%eax
	cqo
	here	branches_near
	dec	%rdi
	jnz	1b
	ret
	end

	begin	branches_far
	xor	%eax, %eax
1:	inc	%eax
	dec	%rdi
	here	branches_far
	{disp32} jnz 1b
	ret
	end

	begin	jumps_far
	xor	%eax, %eax
1:	inc	%eax
	dec	%rdi
	js	2f
	here	jumps_far
	{disp32} jmp 1b
2:	ret
	end

	begin	add_return_address
	add	(%rsp), %rax
	ret
	end

	begin	calls
	xor	%eax, %eax
	here	calls
1:	call	add_return_address
	dec	%rdi
	jnz	1b
	ret
	end

	/* Sites that must be refused */

	begin	may_fault
	here	may_fault
1:	add	0x1000(%rsi), %rax
	mov	0x1000(%rbp), %rdx
	divq	0x1000(%rsp)
	addsd	0x1000(%rsp), %xmm0
	mov	%fs:0x28, %rdx
	mov	0x1000(%rsp, %rdi), %rdx
	sub	$0x1000, %rsp
	endbr64
	jnz	1b
	ret
	end

	begin	is_jumped_into
	here	is_jumped_into
1:	dec	%rdi
2:	dec	%rsi
	cqo
	jz	2b
	cqo
	jnz	1b
	ret
	end

	begin	jumps_anywhere
	here	jumps_anywhere
1:	inc	%rax
	dec	%rdi
	jnz	1b
	jmp	*%rsi
	end

	begin	has_landing_pad
	.cfi_lsda 0x1b, .Lcall_sites
	here	has_landing_pad
1:	dec	%rdi
.Lpad:	jnz	1b
	ret
	end

	.pushsection .gcc_except_table, "a"
.Lcall_sites:
	.byte	0xff, 0xff, 1, 4, 0, 1, .Lpad - has_landing_pad, 0
	.popsection

	begin	is_entered
	here	is_entered
1:	dec	%rdi
.Linside:
	jnz	1b
	ret
	end

	begin	enters
	jmp	.Linside
	end

	/* Shapes */

	begin	shares_header
	xor	%eax, %eax
	here	shares_header
1:	inc	%rax
	cmp	%rsi, %rax
	jne	1b
	xor	%eax, %eax
	dec	%rdi
	jnz	1b
	ret
	end

	begin	gives_up
	call	abort@PLT
	end

	/* Each block of the loop's that lies outside it follows a call that does not return. */
	.macro	follows name, callee, status
	begin	\name
	test	%rsi, %rsi
	jz	2f
	here	\name
1:	test	$1, %dil
	jnz	3f
4:	dec	%rdi
	jnz	1b
	ret
2:	mov	$\status, %edi
	call	\callee
	nop
3:	jmp	4b
	end
	.endm

	follows	follows_exit, exit@PLT, 0
	follows	follows_usage, gives_up, 0
	follows	follows_fatal_error, error@PLT, 1
	follows	follows_warning, error@PLT, 0
	follows	follows_function, count_entry, 0

	/* An empty inner loop is skipped the first time. Either entry may be searched first. */
	.macro	enters name, branch, target, other
	begin	\name
	test	%rsi, %rsi
	\branch	\target
	jmp	\other
1:	mov	$0, %eax
	here	\name
2:	inc	%rax
	cmp	%rsi, %rax
	jb	2b
3:	mov	$0, %edx
	dec	%rdi
	jnz	1b
	ret
	end
	.endm

	enters	enters_by_branch, jz, 3f, 1f
	enters	enters_by_falling, jnz, 1f, 3f

	begin	continues
	here	continues
1:	inc	%rax
	test	$1, %al
	jnz	1b
	add	%rax, %rdx
	cmp	%rsi, %rax
	jne	1b
	ret
	end

	begin	switches
	lea	cases(%rip), %rdx
1:	movslq	(%rdx, %rsi, 4), %rax
	add	%rdx, %rax
	jmp	*%rax
.Lcase0:
	ret
.Lcase1:
	here	switches
	mov	$1, %r8d
	jmp	1b
	end

	begin	has_cold_part
	push	%rbx
	.cfi_adjust_cfa_offset 8
1:	test	%rsi, %rsi
	jz	.Lcold
	pop	%rbx
	ret
.Lback:	here	has_cold_part
	jmp	1b
	end

	begin	cold_part
	.cfi_adjust_cfa_offset 8
.Lcold:	jmp	.Lback
	end

	/* Liveness */

	open	writes_general
	mov	(%rdi), %r8d
	mov	(%rdi), %r9w
	cmovz	(%rdi), %r10
	bsf	(%rdi), %r11
	mov	(%rdi), %rbx
	add	%r9, (%rdi)
	add	%r10, (%rdi)
	add	%r11, (%rdi)
	close

	open	writes_rarely
	cmpl	$0, (%rdi)
	jz	2f
	mov	(%rdi), %r8
	mov	(%rdi), %rax
	mov	(%rdi), %rbx
	add	%r8, (%rdi)
2:
	close

	open	writes_vectors
	movsd	(%rdi), %xmm4
	cvtsi2sdl (%rdi), %xmm5
	movhps	(%rdi), %xmm6
	movsd	(%rdi), %xmm7
	vmovsd	(%rdi), %xmm8
	vmovupd	(%rdi), %zmm9{%k1}
	pxor	%xmm3, %xmm3
	movups	%xmm4, (%rdi)
	movups	%xmm5, (%rdi)
	movups	%xmm6, (%rdi)
	vmovups	%ymm7, (%rdi)
	vmovups	%ymm8, (%rdi)
	vmovups	%zmm9, (%rdi)
	close

	open	clears_upper_halves
	vzeroupper
	movsd	(%rdi), %xmm4
	vmovups	%ymm4, (%rdi)
	vmovups	%ymm5, (%rdi)
	close

	open	keeps_carry
	incl	(%rdi)
	adcl	$0, (%rdi)
	close

	begin	reads_r11_writes_r8
	mov	(%r11), %r8
	ret
	end

	open	calls_known
	call	reads_r11_writes_r8
	add	%r8, (%rdi)
	add	%r9, (%rdi)
	mov	(%rdi), %r9
	mov	(%rdi), %r11
	mov	(%rdi), %rsi
	close

	open	calls_unknown
	call	*(%rbx)
	mov	(%rdi), %rsi
	close

	open	leaves_by_jump
	cmpl	$0, (%rdi)
	jz	2f
	jmp	*%rsi
2:	mov	(%rdi), %r8
	close

	open	makes_system_call
	syscall
	mov	(%rdi), %r8
	close

	/* Distances */

	begin	compares_frame
	push	%rbp
	.cfi_adjust_cfa_offset 8
	mov	%rsp, %rbp
	.cfi_def_cfa_register %rbp
	here	compares_frame
1:	.byte	0x0f, 0x1f, 0x44, 0, 0
	mov	-8(%rbp), %eax
	cmp	-4(%rbp), %eax
	jl	1b
	ret
	end

	/* Totals */

	/* The hook replaces the comparison, so its flags are unknown at the stub's jump back. */
	begin	wraps_sum
1:	add	%rdi, %rax
	here	wraps_sum
	cmp	$1000000007, %rax
	jb	2f
	sub	%rsi, %rax
2:	dec	%rdi
	jnz	1b
	ret
	end

	/* The last instruction decides whether the vector's upper half is live after the loop. */
	.macro	clear_at_maximum name, store:vararg
	open	\name
	cmp	%rax, %rsi
	jbe	2f
	mov	%rsi, %rax
	vxorpd	%xmm1, %xmm1, %xmm1
2:	subl	$1, (%rdi)
	jnz	1b
	\store
	vzeroupper
	ret
	end
	.endm

	clear_at_maximum clears_low_half, vmovups %xmm1, (%rdi)
	clear_at_maximum clears_both_halves, vmovups %ymm1, (%rdi)

	/* Room for the stubs, wherever the code before has ended. */
	.section .slack, "ax"
	.balign	4096
	ret

	.section .note.GNU-stack, "", @progbits
