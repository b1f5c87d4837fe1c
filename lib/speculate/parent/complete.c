// SPDX-License-Identifier: MIT
/* Waits for the job that predicted the present call, commits it if it can, and learns if not. */
#include <sched.h>
#include <time.h>

#include "lib/client/client.h"
#include "lib/speculate/parent/commit.h"
#include "lib/speculate/parent/runtime.h"
#include "lib/speculate/parent/process_info.h"

/* When told always to dispatch, the wait for a worker covers an emulator's turns between cores. */
#define ALWAYS_PATIENCE_CALLS 4
#define ALWAYS_PATIENCE_NS (400 * MILLISECOND)

/* The same, where the argument is not as predicted and only its padding can excuse that. */
#define ALWAYS_DOUBTFUL_NS (20 * MILLISECOND)

/* A sleeper wakes late, and often on the worker's core, so waits this short are spent polling. */
#define POLL_NS (4 * MILLISECOND)
#define NAP_NS (100 * MICROSECOND)

/* A signal is held up for no longer than a scheduler might have held it. */
#define SIGNAL_DELAY_NS (10 * MILLISECOND)

/* After this many failures in a row, bytes that only look touched may be the cause. */
#define MISSES_BEFORE_FLUSH 4

#define SMALLEST_HEAP_RESERVE (32 * KIB)

static bool signal_waits(const struct runtime *runtime)
{
	uint64_t pending = 0;

	SYSCALL(rt_sigpending, &pending, sizeof(pending));
	return pending & ~runtime->signals;
}

static uint64_t patience_ns(const struct runtime *runtime, uint64_t call_ns, bool exact,
			    bool started)
{
	if (dispatches_always(runtime))
		return ALWAYS_PATIENCE_CALLS * call_ns +
		       (exact ? ALWAYS_PATIENCE_NS : ALWAYS_DOUBTFUL_NS);
	/* A job that has not started is waited for half a call, up to what waking may take. */
	if (!started)
		return smaller(call_ns / 2, WAKING_NS);
	return job_sizing_patience(&runtime->job_sizing, call_ns, runtime->loss_budget.credit_ns,
				   exact);
}

static enum corelend_failure await(const struct runtime *runtime, struct worker_handle *handle,
				   const struct inflight_job *inflight, const struct call *call,
				   bool exact)
{
	const struct timespec nap = { .tv_nsec = NAP_NS };
	uint64_t call_ns = runtime->sites[call->site].call_ns;
	struct job *job = inflight->commit.job;

	/* Counting the turns as well bounds the wait in a program that has frozen its clock. */
	for (uint64_t least_ns = 0; !worker_pool_finished(handle, inflight); least_ns++) {
		uint64_t waited_ns = larger(process_now_ns() - call->entered_ns, least_ns);
		bool started = worker_pool_started(handle, inflight);

		/* When told always to dispatch, a job that is merely slow runs in full. */
		if (!job->awaited_until_ns &&
		    (!dispatches_always(runtime) || waited_ns > ALWAYS_DOUBTFUL_NS / 2))
			__atomic_store_n(&job->awaited_until_ns,
					 call->entered_ns +
						 smaller(patience_ns(runtime, call_ns, exact, true),
							 ALWAYS_DOUBTFUL_NS) /
							 2,
					 __ATOMIC_RELAXED);
		if (worker_pool_ended(handle) || !handle->process.pid)
			return CORELEND_FAILURE_WORKER_LOST;
		if (waited_ns > patience_ns(runtime, call_ns, exact, started) ||
		    (waited_ns > SIGNAL_DELAY_NS && signal_waits(runtime)))
			return CORELEND_FAILURE_LATE;
		if (waited_ns < POLL_NS && sched_getcpu() != handle->cpu) {
			__builtin_ia32_pause();
		} else {
			SYSCALL(nanosleep, &nap, NULL);
			least_ns += NAP_NS;
			if (spawn_reap(handle->process.pid))
				handle->process.pid = 0;
		}
	}
	return CORELEND_FAILURE_NONE;
}

static bool arguments_match(const struct job *job, const struct call *call)
{
	uintptr_t start = (uintptr_t)call->args;
	uintptr_t end = start + smaller(call->size, PREDICTOR_WORDS * sizeof(uint64_t));

	for (size_t index = 0; index < WATCHED_PAGES; index++) {
		uintptr_t page = job->watched[index];
		const char *image = (const char *)&job->images[index];

		for (uintptr_t at = larger(page, start);
		     page && at < smaller(page + PAGE_BYTES, end); at++)
			if (image[at - page] != *(const char *)at)
				return false;
	}
	return true;
}

/* A page that calls write is either rehearsed or watched, since a watched one starts from a sample. */
static bool learn_from_conflicts(struct runtime *runtime, const struct commit *commit)
{
	const struct conflict *end = commit->conflicts + commit->conflict_count;
	bool overlap = !commit->call, changed;

	for (const struct conflict *conflict = commit->conflicts; conflict < end; conflict++)
		overlap &= conflict->page_written;
	changed = overlap && job_sizing_note_overlap(&runtime->job_sizing);
	if (changed && runtime->job_sizing.warmup_calls == 1)
		page_predict_drop(&runtime->page_predictor, 0, SIZE_MAX);
	for (const struct conflict *conflict = commit->conflicts; conflict < end; conflict++) {
		if (conflict->page_written && runtime->job_sizing.warmup_calls)
			page_predict_drop(&runtime->page_predictor, page_of(conflict->address),
					  PAGE_BYTES);
		else
			changed |= page_predict_note_conflict(&runtime->page_predictor,
							      conflict->address,
							      runtime->predictor.calls,
							      runtime->job_sizing.successes);
	}
	if (runtime->job_sizing.misses == MISSES_BEFORE_FLUSH)
		page_predict_reset_tracking(&runtime->page_predictor);
	return changed;
}

/* Returns whether later jobs will be set up differently for it. */
static bool learn_from(struct runtime *runtime, enum corelend_failure failure,
		       const struct commit *commit, struct site *site)
{
	size_t wanted;
	bool changed;

	switch (failure) {
	case CORELEND_FAILURE_CONFLICT:
		return learn_from_conflicts(runtime, commit);
	case CORELEND_FAILURE_REMAPPED:
		runtime->flush_epoch++;
		if (commit->remapped.end)
			page_predict_refuse(&runtime->page_predictor, commit->remapped.start,
					    commit->remapped.end - commit->remapped.start);
		return true;
	case CORELEND_FAILURE_KEPT_ALLOCATION:
		wanted = smaller(commit->report->heap_bytes, LARGEST_HEAP_RESERVE);
		wanted = smaller(larger(wanted + wanted / 2, SMALLEST_HEAP_RESERVE),
				 LARGEST_HEAP_RESERVE);
		changed = wanted > site->heap_reserve_bytes;
		site->heap_reserve_bytes = larger(site->heap_reserve_bytes, wanted);
		return changed;
	case CORELEND_FAILURE_PROCESSOR_MODE:
		return true;
	case CORELEND_FAILURE_THREADS:
		runtime->spawn_after_ns = 1;
		return true;
	default:
		return false;
	}
}

void cancel_all_jobs(struct runtime *runtime, enum corelend_failure failure)
{
	runtime->plan_after_ns = 0;
	runtime->first_results = 0;
	for (size_t index = 0; index < runtime->worker_pool.count; index++) {
		struct worker_handle *handle = &runtime->worker_pool.handles[index];

		for (size_t slot = 0; slot < JOB_SLOTS; slot++)
			if (handle->jobs[slot].call)
				worker_pool_end_job(handle, &handle->jobs[slot], failure);
	}
}

static void record_cause(struct corelend_function *record, enum corelend_failure failure,
			 const struct commit *commit)
{
	if (failure == CORELEND_FAILURE_SYSTEM_CALL)
		record->system_call = commit->report->system_call;
	for (size_t index = 0;
	     failure == CORELEND_FAILURE_CONFLICT && index < commit->conflict_count; index++)
		function_stats_conflict(record, commit->conflicts[index].address,
					commit->conflicts[index].written);
}

static void fail(struct runtime *runtime, struct worker_handle *handle,
		 struct inflight_job *inflight, const struct call *call,
		 enum corelend_failure failure)
{
	const struct commit *commit = &inflight->commit;
	struct site *site = &runtime->sites[call->site];
	const struct job_failure job_failure = {
		.adapted = learn_from(runtime, failure, commit, site),
		/* The contents may differ in padding, so it was the check that judged them. */
		.failure = arguments_match(commit->job, call) ? failure :
								CORELEND_FAILURE_MISPREDICTED,
		.committed = commit->call,
		.call_ns = site->call_ns,
		.confidence = runtime->predictor.confidence,
	};

	record_cause(inflight->records[commit->call], job_failure.failure, commit);
	worker_pool_end_job(handle, inflight, job_failure.failure);
	if (job_failure_spoils_others(&job_failure))
		cancel_all_jobs(runtime, CORELEND_FAILURE_CANCELLED);
	runtime->sample_until = runtime->predictor.calls + DENSE_SAMPLES;
	if (job_sizing_note_failure(&runtime->job_sizing, &job_failure))
		runtime->loss_budget.paused_until = runtime->predictor.calls +
						    job_sizing_pause(&runtime->job_sizing);
}

static void finish(struct runtime *runtime, struct worker_handle *handle,
		   struct inflight_job *inflight, const struct call *call)
{
	const struct commit *commit = &inflight->commit;
	uint64_t call_ns = runtime->sites[call->site].call_ns;

	worker_pool_end_job(handle, inflight, CORELEND_FAILURE_CANCELLED);
	job_sizing_note_job(&runtime->job_sizing, commit->call, call_ns, false);
	page_predict_keep_tracking(&runtime->page_predictor, commit->job,
				   commit->report->free_to_track, runtime->predictor.calls);
	if (commit->call)
		job_sizing_note_warmup(&runtime->job_sizing, commit->report->used_warmup);
	if (commit->call && inflight->queued)
		job_sizing_note_speed(&runtime->job_sizing, commit->report->busy_ns,
				      commit->call * call_ns);
	runtime->plan_after_ns = 0;
}

/* Waits for the job if this is its first call, and notes who was waiting for whom. */
static enum corelend_failure collect(struct runtime *runtime, struct worker_handle *handle,
				     const struct inflight_job *inflight, const struct call *call)
{
	const struct commit *commit = &inflight->commit;
	enum corelend_failure failure = CORELEND_FAILURE_NONE;
	uint64_t waited_ns;

	if (commit->call)
		return failure;
	if (worker_pool_finished(handle, inflight)) {
		waited_ns = commit->report->idle_ns;
	} else {
		failure = await(runtime, handle, inflight, call,
				arguments_match(commit->job, call));
		waited_ns = process_now_ns() - call->entered_ns;
	}
	if (inflight->queued && !failure)
		job_sizing_note_wait(&runtime->job_sizing, waited_ns);
	return failure;
}

static enum corelend_failure take_result(struct commit *commit, struct call *call)
{
	const struct ending *ending = commit_result(commit);

	if (ending)
		return commit_call(commit, ending, &call->actions);
	return commit->report->failure ?: CORELEND_FAILURE_CANCELLED;
}

static void settle(struct runtime *runtime, struct worker_handle *handle,
		   struct inflight_job *inflight, struct call *call)
{
	struct commit *commit = &inflight->commit;
	const struct predicted_call *predicted = &commit->job->calls[commit->call];
	struct corelend_function *record = inflight->records[commit->call];
	enum corelend_failure failure = CORELEND_FAILURE_MISPREDICTED;
	uintptr_t spare = inflight->heap_reserve.block;

	call->involved = true;
	commit->heap_reserve = &inflight->heap_reserve;
	commit->stack = call->stack;
	if (predicted->function == call->function && predicted->args == call->args &&
	    predicted->stack == call->stack)
		failure = collect(runtime, handle, inflight, call);
	if (!failure) {
		failure = worker_pool_begin_reading(handle) ? take_result(commit, call) :
							      CORELEND_FAILURE_WORKER_LOST;
		worker_pool_end_reading(handle);
		record->pages_read = larger(record->pages_read, commit->pages_read);
	}
	if (failure == CORELEND_FAILURE_CANCELLED) {
		finish(runtime, handle, inflight, call);
	} else if (failure) {
		fail(runtime, handle, inflight, call, failure);
	} else {
		call->committed = true;
		runtime->sites[call->site].kept = inflight->heap_reserve.block != spare;
		record->committed++;
		corelend_count(&corelend_client_counts()->calls_committed, 1);
		inflight->call++;
		if (commit->call == commit->job->count)
			finish(runtime, handle, inflight, call);
	}
}

void complete_call(struct runtime *runtime, struct call *call)
{
	for (size_t index = 0; index < runtime->worker_pool.count; index++) {
		struct worker_handle *handle = &runtime->worker_pool.handles[index];

		for (size_t slot = 0; slot < JOB_SLOTS; slot++) {
			struct inflight_job *inflight = &handle->jobs[slot];

			if (!inflight->call || inflight->call > runtime->predictor.calls)
				continue;
			if (!inflight->warmup) {
				settle(runtime, handle, inflight, call);
				return;
			}
			if (inflight->call < runtime->predictor.calls)
				worker_pool_end_job(handle, inflight, CORELEND_FAILURE_CANCELLED);
		}
	}
}
