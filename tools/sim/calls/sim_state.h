/* SPDX-License-Identifier: MIT */
/* The state of a simulated run: the live scheduler, and models of the workers and the agent. */
#ifndef CORELEND_S_SIM_CALLS_SIM_STATE_H
#define CORELEND_S_SIM_CALLS_SIM_STATE_H

#include "common/learn/dispatch/learner.h"
#include "lib/speculate/model/scheduler.h"
#include "tools/sim/background.h"
#include "tools/sim/calls/call_sim.h"

/**
 * struct sim_job - what a worker makes of a job. Calls are numbered as in the script.
 * @first: its first call
 * @count: how many the worker runs, which is fewer than it was given if the program had to wait
 * @right: how many of its calls, from the first, were predicted rightly
 * @cold: it is its worker's first
 * @percentage: how long its calls take the worker, beside what they take the program
 * @submitted_ns: when the worker was given it
 * @began_ns: when the worker begins it
 * @ended_ns: and ends it
 * @copied_at: from its first commit on, the first call that had not returned at @began_ns
 */
struct sim_job {
	uint32_t first, count, right;
	bool cold;
	uint32_t percentage;
	uint64_t submitted_ns, began_ns, ended_ns;
	uint32_t copied_at;
};

/**
 * struct sim_worker - a core that may be lent, and its worker
 * @jobs: by slot
 * @order: the slots of the jobs that the scheduler has not ended, oldest first
 * @load: their number
 * @cold: it has had no job yet
 * @done_ns: when it was done with the other jobs
 * @lent: the scheduler has the core
 * @lend_ns: the agent lends it from then on
 * @background: the other work on it
 */
struct sim_worker {
	struct sim_job jobs[MOST_QUEUED_JOBS];
	uint8_t order[MOST_QUEUED_JOBS];
	uint32_t load;
	bool cold;
	uint64_t done_ns;
	bool lent;
	uint64_t lend_ns;
	struct background background;
};

/**
 * struct sim_state - see above
 * @channel: between @scheduler and @learner
 * @learner: the agent's
 * @request: what is being simulated
 * @result: so far
 * @now_ns: the program's clock
 * @call: the number of the call that it has reached
 * @arguments: stands for each call's argument, as the running sum of the symbols
 * @returned_ns: when each call so far did
 * @drained_ns: when the agent last read the log
 * @workers: one for each other core
 * @lent: those that the scheduler has, by the index of their queue
 * @learning_failures: how many jobs have failed while the runtime learnt which pages change
 * @conflicts: how many others have failed by a conflict
 * @random: for POLICY_RANDOM and for jitter
 * @submit_ops: sim_submit_ops, with the choice of a policy that does not learn
 * @scheduler: the runtime's own
 */
struct sim_state {
	struct corelend_channel channel;
	struct learner learner;
	const struct call_sim_request *request;
	struct call_sim_result result;
	uint64_t now_ns;
	uint32_t call;
	uint64_t *arguments;
	uint64_t *returned_ns;
	uint64_t drained_ns;
	struct sim_worker *workers;
	struct sim_worker *lent[CORELEND_MAX_CPUS];
	uint64_t learning_failures, conflicts;
	struct random random;
	struct submit_ops submit_ops;
	struct scheduler scheduler;
};

static inline struct sim_state *sim_of(struct scheduler *scheduler)
{
	return (struct sim_state *)((char *)scheduler - offsetof(struct sim_state, scheduler));
}

/* In sim_worker.c: what the scheduler's requests cost, and what comes of them. */
extern const struct submit_ops sim_submit_ops;
extern const struct complete_ops sim_complete_ops;

#endif
