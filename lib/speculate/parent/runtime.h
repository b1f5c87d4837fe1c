/* SPDX-License-Identifier: MIT */
/* The program's side of speculation. The main thread uses it, with signals blocked. */
#ifndef CORELEND_SPECULATE_PARENT_RUNTIME_H
#define CORELEND_SPECULATE_PARENT_RUNTIME_H

#include "lib/speculate/model/scheduler.h"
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
 * @heap_reserve_bytes: how much heap its jobs are given; not 0 only if it was seen to keep some
 * @kept: its last call to commit did
 */
struct site {
	call_function function;
	uintptr_t caller;
	uintptr_t stack;
	bool inner_stack;
	struct corelend_function *record;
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
 * @sample_until: the call up to which the watched pages are sampled at every one
 * @call: the present one, while the scheduler runs
 * @sites: see above
 * @flush_epoch: see struct job
 * @refresh_epoch: likewise
 * @patches: of the job that is being written
 * @job_is_closed: that job can take no further call
 * @function_stats: see function_stats.h
 * @scheduler: see scheduler.h
 * @vma_cache: see vma_check.h
 * @workers: see worker_pool.h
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
	uint64_t sample_until;
	struct call *call;
	struct site sites[PREDICTOR_SITES];
	uint32_t flush_epoch;
	uint32_t refresh_epoch;
	struct patch_list patches;
	bool job_is_closed;
	struct function_stats function_stats;
	struct scheduler scheduler;
	struct vma_cache vma_cache;
	struct worker_pool workers;
	struct predictor predictor;
};

/* After a start or a failure, so many calls in a row are sampled. A stride needs three. */
#define DENSE_SAMPLES 8

static inline struct runtime *runtime_of(struct scheduler *scheduler)
{
	return (struct runtime *)((char *)scheduler - offsetof(struct runtime, scheduler));
}

static inline struct worker_handle *handle_of(struct scheduler *scheduler, size_t queue)
{
	return &runtime_of(scheduler)->workers.handles[queue];
}

static inline struct inflight_job *inflight_of(struct scheduler *scheduler, struct job_id id)
{
	return &handle_of(scheduler, id.queue)->jobs[id.slot];
}

/* In submit.c and complete.c. */
extern const struct submit_ops runtime_submit_ops;
extern const struct complete_ops runtime_complete_ops;

#endif
