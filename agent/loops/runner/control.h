/* SPDX-License-Identifier: MIT */
/* The runner's side of <corelend/loop_hook.h>. */
#ifndef CORELEND_AGENT_LOOPS_RUNNER_CONTROL_H
#define CORELEND_AGENT_LOOPS_RUNNER_CONTROL_H

#include "agent/loops/runner/runner.h"

/* Readies the control block for parks. */
bool control_prepare(void);

/* Reads the bounds of the main stack, which grows. */
bool control_find_stack(void);

/* Reads all but the machine into @runner.control. False if the program has gone. */
bool control_read(void);

/* A @limit of 0 is never reached. */
void control_set_limit(int slot, uint64_t limit);

enum arrival {
	ARRIVAL_PARKED, /* @runner.control has all of its state */
	ARRIVAL_MISSED, /* it has passed the limit, or will reach it far later than expected */
	ARRIVAL_MOOT, /* it is far from the limit, and has no reason to park there any more */
	ARRIVAL_NEVER, /* it has left the loop, or the loan or the runner is at an end */
};

/*
 * The program may stand still for @grace_ns longer than usual, as when it has been preempted. If it
 * @is_counted, the loop is known to last until @limit, however late that comes.
 */
enum arrival control_await(int slot, uint64_t limit, double iteration_ns, uint64_t grace_ns,
			   bool is_counted, bool (*is_moot)(void));

/* These are for a parked program. They fail if it has stopped waiting. */
bool control_block(void);
void control_resume(void);

/* For one whose signals are blocked too. Returns the call's result, or -ETIME. */
long control_call(enum corelend_loop_verb verb, const long arguments[7]);

/* Has a parked program wait anew, if it has done so for a good part of its patience. */
bool control_keep_parked(void);

enum commit_result {
	COMMIT_DONE,
	COMMIT_MISSED, /* nothing of it has been done, unless the runner is ending */
	COMMIT_STOPPED, /* at a call; the program is parked, and commits it all if it is resumed */
};

/* Copies a checked job to the program, which then applies it and sets that counter. */
enum commit_result control_commit(struct corelend_loop_worker *job, int slot,
				  struct corelend_loop_counter counter);

#endif
