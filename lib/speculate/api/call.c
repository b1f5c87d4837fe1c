// SPDX-License-Identifier: MIT
/* corelend_call() and corelend_defer(), and their plain serial meaning. */
#include <corelend/corelend.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unwind.h>

#include "lib/client/client.h"
#include "lib/speculate/api/abandoned.h"
#include "lib/speculate/api/coroutines.h"
#include "lib/speculate/parent/dispatch.h"
#include "lib/speculate/shared/call_stack.h"
#include "lib/speculate/worker/worker.h"

/* The latest of the frames on this thread's own stack. */
static __thread struct frame *innermost;

/* See CORELEND_LOOP_MARKER in <corelend/loop_worker.h>. */
__attribute__((visibility("protected"),
	       aligned(PAGE_BYTES))) volatile bool corelend_client_marker[PAGE_BYTES];

/* In glibc's ABI, though no longer in its headers. */
void _pthread_cleanup_push(struct _pthread_cleanup_buffer *buffer, void (*routine)(void *),
			   void *argument);
void _pthread_cleanup_pop(struct _pthread_cleanup_buffer *buffer, int execute);

/* For <corelend/corelend.hpp>, which describes it. */
__attribute__((visibility("default"))) void corelend_on_unwind(void (*cleanup)(void *object),
							       void *object);

_Unwind_Reason_Code call_personality(int version, _Unwind_Action phase,
				     _Unwind_Exception_Class class,
				     struct _Unwind_Exception *exception,
				     struct _Unwind_Context *context);

/* Calls can end in any order, where a coroutine's stack is an array in the thread's own. */
static void end_frame(void *argument)
{
	struct frame *frame = argument;

	if (innermost == frame) {
		innermost = frame->outer;
		_pthread_cleanup_pop(&frame->cleanup, 0);
	} else if (frame->listing) {
		coroutines_remove(frame);
	} else {
		for (struct frame *inner = innermost; inner; inner = inner->outer) {
			if (inner->outer == frame) {
				inner->outer = frame->outer;
				inner->cleanup.__prev = frame->cleanup.__prev;
			}
		}
	}
	if (frame->actions && abandoned_untrack(frame))
		actions_release(&frame->actions);
}

static void do_nothing(void *argument)
{
}

static bool is_intact(const struct frame *frame)
{
	return frame->seal == frame_seal(frame) && frame->cleanup.__arg == frame;
}

/*
 * A call can be left with no word from glibc: by setcontext(), __builtin_longjmp(), or a jump from
 * a signal stack, at which glibc drops its whole list. Such a frame is forgotten once it has been
 * dropped or overwritten, or is about to be by @newest.
 */
static void forget_abandoned(const struct frame *newest)
{
	struct _pthread_cleanup_buffer probe, **cleanup = &probe.__prev;

	_pthread_cleanup_push(&probe, do_nothing, NULL);
	for (struct frame **link = &innermost; *link; link = &(*link)->outer) {
		if (!probe.__prev || *link == newest || !is_intact(*link)) {
			if (*cleanup == &(*link)->cleanup)
				*cleanup = NULL;
			*link = NULL;
			break;
		}
		cleanup = &(*link)->cleanup.__prev;
	}
	_pthread_cleanup_pop(&probe, 0);
}

/*
 * Returns the nearest frame up the present stack. A coroutine that is in no call of its own may
 * have been resumed by one, so failing that it takes the latest on the thread's own stack.
 */
static struct frame *enclosing_frame(bool even_if_returned)
{
	uintptr_t here = (uintptr_t)__builtin_frame_address(0);
	struct frame *nearest = is_coroutine_stack(here) ?
					coroutines_enclosing(here, even_if_returned) :
					NULL;

	if (nearest || !innermost)
		return nearest;
	forget_abandoned(NULL);
	for (struct frame *frame = innermost; frame; frame = frame->outer)
		if ((even_if_returned || !frame->returned) &&
		    (!nearest || (uintptr_t)frame - here < (uintptr_t)nearest - here))
			nearest = frame;
	return nearest;
}

static void begin_frame(struct frame *frame, struct action_list *actions)
{
	frame->actions = actions;
	frame->started = 0;
	frame->tracked = NULL;
	if (actions)
		abandoned_track(frame);
	frame->returned = false;
	frame->seal = frame_seal(frame);
	if (is_coroutine_stack((uintptr_t)frame)) {
		if (coroutines_add(frame))
			return;
		fprintf(stderr, "corelend_call: no memory for a call in a coroutine\n");
		abort();
	}
	frame->listing = NULL;
	frame->outer = innermost;
	_pthread_cleanup_push(&frame->cleanup, end_frame, frame);
	/* The frame before its address, for a signal handler that reads both in this thread. */
	__atomic_signal_fence(__ATOMIC_RELEASE);
	innermost = frame;
}

struct unwind_cleanup {
	void (*function)(void *object);
	void *object;
};

/* The action whose data is a struct unwind_cleanup. Once it has run, that is no longer needed. */
static void cancel_cleanup(const void *data, size_t size)
{
}

void corelend_on_unwind(void (*cleanup)(void *object), void *object)
{
	const struct unwind_cleanup record = { cleanup, object };

	corelend_defer(cancel_cleanup, &record, sizeof(record));
}

static void run_cleanups(struct frame *frame)
{
	/* What a cleanup defers belongs to the outer call. */
	frame->returned = true;
	while (frame->actions && !abandoned_was_taken(frame) &&
	       frame->started < frame->actions->used) {
		const struct action *action = actions_next(frame->actions, &frame->started);
		const struct unwind_cleanup *cleanup = (const void *)(action + 1);

		if (action->function == cancel_cleanup)
			cleanup->function(cleanup->object);
	}
}

/* A cleanup attribute would do the same for an exception, but would need libgcc_s. */
_Unwind_Reason_Code call_personality(int version, _Unwind_Action phase,
				     _Unwind_Exception_Class class,
				     struct _Unwind_Exception *exception,
				     struct _Unwind_Context *context)
{
	struct frame *frame = enclosing_frame(true);

	if (frame && (phase & _UA_CLEANUP_PHASE)) {
		run_cleanups(frame);
		end_frame(frame);
	}
	return _URC_CONTINUE_UNWIND;
}

static void require_actions(const struct frame *frame)
{
	if (!abandoned_was_taken(frame))
		return;
	fprintf(stderr,
		"corelend_call: over %d calls with deferred data were suspended on overwritten stacks\n",
		MOST_ABANDONED);
	abort();
}

static void finish_call(const struct call *call, struct frame *frame)
{
	if (call->signals_blocked)
		dispatch_unblock(call);
	if (!call->committed) {
		call_below(call->args, 0, call->function,
			   call->stack -
				   (call->outermost ? OUTERMOST_CALL_DEPTH : NESTED_CALL_DEPTH));
		if (call->started_ns)
			dispatch_measure(call);
	}
	frame->returned = true;
	/* An action may be suspended too. */
	while (frame->actions) {
		require_actions(frame);
		if (frame->started == frame->actions->used)
			break;
		actions_run(actions_next(frame->actions, &frame->started),
			    call->stack - NESTED_CALL_DEPTH);
	}
}

void corelend_call(void (*fn)(const void *args), const void *args, size_t size)
{
	struct call call = { .function = fn, .args = args, .size = size };
	bool is_plain = client_sandboxed || *corelend_client_marker;
	struct frame frame;

	call.stack = (uintptr_t)__builtin_dwarf_cfa();
	if (worker) {
		worker_call(fn, args, call.stack);
		return;
	}
	if (!is_plain)
		corelend_count(&corelend_client_counts()->calls, 1);
	call.caller = (uintptr_t)__builtin_return_address(0);
	if (innermost)
		forget_abandoned(&frame);
	call.outermost = !innermost && process_stack_holds(call.stack);
	if (!innermost && !is_plain)
		dispatch_call(&call);
	begin_frame(&frame, call.actions);
	call_guarded(&call, &frame, finish_call);
	end_frame(&frame);
} /* NOLINT(clang-analyzer-core.StackAddressEscape): end_frame() unlinks it */

void corelend_defer(void (*action)(const void *data, size_t size), const void *data, size_t size)
{
	struct action *record;
	struct frame *frame;

	if (worker) {
		worker_defer(action, data, size);
		return;
	}
	frame = enclosing_frame(false);
	if (!frame) {
		action(data, size);
		return;
	}
	if (!frame->actions) {
		frame->small.list.capacity = sizeof(frame->small);
		frame->small.list.used = 0;
		frame->actions = &frame->small.list;
	}
	require_actions(frame);
	record = size < PTRDIFF_MAX ? actions_extend(&frame->actions, action_bytes(size)) : NULL;
	if (!record) {
		fprintf(stderr, "corelend_defer: no memory for a copy of %zu bytes\n", size);
		abort();
	}
	if (actions_are_mapped(frame->actions))
		abandoned_track(frame);
	record->function = action;
	record->size = size;
	if (size)
		memcpy(record + 1, data, size);
}
