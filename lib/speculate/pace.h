/* SPDX-License-Identifier: MIT */
/* How much to dispatch at once, and how much to leave to the program. Pure. */
#ifndef CORELEND_SPECULATE_PACE_H
#define CORELEND_SPECULATE_PACE_H

#include "lib/speculate/mailbox.h"

/* Calls are added to a job until it lasts this long, which is some thirty times its own cost. */
#define JOB_NS (800 * MICROSECOND)

/**
 * struct pace - see above
 * @successes: how many jobs did not fail
 * @yield: their share of the recent ones
 * @misses: how many in a row committed nothing
 * @longest: the most calls that a job may have
 * @own_share: how many calls the program makes for each that one worker does, in SHARE_ONE parts
 * @owed: such parts that have not yet made a whole call
 */
struct pace {
	uint64_t successes;
	uint32_t yield;
	uint32_t misses;
	uint32_t longest;
	uint32_t own_share;
	uint32_t owed;
};

void pace_start(struct pace *pace);

/* For a job of which @committed calls did, and which @failed or else just had no more results. */
void pace_note_job(struct pace *pace, uint32_t committed, bool failed);

/* For a job of @job_ns that came @late_ns too late, or for which its worker had waited @idle_ns. */
void pace_note_balance(struct pace *pace, uint64_t job_ns, uint64_t late_ns, uint64_t idle_ns);

/* How many jobs a worker should hold. */
size_t pace_lanes(const struct pace *pace);

/* How many calls a job should have, if each takes @call_ns. */
uint32_t pace_job_calls(const struct pace *pace, uint64_t call_ns);

/* How many calls to leave to the program, beside jobs of @calls. */
uint32_t pace_own_calls(struct pace *pace, uint32_t calls);

/* How many calls to let pass before trying again. */
uint32_t pace_rest(const struct pace *pace);

#endif
