/* SPDX-License-Identifier: MIT */
/* A call of a redirected function. None of them has a floating-point argument or result. */
#ifndef CORELEND_POOLS_CALL_H
#define CORELEND_POOLS_CALL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/hook/library.h"

#define REGISTER_ARGUMENTS 6

/**
 * struct call - as call.S lays it out on the stack; a handler may change the first two members
 * @arguments: those that came in registers
 * @result: rax
 * @redirect: of the function
 * @padding: aligns the stack
 * @caller: the return address
 * @stack: further arguments
 */
struct call {
	uintptr_t arguments[REGISTER_ARGUMENTS];
	uintptr_t result;
	const struct hook_redirect *redirect;
	uintptr_t padding;
	void *caller;
	uintptr_t stack[];
};

#pragma GCC visibility push(hidden)

/* The target of every redirect that has a handler. */
void call_entry(void);

/* Returns true if the call is over, and false to have the original function take its place. */
bool call_dispatch(struct call *call);

/* Calls the original function with that many arguments from the stack, and sets the result. */
void call_original(struct call *call, size_t stack_arguments);

#pragma GCC visibility pop

#endif
