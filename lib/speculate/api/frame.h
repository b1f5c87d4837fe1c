/* SPDX-License-Identifier: MIT */
/* The record of a call in progress, which lies in corelend_call()'s own stack frame. */
#ifndef CORELEND_SPECULATE_API_FRAME_H
#define CORELEND_SPECULATE_API_FRAME_H

#include <pthread.h>

#include "lib/speculate/parent/dispatch.h"

/**
 * struct frame - see above
 * @cleanup: on a thread's own stack, has glibc tell us of a longjmp() past the call
 * @outer: the one that the thread began there before it
 * @listing: on any other stack, its entry in the table of coroutines.c; or else NULL
 * @actions: what it has deferred
 * @started: the offset in that list of the first action that has not started
 * @tracked: the entry of that list in the table of abandoned.c, or NULL
 * @ticket: shows that the entry is this call's
 * @returned: its function has returned, and @actions are running
 * @seal: frame_seal(), until the call ends or other frames overwrite this one
 * @small: where @actions start
 */
struct frame {
	struct _pthread_cleanup_buffer cleanup;
	struct frame *outer;
	struct listing *listing;
	struct action_list *actions;
	size_t started;
	struct tracked_list *tracked;
	uint32_t ticket;
	bool returned;
	uintptr_t seal;
	struct small_action_list small;
};

static inline uintptr_t frame_seal(const struct frame *frame)
{
	return (uintptr_t)frame * 0x9e3779b97f4a7c15ULL;
}

/*
 * Calls @body(@call, @frame) with @frame on top of the stack, and goes on at call_guarded_return.
 * An unwinder that passes consults call_personality().
 */
void call_guarded(const struct call *call, struct frame *frame,
		  void (*body)(const struct call *call, struct frame *frame));
extern const char call_guarded_return[] __attribute__((visibility("hidden")));

#endif
