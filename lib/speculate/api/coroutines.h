/* SPDX-License-Identifier: MIT */
/* Calls in progress on stacks that the program made, and may take away while they are suspended. */
#ifndef CORELEND_SPECULATE_API_COROUTINES_H
#define CORELEND_SPECULATE_API_COROUTINES_H

#include "lib/speculate/api/frame.h"
#include "lib/speculate/parent/process_info.h"

#pragma GCC visibility push(hidden)

bool is_in_thread_stack(uintptr_t address);

/* Whether @address lies outside the stack that the calling thread was born with. */
static inline bool is_coroutine_stack(uintptr_t address)
{
	return !process_stack_holds(address) && !is_in_thread_stack(address);
}

/* Sets the frame's listing. Returns false if there is no memory for it. */
bool coroutines_add(struct frame *frame);
void coroutines_remove(struct frame *frame);

/* Returns the innermost call on the stack that @here lies in, or NULL. */
struct frame *coroutines_enclosing(uintptr_t here, bool even_if_returned);

#pragma GCC visibility pop

#endif
