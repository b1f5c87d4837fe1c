/* SPDX-License-Identifier: MIT */
/* How much to dispatch at once, and how much to leave to the program. Pure. */
#ifndef CORELEND_SPECULATE_PACE_H
#define CORELEND_SPECULATE_PACE_H

#include "lib/speculate/mailbox.h"

/* Calls are added to a job until it lasts this long, which is some thirty times its own cost. */
#define JOB_NS (2 * MILLISECOND)

/**
 * struct pace - see above
 * @successes: how many jobs did not fail
 * @yield: their share of the recent ones
 * @misses: how many in a row committed nothing
 * @longest: the most calls that a job may have
 * @undisturbed: how many calls have committed since the last conflict
 * @safe_calls: the mean of that at recent conflicts
 * @own_share: how many calls the program makes for each that one worker does, in SHARE_ONE parts
 * @owed: such parts that have not yet made a whole call
 * @lead_ns: the head start that an idle worker is given
 * @guessing: the last failure was a prediction in which there was little confidence
 */
struct pace {
	uint64_t successes;
	uint32_t yield;
	uint32_t misses;
	uint32_t longest;
	uint32_t undisturbed;
	uint32_t safe_calls;
	uint32_t own_share;
	uint32_t owed;
	uint64_t lead_ns;
	bool guessing;
};

void pace_start(struct pace *pace);

/* For a job of which @committed calls did, and which @failed or else just had no more results. */
void pace_note_job(struct pace *pace, uint32_t committed, bool failed);

/* For a job that the program had to wait for, and one of @job_ns that its worker waited for. */
void pace_note_wait(struct pace *pace);
void pace_note_idleness(struct pace *pace, uint64_t job_ns, uint64_t idle_ns);

/* For a worker that is new, and for one that could not finish a job in time. */
void pace_note_cold(struct pace *pace);
void pace_note_late(struct pace *pace);

/* For a job that memory had changed under. */
void pace_note_conflict(struct pace *pace);

/* Forgets the failures of @guessing. */
void pace_note_understood(struct pace *pace);

/* How many calls of @call_ns the program makes before it needs an idle worker's first result. */
uint32_t pace_lead_calls(const struct pace *pace, uint64_t call_ns);

/* How many jobs a worker should hold. */
size_t pace_lanes(const struct pace *pace);

/* How many calls to leave to the program, beside jobs of @calls. */
uint32_t pace_own_calls(struct pace *pace, uint32_t calls);

/* How many calls to let pass before trying again. */
uint32_t pace_rest(const struct pace *pace);

#endif
