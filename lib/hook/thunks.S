/* SPDX-License-Identifier: MIT */
/* Made in advance, since a policy may forbid a program to make code. No call passes r11. */
#include "lib/base/assembly.inc"
#include "lib/hook/thunks.h"

	.section .thunks, "ax", @progbits
function pools_thunks
	.set library, 0
	.rept THUNK_LIBRARIES
	.set redirect, library * RECORD_BYTES + FIRST_REDIRECT
	.rept THUNKS_EACH - 1
	endbr64
	lea pools_records + redirect(%rip), %r11
	jmp *(%r11)
	.balign THUNK_BYTES
	.set redirect, redirect + REDIRECT_BYTES
	.endr
	endbr64
	lea pools_records + library * RECORD_BYTES(%rip), %rcx
	jmp pools_construct
	.balign THUNK_BYTES
	.set library, library + 1
	.endr
end pools_thunks

	.section .note.GNU-stack, "", @progbits
