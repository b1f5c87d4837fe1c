/* SPDX-License-Identifier: MIT */
/*
 * Everything with an effect that the scheduler needs done. The runtime does it to processes and
 * memory, in parent/submit.c and parent/complete.c. The simulator charges what it would cost.
 */
#ifndef CORELEND_SPECULATE_MODEL_SCHEDULER_OPS_H
#define CORELEND_SPECULATE_MODEL_SCHEDULER_OPS_H

#include <corelend/dispatch.h>

#include "lib/speculate/model/job_queue.h"

struct scheduler;

/**
 * struct submit_ops - for handing out jobs
 * @start_worker: checks that the program may have workers, and starts one if the queue has none
 * @worker_sleeps: whether the queue's worker would have to be woken
 * @begin_jobs: if not NULL, comes before the jobs of one call; @overlapped is as in them
 * @add_call: adds the call that the forecast has reached to a job. Returns false if it does not
 *            fit there; a job's first call always does
 * @submit_job: gives the worker a job whose calls take the program @serial_ns. So many jobs just
 *              before it are @in_use
 * @choose_option: if not NULL, overrules the policy at the start of each option
 */
struct submit_ops {
	enum corelend_failure (*start_worker)(struct scheduler *scheduler, size_t queue);
	bool (*worker_sleeps)(struct scheduler *scheduler, size_t queue);
	void (*begin_jobs)(struct scheduler *scheduler, bool overlapped);
	bool (*add_call)(struct scheduler *scheduler, struct job_id id);
	void (*submit_job)(struct scheduler *scheduler, struct job_id id, uint64_t serial_ns,
			   size_t in_use);
	enum corelend_option (*choose_option)(struct scheduler *scheduler);
};

enum job_state {
	JOB_WAITING,
	JOB_RUNNING,
	JOB_FINISHED
};

/**
 * struct patience - how long the program waits for a job, from when it reached the call
 * @waiting_ns: while the job has not started
 * @running_ns: and once it has
 * @hurry_ns: from then on, the worker is to begin no further call of the job
 * @drop_ns: and from then on, to give up the one in progress unless that is the first
 */
struct patience {
	uint64_t waiting_ns;
	uint64_t running_ns;
	uint64_t hurry_ns;
	uint64_t drop_ns;
};

/**
 * struct job_report - of a finished job
 * @idle_ns: how long the worker had waited for it
 * @busy_ns: and how long it then took
 * @used_warmup: it used a page that its warm-up had left
 */
struct job_report {
	uint64_t idle_ns;
	uint64_t busy_ns;
	bool used_warmup;
};

/**
 * struct complete_ops - for following jobs, and taking their results
 * @job_state: how far the worker is; for JOB_RUNNING it sets *@started_ns too
 * @predicts_call: whether the job's next call has the present one's function, argument and stack
 * @arguments_match: whether that argument also has the predicted contents
 * @await_job: waits until the job has finished, or returns why it did not
 * @read_report: see above
 * @commit_call: commits the job's next call, or returns why not. CORELEND_FAILURE_CANCELLED means
 *               that the worker stopped before that call, and is no fault of the job's
 * @learn: learns about the program's memory from a job that had @failure, which may be none, with
 *         arguments that were @exact. Returns whether later jobs will be set up differently
 * @end_job: stops the job if it is unfinished. Its remaining calls had @failure
 */
struct complete_ops {
	enum job_state (*job_state)(struct scheduler *scheduler, struct job_id id,
				    uint64_t *started_ns);
	bool (*predicts_call)(struct scheduler *scheduler, struct job_id id);
	bool (*arguments_match)(struct scheduler *scheduler, struct job_id id);
	enum corelend_failure (*await_job)(struct scheduler *scheduler, struct job_id id,
					   const struct patience *patience);
	struct job_report (*read_report)(struct scheduler *scheduler, struct job_id id);
	enum corelend_failure (*commit_call)(struct scheduler *scheduler, struct job_id id);
	bool (*learn)(struct scheduler *scheduler, struct job_id id, enum corelend_failure failure,
		      bool exact);
	void (*end_job)(struct scheduler *scheduler, struct job_id id,
			enum corelend_failure failure);
};

/* @now_ns is the clock. */
struct scheduler_ops {
	uint64_t (*now_ns)(struct scheduler *scheduler);
	const struct submit_ops *submit;
	const struct complete_ops *complete;
};

#endif
