// SPDX-License-Identifier: MIT
/* The library's interface, for a call that runs in a worker. */
#include "lib/speculate/worker/internal.h"

/* Ends the call just as libc's making it would, since only arch_syscall() passes the filter. */
void worker_system_call(long number)
{
	__asm__ volatile("syscall" : "+a"(number) : : "rcx", "r11", "memory");
	worker_end_call(CORELEND_FAILURE_SYSTEM_CALL);
}

/* The units count when the call commits. */
void worker_count_progress(uint64_t units)
{
	worker->scratch.progress += units;
}

void worker_defer(action_function function, const void *data, size_t size)
{
	struct call_scratch *scratch = &worker->scratch;
	struct action *action = (struct action *)(scratch->actions + scratch->action_bytes);

	/* In a coroutine, the action may belong to a call that is suspended there. */
	if (!stack_holds((uintptr_t)__builtin_frame_address(0)))
		worker_end_call(CORELEND_FAILURE_JUMP);
	if (size > OUTPUT_BYTES || scratch->action_bytes + action_bytes(size) > OUTPUT_BYTES)
		worker_end_call(CORELEND_FAILURE_TOO_LARGE);
	scratch->action_bytes += action_bytes(size);
	action->function = function;
	action->size = size;
	copy_bytes(action + 1, data, size);
}

/* The nested call's actions run here and now. What they defer in turn is the outer call's. */
void worker_call(call_function function, const void *args, uintptr_t stack)
{
	struct call_scratch *scratch = &worker->scratch;
	size_t start = scratch->action_bytes, end;
	uint32_t depth = ++scratch->depth;

	call_below(args, 0, function, stack - NESTED_CALL_DEPTH);
	end = scratch->action_bytes;
	for (size_t offset = start; offset < end && scratch->depth == depth;) {
		struct action *action = (struct action *)(scratch->actions + offset);
		action_function deferred = action->function;

		offset += action_bytes(action->size);
		action->function = NULL;
		if (deferred)
			call_below(action + 1, action->size, deferred, stack - NESTED_CALL_DEPTH);
	}
	if (scratch->depth-- != depth)
		worker_end_call(CORELEND_FAILURE_JUMP);
	if (scratch->action_bytes == end)
		scratch->action_bytes = start;
}
