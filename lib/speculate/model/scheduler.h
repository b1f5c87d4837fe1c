/* SPDX-License-Identifier: MIT */
/*
 * Decides which predicted calls go to which worker, how long to wait for them, and when to back
 * off. It has no clock and no effects of its own, so the runtime and the simulator both run it.
 *
 * At each call outside a back-off, its user calls scheduler_enter(), scheduler_observe() and
 * scheduler_run(); then scheduler_back_off() if that said so; and scheduler_leave().
 */
#ifndef CORELEND_SPECULATE_MODEL_SCHEDULER_H
#define CORELEND_SPECULATE_MODEL_SCHEDULER_H

#include "lib/speculate/model/backoff.h"
#include "lib/speculate/model/loss_budget.h"
#include "lib/speculate/model/predictor.h"
#include "lib/speculate/model/scheduler_ops.h"

/* How long a sleeping worker may take to start a job, where an idle core is halted. */
#define WAKING_NS (300 * MICROSECOND)

/* The mean time of a site's calls of @function, from the @timed ones that the program ran. */
struct site_timing {
	uintptr_t function;
	uint64_t call_ns;
	uint64_t timed;
};

/**
 * struct present_call - the call that the program has reached
 * @entered_ns: when the scheduler was told of it
 * @program_calls: how many the program has made, observed or not
 * @site: its number in the predictor
 * @involved: a job was completed or submitted at it
 * @committed: a worker's result has taken its place
 */
struct present_call {
	uint64_t entered_ns;
	uint64_t program_calls;
	uint32_t site;
	bool involved;
	bool committed;
};

/**
 * struct scheduler - all zeroes before scheduler_start()
 * @backoff: see backoff.h
 * @ops: see scheduler_ops.h
 * @channel: holds the policy, and takes the log of its options
 * @predictor: see predictor.h
 * @queues: one for each lent core; the user adds and removes them
 * @always: the user sets this to dispatch whatever the policy and the loss budget say
 * @call: see above
 * @sites: by the predictor's numbers
 * @sizing: see job_sizing.h
 * @budget: see loss_budget.h
 * @cursor: the first call that is neither in a job nor left to the program
 * @first_results: the call by which the first jobs after a pause have come up
 * @submit_after_ns: the workers have enough to do until then
 * @start_after_ns: unless 0, no worker is started or used before then, nor without a check
 * @start_failures: how many workers in a row could not be started
 * @forecast: has reached the call that is being added to a job
 */
struct scheduler {
	struct backoff backoff;
	struct scheduler_ops ops;
	struct corelend_channel *channel;
	struct predictor *predictor;
	struct job_queues *queues;
	bool always;
	struct present_call call;
	struct site_timing sites[PREDICTOR_SITES];
	struct job_sizing sizing;
	struct loss_budget budget;
	uint64_t cursor;
	uint64_t first_results;
	uint64_t submit_after_ns;
	uint64_t start_after_ns;
	uint32_t start_failures;
	struct forecast forecast;
};

static inline struct queued_job *scheduler_job(const struct scheduler *scheduler, struct job_id id)
{
	return &scheduler->queues->entries[id.queue].jobs[id.slot];
}

/* Whether the calls of a site are among the latest. */
static inline bool scheduler_site_is_recent(const struct scheduler *scheduler, size_t site)
{
	const struct predictor *predictor = scheduler->predictor;

	return predictor->calls - predictor->sites[site].position < PREDICTOR_SITES;
}

/* @predictor and @queues are all zeroes. */
void scheduler_start(struct scheduler *scheduler, const struct scheduler_ops *ops,
		     struct corelend_channel *channel, struct predictor *predictor,
		     struct job_queues *queues, uint64_t now_ns);

static inline void scheduler_enter(struct scheduler *scheduler, uint64_t now_ns,
				   uint64_t program_calls)
{
	scheduler->call = (struct present_call){ .entered_ns = now_ns,
						 .program_calls = program_calls };
}

/* Teaches the predictor the present call, and returns its site. */
uint32_t scheduler_observe(struct scheduler *scheduler, uintptr_t function, uintptr_t caller,
			   const void *args, size_t size);

/* Commits the call if a worker has run it, or else submits jobs. Returns false to back off. */
bool scheduler_run(struct scheduler *scheduler);

/* Cancels every job and begins a back-off. @now_ns is by the clock that will end it. */
void scheduler_back_off(struct scheduler *scheduler, uint64_t now_ns);

/*
 * Enters an observed call in the loss budget, with a further @untimed_ns that it cost outside
 * scheduler_enter() and @now_ns. Returns the time that it saved, which may be negative.
 */
int64_t scheduler_leave(struct scheduler *scheduler, uint64_t now_ns, uint64_t untimed_ns);

/* For an observed call that the program then ran itself. */
void scheduler_time_call(struct scheduler *scheduler, uint32_t site, uint64_t elapsed_ns);

void scheduler_cancel_all(struct scheduler *scheduler, enum corelend_failure failure);

/* The two halves of scheduler_run(), in complete.c and submit.c. */
void scheduler_complete(struct scheduler *scheduler);
bool scheduler_submit(struct scheduler *scheduler);

#endif
