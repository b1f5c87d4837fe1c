/* SPDX-License-Identifier: MIT */
/* The start and the end of a hidden function in assembly. */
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
