/* SPDX-License-Identifier: MIT */
#include "lib/base/assembly.inc"

	.text
function _start
	.cfi_undefined %rip
	call worker_main
end _start

/* The worker's on_limit, and how it first enters its signal handler. */
function worker_trap
	ud2
end worker_trap

	.section .note.GNU-stack, "", @progbits
