/* SPDX-License-Identifier: MIT */
/* The program's side of speculation. The main thread uses it, with signals blocked. */
#ifndef CORELEND_SPECULATE_PARENT_RUNTIME_H
#define CORELEND_SPECULATE_PARENT_RUNTIME_H

#include "lib/speculate/model/job_sizing.h"
#include "lib/speculate/model/loss_budget.h"
#include "lib/speculate/model/predictor.h"
#include "lib/speculate/parent/dispatch.h"
#include "lib/speculate/parent/function_stats.h"
#include "lib/speculate/parent/page_predict.h"
#include "lib/speculate/parent/vma_check.h"
#include "lib/speculate/parent/worker_pool.h"

/**
 * struct site - what the runtime knows of one of the predictor's sites
 * @function: its address
 * @caller: the return address of its latest call
 * @stack: and that call's stack pointer
 * @inner_stack: see process_is_inner_stack(); likewise
 * @record: the function's
 * @call_ns: the mean time of the calls that the program ran itself
 * @timed: how many there were
 * @heap_reserve_bytes: how much heap its jobs are given; not 0 only if it was seen to keep some
 * @kept: its last call to commit did
 */
struct site {
	call_function function;
	uintptr_t caller;
	uintptr_t stack;
	bool inner_stack;
	struct corelend_function *record;
	uint64_t call_ns;
	uint64_t timed;
	size_t heap_reserve_bytes;
	bool kept;
};

/**
 * struct runtime - all zeroes at first, and again in the child of any kind of fork
 * @page_predictor: see page_predict.h
 * @channel: the client's
 * @process: the program's ID
 * @decision: the one in force
 * @sequence: the decision page's, when that was read
 * @frozen_epoch: see frozen.h; likewise
 * @reviewed_ns: when that was
 * @left_ns: when the runtime last gave way to the program
 * @backoff_until_ns: calls go unobserved until then, on the coarse clock; or 0
 * @backoff_at: the program's count of calls when that began
 * @observe_until: short calls do not bring it on before @awake_calls is this
 * @too_short: the calls were last found too short to gain
 * @backoff_skips: how many of them pass before the next look at that clock
 * @spawn_after_ns: no worker is started before then
 * @spawn_failures: how many in a row could not be
 * @awake_calls: how many calls were observed since the last dormancy
 * @sample_until: the call up to which the watched pages are sampled at every one
 * @signals: the mask that the program had
 * @sites: see above
 * @job_sizing: see job_sizing.h
 * @loss_budget: see loss_budget.h
 * @cursor: the first call that is neither dispatched nor left to the program
 * @first_results: the call by which the first jobs after a pause have come up
 * @plan_after_ns: the workers have enough to do until then
 * @flush_epoch: see struct job
 * @refresh_epoch: likewise
 * @function_stats: see function_stats.h
 * @forecast: scratch space
 * @vma_cache: see vma_check.h
 * @worker_pool: see worker_pool.h
 * @predictor: see predictor.h; its grammar follows
 */
struct runtime {
	struct page_predictor page_predictor;
	struct corelend_channel *channel;
	long process;
	struct corelend_decision decision;
	uint32_t sequence;
	uint64_t frozen_epoch;
	uint64_t reviewed_ns;
	uint64_t left_ns;
	uint64_t backoff_until_ns;
	uint64_t backoff_at;
	uint64_t observe_until;
	bool too_short;
	uint32_t backoff_skips;
	uint64_t spawn_after_ns;
	uint32_t spawn_failures;
	uint64_t awake_calls;
	uint64_t sample_until;
	uint64_t signals;
	struct site sites[PREDICTOR_SITES];
	struct job_sizing job_sizing;
	struct loss_budget loss_budget;
	uint64_t cursor;
	uint64_t first_results;
	uint64_t plan_after_ns;
	uint32_t flush_epoch;
	uint32_t refresh_epoch;
	struct function_stats function_stats;
	struct forecast forecast;
	struct vma_cache vma_cache;
	struct worker_pool worker_pool;
	struct predictor predictor;
};

/* After a start or a failure, so many calls in a row are sampled. A stride needs three. */
#define DENSE_SAMPLES 8

static inline bool dispatches_always(const struct runtime *runtime)
{
	return runtime->decision.knobs.dispatch == CORELEND_DISPATCH_ALWAYS;
}

/* submit.c: hands predicted calls to workers. Returns whether to go on observing calls. */
bool submit_calls(struct runtime *runtime, struct call *call);

/* complete.c: commits the present call from a worker, if one has run it. */
void complete_call(struct runtime *runtime, struct call *call);
void cancel_all_jobs(struct runtime *runtime, enum corelend_failure failure);

#endif
