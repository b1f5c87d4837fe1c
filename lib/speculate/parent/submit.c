// SPDX-License-Identifier: MIT
/* Starts workers and writes jobs into their mailboxes, as the scheduler asks. */
#include "lib/client/client.h"
#include "lib/speculate/parent/process_info.h"
#include "lib/speculate/parent/runtime.h"

/* The cost of one tracked access, and the part of a job's time that may go on them. */
#define STEP_NS (4 * MICROSECOND)
#define STEPS_PART 2
#define FEWEST_STEPS 96

/* No right guess takes this long, even with a cold worker on a contended core. */
#define LIMIT_CALLS 32
#define LIMIT_NS (500 * MILLISECOND)

static enum corelend_failure start_worker(struct scheduler *scheduler, size_t queue)
{
	struct worker_handle *handle = handle_of(scheduler, queue);
	enum corelend_obstacle obstacle = process_check_threads();
	enum corelend_failure failure;

	if (!obstacle && !handle->process.mailbox)
		obstacle = worker_start(handle);
	function_stats_obstacle(obstacle);
	if (!obstacle)
		return CORELEND_FAILURE_NONE;
	failure = obstacle == CORELEND_OBSTACLE_THREADS ? CORELEND_FAILURE_THREADS :
							  CORELEND_FAILURE_NO_WORKER;
	runtime_of(scheduler)->sites[scheduler->call.site].record->failures[failure]++;
	return failure;
}

static bool worker_sleeps(struct scheduler *scheduler, size_t queue)
{
	return worker_is_asleep(handle_of(scheduler, queue));
}

static void begin_jobs(struct scheduler *scheduler, bool overlapped)
{
	struct runtime *runtime = runtime_of(scheduler);

	worker_pool_migrate(&runtime->workers, scheduler->call.entered_ns);
	runtime->refresh_epoch += !overlapped;
	page_predict_sample(&runtime->page_predictor, runtime->predictor.calls,
			    runtime->call->stack);
}

/*
 * The present call may come from a signal handler, or from the allocator itself. So the allocator
 * is used only beside a function that is known to use it too.
 */
static void reserve_heap(struct runtime *runtime, struct job *job, struct corelend_reserve *reserve,
			 size_t bytes)
{
	struct address_range pages;

	if (runtime->sites[runtime->call->site].heap_reserve_bytes)
		heap_reserve_provide(reserve, bytes);
	pages = reserve_pages(*reserve);
	page_predict_drop(&runtime->page_predictor, pages.start, pages.end - pages.start);
	job->heap_reserve = bytes && pages.start ? *reserve : (struct corelend_reserve){ 0 };
}

/* Begins to write a job whose first call is of @site. */
static void open_job(struct runtime *runtime, struct job_id id, const struct site *site)
{
	struct worker_handle *handle = &runtime->workers.handles[id.queue];
	struct job *job = &handle->process.mailbox->jobs[id.slot];

	reserve_heap(runtime, job, &handle->jobs[id.slot].heap_reserve, site->heap_reserve_bytes);
	job->count = 0;
	job->stack = page_of(site->stack);
	job->mode = processor_read_mode(&process_info.processor);
	job->warmup = scheduler_job(&runtime->scheduler, id)->warmup;
	job->cancelled = false;
	job->awaited_until_ns = 0;
	job->refresh_epoch = runtime->refresh_epoch;
	job->flush_epoch = runtime->flush_epoch;
	page_predict_drop(&runtime->page_predictor, process_info.stack_start,
			  job->stack - process_info.stack_start);
	page_predict_describe(&runtime->page_predictor, job);
	runtime->patches = (struct patch_list){ .job = job };
}

static bool can_follow(const struct runtime *runtime, const struct site *site)
{
	const struct job *job = runtime->patches.job;

	return !runtime->job_is_closed && page_of(site->stack) == job->stack &&
	       (!site->heap_reserve_bytes || job->heap_reserve.block);
}

static void overlay_arguments(const struct call_site *site, struct patch_list *list)
{
	if (site->in_place)
		page_predict_overlay(list, site->address, site->words, site->size);
}

/* Predicts what the program will have changed by the next call. Returns false for want of room. */
static bool add_patches(struct runtime *runtime)
{
	const struct forecast *forecast = &runtime->scheduler.forecast;
	struct patch_list *list = &runtime->patches;
	struct job *job = list->job;

	page_predict_strides(&runtime->page_predictor, forecast->distance, list);
	/* The arguments of the calls in between may lie in the same frame. */
	for (uint32_t others = forecast->visited & ~(1U << forecast->latest); others;
	     others &= others - 1)
		overlay_arguments(&forecast->sites[__builtin_ctz(others)], list);
	overlay_arguments(&forecast->sites[forecast->latest], list);
	if (!job->count) {
		for (uint32_t at = 0; at < list->count; at++)
			apply_patch(&job->patches[at], job->images);
		*list = (struct patch_list){ .job = job };
	}
	return !list->full;
}

static bool add_call(struct scheduler *scheduler, struct job_id id)
{
	struct runtime *runtime = runtime_of(scheduler);
	const struct call_site *predicted = &scheduler->forecast.sites[scheduler->forecast.latest];
	const struct site *site = &runtime->sites[scheduler->forecast.latest];
	struct job *job;

	if (!scheduler_job(scheduler, id)->calls)
		open_job(runtime, id, site);
	else if (!can_follow(runtime, site))
		return false;
	if (!add_patches(runtime))
		return false;
	job = runtime->patches.job;
	inflight_of(scheduler, id)->records[job->count] = site->record;
	job->calls[job->count++] = (struct predicted_call){
		.function = (call_function)predicted->function,
		.args = (const void *)predicted->address,
		.stack = site->stack,
		.patches_end = runtime->patches.count,
	};
	site->record->dispatched += !job->warmup;
	/* A call that keeps memory is the last that a worker runs of its job. */
	runtime->job_is_closed = site->kept;
	return true;
}

static void submit_job(struct scheduler *scheduler, struct job_id id, uint64_t serial_ns,
		       size_t in_use)
{
	struct runtime *runtime = runtime_of(scheduler);
	struct worker_handle *handle = handle_of(scheduler, id.queue);
	struct inflight_job *inflight = &handle->jobs[id.slot];
	struct mailbox *mailbox = handle->process.mailbox;
	struct job *job = &mailbox->jobs[id.slot];

	job->jobs_in_use = in_use;
	job->limit_ns = LIMIT_CALLS * serial_ns + LIMIT_NS;
	job->step_budget = larger(serial_ns / STEPS_PART / STEP_NS, FEWEST_STEPS);
	inflight->commit = (struct commit){
		.job = job,
		.slot = &mailbox->slots[id.slot],
		.report = &mailbox->slots[id.slot].report,
		.snapshots = mailbox->snapshots,
		.vma_cache = &runtime->vma_cache,
		.cpu = runtime->decision.knobs.placement ? -1 : handle->cpu,
		.mode = job->mode,
	};
	if (!job->warmup)
		corelend_count(&corelend_client_counts()->calls_dispatched, job->count);
	worker_submit(handle, id.slot);
}

const struct submit_ops runtime_submit_ops = {
	.start_worker = start_worker,
	.worker_sleeps = worker_sleeps,
	.begin_jobs = begin_jobs,
	.add_call = add_call,
	.submit_job = submit_job,
};
