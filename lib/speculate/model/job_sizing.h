/* SPDX-License-Identifier: MIT */
/* How long jobs are, and how far ahead of the program they are placed. Pure. */
#ifndef CORELEND_SPECULATE_MODEL_JOB_SIZING_H
#define CORELEND_SPECULATE_MODEL_JOB_SIZING_H

#include <corelend/functions.h>

#include "lib/base/arch_x86_64.h"

/* What a worker's mailbox has room for: jobs, and calls in each. */
#define MOST_QUEUED_JOBS 16
#define MOST_JOB_CALLS 128

/* A job of this length has an overhead of about 1%, unless it has a warm-up. */
#define JOB_NS (2 * MILLISECOND)

/* Calls can be very uneven, so their mean is taken over up to this many. */
#define MOST_MEAN_CALLS 128

/**
 * struct job_sizing - see above
 * @successes: how many jobs did not fail
 * @committed_ns: the serial time of the calls that committed
 * @yield: their share of the recent ones
 * @misses: how many in a row committed nothing
 * @undisturbed: how many calls have committed since a failure last cancelled every job
 * @safe_calls: the mean of that at recent such failures
 * @worker_ns: the time that workers have lately taken
 * @serial_ns: for calls that would have taken the program this long
 * @slack_ns: how uneven the calls, or the cores, have lately been
 * @lead_ns: the head start that an idle worker is given
 * @warmup_calls: how many calls a worker runs before each job, for the pages that they leave
 * @overlaps: a score that rises while jobs fail for want of more
 * @needless: how many jobs in a row gained nothing by their warm-up
 * @failed_warmups: how often even the longest warm-up did not help
 * @round: how many jobs were placed since calls were last left to the program
 * @adaptations: how many failures were put down to learning how the program uses memory
 * @guessing: the last failure was a prediction in which there was little confidence
 */
struct job_sizing {
	uint64_t successes;
	uint64_t committed_ns;
	uint32_t yield;
	uint32_t misses;
	uint32_t undisturbed;
	uint32_t safe_calls;
	uint64_t worker_ns;
	uint64_t serial_ns;
	uint64_t slack_ns;
	uint64_t lead_ns;
	uint32_t warmup_calls;
	uint32_t overlaps;
	uint32_t needless;
	uint32_t failed_warmups;
	size_t round;
	uint32_t adaptations;
	bool guessing;
};

/**
 * struct job_size - what that comes to for calls of one length
 * @calls: in a job
 * @warmup_calls: and before it
 * @serial_ns: what each takes the program
 * @call_ns: and a worker
 * @job_ns: what they all take a worker
 * @margin_ns: how much sooner than needed a job should be done
 * @queue_ns: how much work a worker should hold
 * @most_jobs: how many jobs a worker may hold
 */
struct job_size {
	uint32_t calls;
	uint32_t warmup_calls;
	uint64_t serial_ns;
	uint64_t call_ns;
	uint64_t job_ns;
	uint64_t margin_ns;
	uint64_t queue_ns;
	size_t most_jobs;
};

/**
 * struct job_failure - a job that failed
 * @failure: how
 * @committed: how many of its calls had committed
 * @call_ns: what each takes the program
 * @confidence: the predictor's
 * @adapted: later jobs will be set up differently for it
 */
struct job_failure {
	enum corelend_failure failure;
	uint32_t committed;
	uint64_t call_ns;
	uint32_t confidence;
	bool adapted;
};

/* Whether the jobs behind it share its guesses, its stale memory or its delay. */
static inline bool job_failure_spoils_others(const struct job_failure *failed)
{
	return failed->adapted || failed->failure == CORELEND_FAILURE_MISPREDICTED ||
	       failed->failure == CORELEND_FAILURE_CONFLICT ||
	       failed->failure == CORELEND_FAILURE_LATE;
}

/* Returns the mean time of a call, from that before the @timed'th one and its @elapsed_ns. */
uint64_t job_sizing_mean_call(uint64_t mean_ns, uint64_t timed, uint64_t elapsed_ns);

void job_sizing_start(struct job_sizing *sizing);

/* For a job of which @committed calls of @call_ns did, and which @failed or had no more results. */
void job_sizing_note_job(struct job_sizing *sizing, uint32_t committed, uint64_t call_ns,
			 bool failed);

/* Returns false if it is put down to learning, and not counted. */
bool job_sizing_note_failure(struct job_sizing *sizing, const struct job_failure *failed);

/* For a whole job, which took its worker @worker_ns. */
void job_sizing_note_speed(struct job_sizing *sizing, uint64_t worker_ns, uint64_t serial_ns);

/* For time in which the program waited for a worker, or a worker for the program. */
void job_sizing_note_wait(struct job_sizing *sizing, uint64_t waited_ns);

/* For a worker that is new, and for one that could not finish a job in time. */
void job_sizing_note_cold(struct job_sizing *sizing);
void job_sizing_note_late(struct job_sizing *sizing);

/* For a conflict or a wrong guess, which wastes all that the workers have run ahead. */
void job_sizing_note_disturbance(struct job_sizing *sizing);

/* For a job whose first call wrote to every changed page. True if @warmup_calls has changed. */
bool job_sizing_note_overlap(struct job_sizing *sizing);

/* For a job that committed, and @used what its warm-up had left, or not. */
void job_sizing_note_warmup(struct job_sizing *sizing, bool used);

/* Forgets the failures of @guessing. */
void job_sizing_note_understood(struct job_sizing *sizing);

/* Whether a further worker is worth starting, beside the @started ones. */
bool job_sizing_may_grow(const struct job_sizing *sizing, size_t started);

struct job_size job_sizing_size(const struct job_sizing *sizing, uint64_t call_ns);

/*
 * How many calls to leave to the program before a job, which one of @workers can start in
 * @start_ns. The program has @own_calls to make already. The last of the gap are the job's warm-up.
 */
uint64_t job_sizing_gap(struct job_sizing *sizing, const struct job_size *size, uint64_t start_ns,
			uint64_t own_calls, size_t workers);

/*
 * How long to wait for a running worker's calls of @call_ns, with @credit_ns in the budget. Its
 * arguments are @exact unless they differ from the program's, which only padding can excuse.
 */
uint64_t job_sizing_patience(const struct job_sizing *sizing, uint64_t call_ns, int64_t credit_ns,
			     bool exact);

/* How many calls to let pass before trying again. */
uint32_t job_sizing_pause(const struct job_sizing *sizing);

#endif
