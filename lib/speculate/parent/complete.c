// SPDX-License-Identifier: MIT
/* Waits for workers and commits their calls, as the scheduler asks, and learns from conflicts. */
#include <sched.h>
#include <time.h>

#include "lib/client/client.h"
#include "lib/speculate/parent/commit.h"
#include "lib/speculate/parent/runtime.h"
#include "lib/speculate/parent/process_info.h"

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
	return pending & ~runtime->call->signals;
}

static enum job_state job_state(struct scheduler *scheduler, struct job_id id, uint64_t *started_ns)
{
	const struct worker_handle *handle = handle_of(scheduler, id.queue);

	if (worker_has_finished(handle, id.slot))
		return JOB_FINISHED;
	if (!worker_has_started(handle, id.slot))
		return JOB_WAITING;
	*started_ns = worker_started_ns(handle);
	return JOB_RUNNING;
}

static enum corelend_failure await_job(struct scheduler *scheduler, struct job_id id,
				       const struct patience *patience)
{
	const struct timespec nap = { .tv_nsec = NAP_NS };
	struct worker_handle *handle = handle_of(scheduler, id.queue);
	struct job *job = handle->jobs[id.slot].commit.job;
	uint64_t entered_ns = scheduler->call.entered_ns;

	/* Counting the turns as well bounds the wait in a program that has frozen its clock. */
	for (uint64_t least_ns = 0; !worker_has_finished(handle, id.slot); least_ns++) {
		uint64_t waited_ns = larger(process_now_ns() - entered_ns, least_ns);
		bool started = worker_has_started(handle, id.slot);

		if (!job->awaited_until_ns && waited_ns >= patience->hurry_ns)
			__atomic_store_n(&job->awaited_until_ns, entered_ns + patience->drop_ns,
					 __ATOMIC_RELAXED);
		if (worker_has_ended(handle) || !handle->process.pid)
			return CORELEND_FAILURE_WORKER_LOST;
		if (waited_ns > (started ? patience->running_ns : patience->waiting_ns) ||
		    (waited_ns > SIGNAL_DELAY_NS && signal_waits(runtime_of(scheduler))))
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

static bool predicts_call(struct scheduler *scheduler, struct job_id id)
{
	const struct commit *commit = &inflight_of(scheduler, id)->commit;
	const struct predicted_call *predicted = &commit->job->calls[commit->call];
	const struct call *call = runtime_of(scheduler)->call;

	return predicted->function == call->function && predicted->args == call->args &&
	       predicted->stack == call->stack;
}

static bool arguments_match(struct scheduler *scheduler, struct job_id id)
{
	const struct job *job = inflight_of(scheduler, id)->commit.job;
	const struct call *call = runtime_of(scheduler)->call;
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

static struct job_report read_report(struct scheduler *scheduler, struct job_id id)
{
	const struct report *report = inflight_of(scheduler, id)->commit.report;

	return (struct job_report){ report->idle_ns, report->busy_ns, report->used_warmup };
}

static enum corelend_failure take_result(struct commit *commit, struct call *call)
{
	const struct result *result = commit_result(commit);

	if (result)
		return commit_call(commit, result, &call->actions);
	return commit->report->failure ?: CORELEND_FAILURE_CANCELLED;
}

static enum corelend_failure commit_next_call(struct scheduler *scheduler, struct job_id id)
{
	struct runtime *runtime = runtime_of(scheduler);
	const struct worker_handle *handle = handle_of(scheduler, id.queue);
	struct inflight_job *inflight = inflight_of(scheduler, id);
	struct commit *commit = &inflight->commit;
	struct corelend_function *record = inflight->records[commit->call];
	uintptr_t spare = inflight->heap_reserve.block;
	enum corelend_failure failure;

	/* Not set earlier, since the job moves when another core is taken back. */
	commit->heap_reserve = &inflight->heap_reserve;
	commit->stack = runtime->call->stack;
	failure = worker_begin_reading(handle) ? take_result(commit, runtime->call) :
						 CORELEND_FAILURE_WORKER_LOST;
	worker_end_reading(handle);
	record->pages_read = larger(record->pages_read, commit->pages_read);
	if (failure)
		return failure;
	runtime->sites[runtime->call->site].kept = inflight->heap_reserve.block != spare;
	record->committed++;
	corelend_count(&corelend_client_counts()->calls_committed, 1);
	return CORELEND_FAILURE_NONE;
}

/* A watched page starts from a sample, so one that a warm-up is to provide cannot be watched. */
static bool learn_from_conflicts(struct runtime *runtime, const struct commit *commit)
{
	struct job_sizing *sizing = &runtime->scheduler.sizing;
	const struct conflict *end = commit->conflicts + commit->conflict_count;
	bool overlap = !commit->call, changed;

	for (const struct conflict *conflict = commit->conflicts; conflict < end; conflict++)
		overlap &= conflict->page_written;
	changed = overlap && job_sizing_note_overlap(sizing);
	if (changed && sizing->warmup_calls == 1)
		page_predict_drop(&runtime->page_predictor, 0, SIZE_MAX);
	for (const struct conflict *conflict = commit->conflicts; conflict < end; conflict++) {
		if (conflict->page_written && sizing->warmup_calls)
			page_predict_drop(&runtime->page_predictor, page_of(conflict->address),
					  PAGE_BYTES);
		else
			changed |= page_predict_note_conflict(&runtime->page_predictor,
							      conflict->address,
							      runtime->predictor.calls,
							      sizing->successes);
	}
	if (sizing->misses == MISSES_BEFORE_FLUSH)
		page_predict_reset_tracking(&runtime->page_predictor);
	return changed;
}

/* Returns whether later jobs will be set up differently for it. */
static bool adapt_to(struct runtime *runtime, enum corelend_failure failure,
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
		wanted = smaller(commit->report->heap_bytes, CORELEND_LARGEST_RESERVE);
		wanted = smaller(larger(wanted + wanted / 2, SMALLEST_HEAP_RESERVE),
				 CORELEND_LARGEST_RESERVE);
		changed = wanted > site->heap_reserve_bytes;
		site->heap_reserve_bytes = larger(site->heap_reserve_bytes, wanted);
		return changed;
	default:
		return false;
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

static bool learn(struct scheduler *scheduler, struct job_id id, enum corelend_failure failure,
		  bool exact)
{
	struct runtime *runtime = runtime_of(scheduler);
	const struct inflight_job *inflight = inflight_of(scheduler, id);
	const struct commit *commit = &inflight->commit;

	if (!failure) {
		page_predict_keep_tracking(&runtime->page_predictor, commit->job,
					   commit->report->free_to_track, runtime->predictor.calls);
		return false;
	}
	if (exact)
		record_cause(inflight->records[commit->call], failure, commit);
	runtime->sample_until = runtime->predictor.calls + DENSE_SAMPLES;
	return adapt_to(runtime, failure, commit, &runtime->sites[runtime->call->site]);
}

static void end_job(struct scheduler *scheduler, struct job_id id, enum corelend_failure failure)
{
	worker_pool_end_job(&runtime_of(scheduler)->workers, id, failure);
}

const struct complete_ops runtime_complete_ops = {
	.job_state = job_state,
	.predicts_call = predicts_call,
	.arguments_match = arguments_match,
	.await_job = await_job,
	.read_report = read_report,
	.commit_call = commit_next_call,
	.learn = learn,
	.end_job = end_job,
};
