/* SPDX-License-Identifier: MIT */
/*
 * The observer tries each call of a recorded program before the program makes it, to learn what it
 * touches. It has no libc, and nothing outside one window of addresses, so that the program's pages
 * can be copied to where the program has them. What a call does here is thrown away.
 */
#ifndef CORELEND_TRACE_OBSERVER_H
#define CORELEND_TRACE_OBSERVER_H

#include <signal.h>
#include <ucontext.h>

#include "lib/base/proc_maps.h"
#include "lib/trace/nolibc.h"
#include "lib/trace/observer_protocol.h"
#include "lib/trace/recording.h"

#pragma GCC visibility push(hidden)

#define GIB (1UL << 30)
#define USER_SPACE_END 0x7ffffffff000UL

/* build.mk links the executable at OBSERVER_BASE. These follow it, with unmapped space between. */
#define RECORDING_BASE (OBSERVER_BASE + 1 * GIB)
#define STACK_BASE (OBSERVER_BASE + 2 * GIB)
#define STACK_BYTES (64 * MIB)
#define HEAP_BASE (OBSERVER_BASE + 3 * GIB)
#define HEAP_BYTES (1 * GIB)
#define HISTORY_BASE (OBSERVER_BASE + 5 * GIB)
#define OBSERVER_END (OBSERVER_BASE + 16 * GIB)

/* Our own copy, which a wild call cannot reach by following the program's pointers. */
extern struct question question;

/* Maps zeroes at a vacant @address. */
bool map_zeroes(uintptr_t address, size_t size, int protection);

/* Unmaps all that is outside our window. */
bool unmap_outside(void);

/* Copies the program's memory. Returns how many bytes it could. */
size_t fetch(void *to, uintptr_t from, size_t size);

/* Ends the present call. */
_Noreturn void abandon(enum trace_obstacle obstacle);

bool is_call_stack(uintptr_t address);

/* Opens what the instruction in @context faulted on, or abandons the call. */
void pages_fault(uintptr_t address, ucontext_t *context);

/* Handles a debug trap. Returns whether it was ours. */
bool pages_end_step(ucontext_t *context);

/* Adds what the call touched to @footprint, and closes it. */
void pages_finish(struct footprint *footprint);

/* Empties the heap for the next call. */
void stubs_reset(void);

/* Makes each replaced function in a fresh copy of the program's code jump to its stub. */
void stubs_install(uintptr_t start, uintptr_t end);

#pragma GCC visibility pop

#endif
