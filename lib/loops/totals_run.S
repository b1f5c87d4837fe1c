/* SPDX-License-Identifier: MIT */
/* totals_run(machine, log) replays a log, with rsp as its cursor. The last entry leads to totals_end. */
#include "lib/base/assembly.inc"

/* In struct corelend_machine. */
#define RSP 120
#define XSAVE 192

#define SSE_AND_AVX 6

.macro for_each_register macro
	.set offset, 0
.irp register, r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax, rcx
	\macro %\register
	.set offset, offset + 8
.endr
.endm

.macro load register
	mov offset(%rsp), \register
.endm

.macro store register
	mov \register, offset(%rsp)
.endm

	.text
function totals_run
	.cfi_undefined %rip
.irp register, rbx, rbp, r12, r13, r14, r15
	push %\register
.endr
	mov %rsp, RSP(%rdi)
	mov $SSE_AND_AVX, %eax
	xor %edx, %edx
	xrstor64 XSAVE(%rdi)
	/* No register is free, so these go in the machine's rip, and in a base that each job sets. */
	mov %rsi, RSP + 8(%rdi)
	wrgsbase %rdi
	mov %rdi, %rsp
	for_each_register load
	mov RSP + 8(%rsp), %rsp
	jmp *(%rsp)

	.globl totals_end
	.hidden totals_end
totals_end:
	rdgsbase %rsp
	for_each_register store
	mov $SSE_AND_AVX, %eax
	xor %edx, %edx
	xsave64 XSAVE(%rsp)
	mov RSP(%rsp), %rsp
.irp register, r15, r14, r13, r12, rbp, rbx
	pop %\register
.endr
	ret
end totals_run

	.section .note.GNU-stack, "", @progbits
