/* SPDX-License-Identifier: MIT */
/* The state of a rerun: stand-ins for the runtime, its workers and the agent. */
#ifndef CORELEND_SIM_STAND_IN_H
#define CORELEND_SIM_STAND_IN_H

#include "agent/dispatch/learner.h"
#include "lib/speculate/choice.h"
#include "lib/speculate/predictor.h"
#include "tools/sim/background.h"
#include "tools/sim/rerun.h"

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
	struct batch batches[LANES];
	uint32_t load;
	uint32_t jobs;
	uint64_t done_ns, busy_ns;
	uint64_t lent_ns;
	struct background background;
};

/**
 * struct stand_in - see above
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
 * @dormant_until_ns: none is before then
 * @plan_after_ns: nor is anything planned before then
 * @drained_ns: when the agent last read the log
 * @helpers: one for each other core
 * @lent: how many of them are lent
 * @cursor: the first call that is neither dispatched nor left to the program
 * @first_results: the call by which the first jobs after a pause have come up
 * @lessons: how many jobs have failed to teach the runtime the program's habits
 * @conflicts: how many jobs have failed by one
 * @random: for POLICY_RANDOM and for jitter
 * @pace: the runtime's own
 * @account: likewise
 * @forecast: likewise
 * @predictor: likewise
 */
struct stand_in {
	struct corelend_channel channel;
	struct learner learner;
	const struct rerun_request *request;
	struct rerun_result result;
	uint64_t now_ns;
	uint32_t call;
	uint64_t *arguments;
	uint64_t *returned_ns;
	uint64_t call_ns, timed, awake_calls, dormant_until_ns, plan_after_ns, drained_ns;
	struct helper *helpers;
	uint32_t lent;
	uint64_t cursor, first_results, lessons, conflicts;
	struct random random;
	struct pace pace;
	struct account account;
	struct forecast forecast;
	struct predictor *predictor;
};

/* rerun_plan.c: hands out jobs. Returns whether to go on observing calls. */
bool stand_in_plan(struct stand_in *run);

/* rerun_settle.c: works out when a worker runs its jobs, from the one in @lane on. */
void stand_in_schedule(const struct stand_in *run, struct helper *helper, uint32_t lane);

/* Returns whether a worker's result stands in for the present call. */
bool stand_in_settle(struct stand_in *run);
void stand_in_cancel_all(struct stand_in *run);

#endif
