// SPDX-License-Identifier: MIT
/*
 * Generated code leads here from the entry of some library functions. A call is declined and runs
 * as it is, or is done by the worker, or is refused, so that the job ends before it.
 */
#include "lib/loops/worker.h"

/* For function_entry.S. */
extern const size_t function_depth_offset, function_stack_offset;
const size_t function_depth_offset = offsetof(struct worker, function_depth);
const size_t function_stack_offset = offsetof(struct worker, function_stack[MIB]);

enum verdict function_refuse(enum corelend_loop_ending ending)
{
	worker->function_ending = ending;
	return VERDICT_REFUSED;
}

static enum verdict decide(enum corelend_loop_function function, struct function_call *call)
{
	if (function < CORELEND_FUNCTION_CONTEXT)
		return heap_serve(function, call);
	/* A placeholder would be kept where it cannot be found, or be lost. */
	if (function == CORELEND_FUNCTION_CONTEXT)
		return worker->shared.job.placeholder ? function_refuse(CORELEND_ENDING_UNTRACKED) :
							VERDICT_DECLINED;
	if (worker->function_depth > 1)
		return function_refuse(CORELEND_ENDING_UNUSABLE);
	if (!worker->shared.job.writes)
		return VERDICT_DECLINED;
	return function < CORELEND_FUNCTION_FILEBUF_WRITE ? stdio_call(function, call) :
							    filebuf_call(function, call);
}

/* The program may have room where the job saw none, and must then not write the buffer out. */
static bool stands_for_put(enum corelend_loop_function function, const struct function_call *call)
{
	return function == CORELEND_FUNCTION_FILEBUF_OVERFLOW && (int)call->words[1] >= 0 &&
	       streams_has(call->words[0]);
}

void (*function_call(struct function_call *call))(void)
{
	enum corelend_loop_function function = *(uint8_t *)(call->resume - 1);
	/* Beforehand, since formatting may have the overlay rebuilt. */
	uintptr_t entry = overlay_point(call->resume)->original;
	enum verdict verdict = decide(function, call);

	/* A request that comes after this finds the job in the worker's code, and steps it out. */
	__atomic_store_n(&worker->function_depth, worker->function_depth - 1, __ATOMIC_RELAXED);
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	if (!worker->function_depth && is_requested() && verdict != VERDICT_REFUSED)
		verdict = verdict ? VERDICT_DONE_LAST : function_refuse(CORELEND_ENDING_ASKED);
	switch (verdict) {
	case VERDICT_DECLINED:
		return function_resume;
	case VERDICT_DONE:
		return function_return;
	case VERDICT_DONE_LAST:
		worker->function_ending = CORELEND_ENDING_ASKED;
		return function_return_and_stop;
	default:
		call->resume = stands_for_put(function, call) ?
				       worker->shared.job.libc.filebuf.put :
				       entry;
		return function_stop;
	}
}
