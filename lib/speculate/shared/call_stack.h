/* SPDX-License-Identifier: MIT */
/*
 * A function starts a fixed distance below the caller of corelend_call(), in the program and in a
 * worker alike. So code that measures its stack, as a guard against deep recursion does, gets the
 * same answer in both. Assembly includes this too.
 */
#ifndef CORELEND_SPECULATE_SHARED_CALL_STACK_H
#define CORELEND_SPECULATE_SHARED_CALL_STACK_H

/* For a call that could run ahead. Its frames then share no page with its caller's. */
#define OUTERMOST_CALL_DEPTH 4096

/* For any other, and for actions: room for this library's frames. */
#define NESTED_CALL_DEPTH 1024

/* In a worker, the frame pointer that a function finds. Whatever walks the stack past it faults. */
#define UNREADABLE_FRAME 0xffffffffff000000

#ifndef __ASSEMBLER__

#include "lib/base/arch_x86_64.h"

/* Calls @function(@first, @second) on the stack that ends at @top. */
void call_on_stack(const void *first, size_t second, const void *function, uintptr_t top)
	__attribute__((visibility("hidden")));

/* The same on the present stack, whose frames may reach lower in a build without optimisation. */
void call_below(const void *first, size_t second, const void *function, uintptr_t top)
	__attribute__((visibility("hidden")));

#endif

#endif
