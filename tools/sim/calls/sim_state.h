/* SPDX-License-Identifier: MIT */
/* The state of a rerun: stand-ins for the runtime, its workers and the agent. */
#ifndef CORELEND_SIM_CALLS_SIM_STATE_H
#define CORELEND_SIM_CALLS_SIM_STATE_H

#include "common/learn/dispatch/learner.h"
#include "lib/speculate/model/dispatch_decision.h"
#include "lib/speculate/model/predictor.h"
#include "tools/sim/background.h"
#include "tools/sim/calls/call_sim.h"

/**
 * struct batch - a job
 * @first: its first call
 * @count: how many it has, or once it is collected, how many were run
 * @foreseen: how many of those, from the first, were predicted rightly
 * @queued: other jobs were under way when it was dispatched
 * @cold: it is its worker's first
 * @percentage: how long its calls take the worker, beside what they take the program
 * @submitted_ns: when it was dispatched
 * @began_ns: when its worker begins it
 * @ended_ns: and ends it
 * @copied_at: once it is collected, the first call that had not returned at @began_ns
 */
struct batch {
	uint32_t first, count, foreseen;
	bool queued, cold;
	uint32_t percentage;
	uint64_t submitted_ns, began_ns, ended_ns;
	uint32_t copied_at;
};

/**
 * struct helper - a core that may be lent, and its worker
 * @batches: its jobs, oldest first
 * @load: their number
 * @jobs: how many the worker has been given; 0 if there is none
 * @done_ns: when it ended the last that was settled
 * @busy_ns: the work that it has left, as the runtime last reckoned it
 * @lent_ns: the core is lent from then on
 * @background: the other work on it
 */
struct helper {
	struct batch batches[JOB_SLOTS];
	uint32_t load;
	uint32_t jobs;
	uint64_t done_ns, busy_ns;
	uint64_t lent_ns;
	struct background background;
};

/**
 * struct sim_state - see above
 * @channel: between the runtime and @learner
 * @learner: the agent's
 * @request: what is being simulated
 * @result: so far
 * @now_ns: the program's clock
 * @call: the number of the call that it has reached
 * @arguments: stands for each call's argument, as the running sum of the symbols
 * @returned_ns: when each call so far did
 * @call_ns: the mean time of the calls that the program ran itself
 * @timed: how many there were
 * @awake_calls: how many calls were observed since the last dormancy
 * @backoff_until_ns: none is before then
 * @plan_after_ns: nor is anything planned before then
 * @drained_ns: when the agent last read the log
 * @helpers: one for each other core
 * @lent: how many of them are lent
 * @cursor: the first call that is neither dispatched nor left to the program
 * @first_results: the call by which the first jobs after a pause have come up
 * @learning_failures: how many jobs have failed to teach the runtime the program's habits
 * @conflicts: how many jobs have failed by one
 * @random: for POLICY_RANDOM and for jitter
 * @job_sizing: the runtime's own
 * @loss_budget: likewise
 * @forecast: likewise
 * @predictor: likewise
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
	uint64_t call_ns, timed, awake_calls, backoff_until_ns, plan_after_ns, drained_ns;
	struct helper *helpers;
	uint32_t lent;
	uint64_t cursor, first_results, learning_failures, conflicts;
	struct random random;
	struct job_sizing job_sizing;
	struct loss_budget loss_budget;
	struct forecast forecast;
	struct predictor *predictor;
};

/* submit.c: hands out jobs. Returns whether to go on observing calls. */
bool sim_state_plan(struct sim_state *run);

/* complete.c: works out when a worker runs its jobs, from the one in @slot on. */
void sim_state_schedule(const struct sim_state *run, struct helper *helper, uint32_t slot);

/* Returns whether a worker's result stands in for the present call. */
bool sim_state_settle(struct sim_state *run);
void sim_state_cancel_all(struct sim_state *run);

#endif
