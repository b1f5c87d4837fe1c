/* SPDX-License-Identifier: MIT */
/* Whether a program that uses corelend_call() has its loops run ahead in place of its calls. */
#ifndef CORELEND_AGENT_CONTROLLERS_LOOPS_CALLS_H
#define CORELEND_AGENT_CONTROLLERS_LOOPS_CALLS_H

#include <corelend/counters.h>
#include <stdbool.h>
#include <stdint.h>

/**
 * struct call_trial - zeroed to start
 * @uses_loops: its calls are not dispatched at present
 * @returns: how often they have been taken up again
 * @calls: how many it had made at the last step
 * @called_ns: when that last grew
 * @since_ns: when that last changed, or the loops last saved time
 * @since_calls: the calls by then
 * @saved_ns: and what the loops had saved
 */
struct call_trial {
	bool uses_loops;
	unsigned int returns;
	uint64_t calls, called_ns, since_ns, since_calls;
	int64_t saved_ns;
};

/* @saved_ns is the present runner's, or 0. */
void call_trial_step(struct call_trial *trial, const struct corelend_counts *totals,
		     int64_t saved_ns, uint64_t now_ns);

/* In place of a step, while its loops could not run ahead. Its calls are dispatched again. */
void call_trial_pause(struct call_trial *trial, const struct corelend_counts *totals);

#endif
