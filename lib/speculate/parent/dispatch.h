/* SPDX-License-Identifier: MIT */
/* What happens as the program reaches a call: it takes a worker's result, and hands out more. */
#ifndef CORELEND_SPECULATE_PARENT_DISPATCH_H
#define CORELEND_SPECULATE_PARENT_DISPATCH_H

#include <corelend/functions.h>

#include "lib/speculate/api/actions.h"

/**
 * struct call - one that the program makes
 * @function: as given to corelend_call()
 * @args: likewise
 * @size: likewise
 * @caller: its return address
 * @stack: the caller's stack pointer
 * @outermost: it is in no other call, and on the main thread's own stack
 * @committed: set when a worker's result has taken the place of the function
 * @actions: what the function deferred there
 * @site: the function's number in the predictor
 * @started_ns: set when the function is to be timed
 * @signals_blocked: set when dispatch_unblock() must follow, once @actions have an owner
 * @signals: the mask that it restores
 */
struct call {
	call_function function;
	const void *args;
	size_t size;
	uintptr_t caller;
	uintptr_t stack;
	bool outermost;
	bool committed;
	struct action_list *actions;
	uint32_t site;
	uint64_t started_ns;
	bool signals_blocked;
	uint64_t signals;
};

void dispatch_call(struct call *call);
void dispatch_unblock(const struct call *call);

/* For when the function of a call with @started_ns has returned. */
void dispatch_measure(const struct call *call);

/* Whether the runtime has taken memory in this process. */
bool dispatch_has_begun(void);

/* Ends the workers, and waits for them. Later calls may start others. */
void dispatch_end_workers(void);

/* Ends speculation for good, and gives up the workers and the memory that it took. */
void dispatch_retire(enum corelend_obstacle obstacle);

#endif
