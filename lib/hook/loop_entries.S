/* SPDX-License-Identifier: MIT */
/* What a hooked loop calls: see <corelend/loop_hook.h>. A worker runs these same instructions. */
#include <corelend/loop_hook.h>
#include <sys/syscall.h>

#include "lib/base/assembly.inc"

.macro save register
	push \register
	.cfi_adjust_cfa_offset 8
	.cfi_rel_offset \register, 0
.endm

.macro restore register
	pop \register
	.cfi_adjust_cfa_offset -8
	.cfi_restore \register
.endm

/* No instruction here changes a flag. */
.macro entry slot
	.org .Lcode + \slot * CORELEND_LOOP_ENTRY_BYTES, 0xcc
	save %rcx
	save %rdx
	mov .Lcontrol + \slot * CORELEND_LOOP_COUNTER_BYTES(%rip), %rdx
	lea 1(%rdx), %rcx
	mov %rcx, .Lcontrol + \slot * CORELEND_LOOP_COUNTER_BYTES(%rip)
	not %rdx
	mov .Lcontrol + \slot * CORELEND_LOOP_COUNTER_BYTES + 8(%rip), %rcx
	lea (%rcx, %rdx), %rcx
	restore %rdx
	jrcxz 1f
	.cfi_remember_state
	restore %rcx
	ret
	.cfi_restore_state
1:	restore %rcx
	jmp .Lat_limit
.endm

	.section .rarely_used, "aw", @progbits
	.p2align 12
	.globl corelend_loop_control, loop_control
	.hidden loop_control
	.type corelend_loop_control, @object
	.size corelend_loop_control, 4096
corelend_loop_control:
loop_control:
.Lcontrol:
	.zero 4096

	.text
	.p2align 6
	.globl corelend_loop_code
	.type corelend_loop_code, @function
corelend_loop_code:
.Lcode:
	/* To an unwinder, the program was interrupted at the site. */
	.cfi_startproc
	.cfi_signal_frame
	.cfi_def_cfa_offset CORELEND_LOOP_STUB_STACK
	.cfi_offset %rip, 8 - CORELEND_LOOP_STUB_STACK
.irp slot, 0, 1, 2, 3, 4, 5, 6, 7
	entry \slot
.endr
	.org .Lcode + CORELEND_LOOP_AT_LIMIT, 0xcc
.Lat_limit:
	jmp *.Lcontrol + CORELEND_LOOP_ON_LIMIT(%rip)
	.org .Lcode + CORELEND_LOOP_PASS, 0xcc
	ret
	.org .Lcode + CORELEND_LOOP_PARK, 0xcc
	/* In the order of a signal frame, with gaps for rip and rsp. */
	pushf
	.cfi_adjust_cfa_offset 8
	sub $16, %rsp
	.cfi_adjust_cfa_offset 16
.irp register, rcx, rax, rdx, rbx, rbp, rsi, rdi, r15, r14, r13, r12, r11, r10, r9, r8
	save %\register
.endr
	mov %rsp, %rbx
	.cfi_def_cfa_register %rbx
	mov %rsp, %rdi
	lea .Lat_limit(%rip), %rsi
	and $-16, %rsp
	cld
	call loop_park
	mov %rbx, %rsp
	.cfi_def_cfa_register %rsp
.irp register, r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax, rcx
	restore %\register
.endr
	add $16, %rsp
	.cfi_adjust_cfa_offset -16
	popf
	.cfi_adjust_cfa_offset -8
	ret
end corelend_loop_code

/* loop_apply(commit). It leaves the program's stack, since the changes may overwrite that. */
function loop_apply
	.cfi_undefined %rip
	mov %rdi, %rsp
	call loop_finish_commit
	mov %rax, %rsp
	mov $SYS_rt_sigreturn, %eax
	syscall
	ud2
end loop_apply

	.section .note.GNU-stack, "", @progbits
