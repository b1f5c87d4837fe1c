// SPDX-License-Identifier: MIT
/*
 * A call's stack lies where the program would have had it: see call_stack.h. It is the worker's own
 * memory, and grows on demand.
 */
#include <sys/mman.h>

#include "lib/speculate/worker/internal.h"

/* A function may use this much below its stack pointer, and a push one word more. */
#define RED_ZONE_BYTES 136

static bool grow(uintptr_t start)
{
	struct worker_state *state = &worker->state;

	if (SYSCALL(mmap, start, state->stack_start - start, PROT_READ | PROT_WRITE,
		    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1) < 0)
		return false;
	state->stack_start = start;
	return true;
}

/* Unmaps the stack if it is misplaced, or a failed or refused call may have overgrown it. */
void stack_leave(void)
{
	struct worker_state *state = &worker->state;

	if (!state->stack_end || (state->stack_end == state->job->stack && !worker_may_be_stale() &&
				  state->pages.flush_epoch == state->job->flush_epoch))
		return;
	if (SYSCALL(munmap, state->stack_start, state->stack_end - state->stack_start))
		worker_end();
	state->stack_start = 0;
	state->stack_end = 0;
}

bool stack_prepare(void)
{
	struct worker_state *state = &worker->state;

	if (state->stack_end)
		return true;
	state->stack_start = state->job->stack;
	state->stack_end = state->job->stack;
	pages_close_range(process_info.stack_start, state->stack_end - process_info.stack_start);
	return grow(state->stack_end - PAGE_BYTES);
}

bool stack_holds(uintptr_t address)
{
	return address >= process_info.stack_start && address < worker->state.stack_end;
}

enum corelend_failure stack_fault(uintptr_t address, uintptr_t pointer)
{
	return address + RED_ZONE_BYTES >= pointer && address < worker->state.stack_start &&
			       grow(page_of(address)) ?
		       CORELEND_FAILURE_NONE :
		       CORELEND_FAILURE_FAULT;
}
