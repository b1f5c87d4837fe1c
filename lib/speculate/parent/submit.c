// SPDX-License-Identifier: MIT
/*
 * Deals out the predicted calls. Each job goes to the worker that will be free first, and starts so
 * far ahead that the worker should be done just before the program gets there. The calls in between
 * are left to the program. Since that is reckoned from what each side has yet to do, the shares
 * follow their real speeds, and errors do not add up.
 */
#include "lib/client/client.h"
#include "lib/speculate/model/dispatch_decision.h"
#include "lib/speculate/parent/runtime.h"
#include "lib/speculate/parent/process_info.h"

/* The cost of one tracked access, and the part of a job's time that may go on them. */
#define STEP_NS (4 * MICROSECOND)
#define STEPS_PART 2
#define FEWEST_STEPS 96

/* The wait after a worker could not be started, which doubles each time up to about a minute. */
#define SPAWN_RETRY_NS (16 * MILLISECOND)
#define MOST_SPAWN_DOUBLINGS 12

/* No right guess takes this long, even with a cold worker on a contended core. */
#define LIMIT_CALLS 32
#define LIMIT_NS (500 * MILLISECOND)

/* A worker that dies is replaced only so soon that starting takes one part in this many. */
#define RESTART_PART 20

/**
 * struct plan - one sitting
 * @now_ns: when it began
 * @size: the job sizing for the calls to come
 * @own_calls: how many the program makes itself before the cursor, the present one included
 * @queued: jobs were under way when it began
 */
struct plan {
	uint64_t now_ns;
	struct job_size size;
	uint64_t own_calls;
	bool queued;
};

static uint64_t dispatched_calls(const struct runtime *runtime)
{
	uint64_t calls = 0;

	for (size_t index = 0; index < runtime->worker_pool.count; index++) {
		const struct inflight_job *jobs = runtime->worker_pool.handles[index].jobs;

		for (size_t slot = 0; slot < JOB_SLOTS; slot++)
			if (jobs[slot].call && !jobs[slot].warmup)
				calls += jobs[slot].calls - jobs[slot].commit.call;
	}
	return calls;
}

/* Returns the member that has a job slot to spare and will be free first, if that is soon. */
static struct worker_handle *next_free(struct runtime *runtime, const struct plan *plan)
{
	uint64_t least_ns = plan->size.queue_ns;
	struct worker_handle *best = NULL;
	size_t started = 0;
	bool may_grow;

	for (size_t index = 0; index < runtime->worker_pool.count; index++)
		started += !!runtime->worker_pool.handles[index].process.mailbox;
	may_grow = dispatches_always(runtime) || job_sizing_may_grow(&runtime->job_sizing, started);
	for (size_t index = 0; index < runtime->worker_pool.count; index++) {
		struct worker_handle *handle = &runtime->worker_pool.handles[index];

		if ((may_grow || handle->process.mailbox) && handle->busy_ns < least_ns &&
		    worker_pool_load(handle) < plan->size.most_jobs) {
			least_ns = handle->busy_ns;
			best = handle;
		}
	}
	return best;
}

static struct dispatch_state dispatch_state_at(const struct runtime *runtime,
					       const struct call *call)
{
	return (struct dispatch_state){
		.now_ns = call->entered_ns,
		.calls = corelend_client_counts()->calls,
		.observed = runtime->predictor.calls,
		.awaits_results = runtime->predictor.calls < runtime->first_results,
		.workers = runtime->worker_pool.count,
		.call_ns = runtime->sites[call->site].call_ns,
		.confidence = runtime->predictor.confidence,
	};
}

static bool chooses_dispatch(struct runtime *runtime, const struct dispatch_state *dispatch_state)
{
	return dispatches_always(runtime) ||
	       should_dispatch(&runtime->loss_budget, &runtime->job_sizing, runtime->channel,
			       dispatch_state);
}

static bool ensure_worker(struct runtime *runtime, struct worker_handle *handle,
			  const struct call *call)
{
	enum corelend_failure failure = CORELEND_FAILURE_NONE;
	enum corelend_obstacle obstacle;
	uint64_t now_ns, spent_ns;

	if (handle->process.mailbox && !runtime->spawn_after_ns)
		return true;
	now_ns = process_now_ns();
	if (now_ns < runtime->spawn_after_ns ||
	    (!handle->process.mailbox && now_ns < handle->restart_after_ns))
		return false;
	obstacle = process_check_threads();
	if (!obstacle && !handle->process.mailbox)
		obstacle = worker_pool_start(handle);
	function_stats_obstacle(obstacle);
	if (obstacle)
		failure = obstacle == CORELEND_OBSTACLE_THREADS ? CORELEND_FAILURE_THREADS :
								  CORELEND_FAILURE_NO_WORKER;
	spent_ns = process_now_ns() - now_ns;
	/* The delay before a restart bounds this cost, so it is kept out of the account. */
	runtime->loss_budget.exempt_ns += spent_ns;
	handle->restart_after_ns = now_ns + RESTART_PART * spent_ns;
	runtime->spawn_after_ns = 0;
	if (!failure) {
		runtime->spawn_failures = 0;
		job_sizing_note_cold(&runtime->job_sizing);
		return true;
	}
	runtime->sites[call->site].record->failures[failure]++;
	/* Threads may end at any time, and looking costs little. */
	runtime->spawn_failures += failure == CORELEND_FAILURE_NO_WORKER;
	runtime->spawn_after_ns = handle->restart_after_ns +
				  (SPAWN_RETRY_NS
				   << smaller(runtime->spawn_failures, MOST_SPAWN_DOUBLINGS));
	return false;
}

/* Walks the forecast on to the call at the cursor, and returns its site. */
static uint32_t site_at_cursor(struct runtime *runtime)
{
	struct forecast *forecast = &runtime->forecast;

	while (runtime->predictor.calls + forecast->distance < runtime->cursor)
		forecast_next(forecast, &runtime->predictor);
	return forecast->latest;
}

static void overlay_arguments(const struct call_site *site, struct patch_list *list)
{
	if (site->in_place)
		page_predict_overlay(list, site->address, site->words, site->size);
}

/* Adds the call at the cursor to a job. Returns false if there is no room for it. */
static bool add_call(struct runtime *runtime, uint32_t site, struct patch_list *list)
{
	const struct forecast *forecast = &runtime->forecast;
	struct job *job = list->job;

	page_predict_strides(&runtime->page_predictor, forecast->distance, list);
	/* The arguments of the calls in between may lie in the same frame. */
	for (uint32_t others = forecast->visited & ~(1U << site); others; others &= others - 1)
		overlay_arguments(&forecast->sites[__builtin_ctz(others)], list);
	overlay_arguments(&forecast->sites[site], list);
	if (!job->count) {
		for (uint32_t at = 0; at < list->count; at++)
			apply_patch(&job->patches[at], job->images);
		*list = (struct patch_list){ .job = job };
	}
	if (list->full)
		return false;
	job->calls[job->count++] = (struct predicted_call){
		.function = (call_function)forecast->sites[site].function,
		.args = (const void *)forecast->sites[site].address,
		.stack = runtime->sites[site].stack,
		.patches_end = list->count,
	};
	runtime->cursor++;
	return true;
}

/*
 * The present call may come from a signal handler, or from the allocator itself. So the allocator
 * is used only beside a function that is known to use it too.
 */
static void donate(struct runtime *runtime, const struct call *call, struct job *job,
		   struct heap_reserve *heap_reserve)
{
	size_t bytes = runtime->sites[site_at_cursor(runtime)].heap_reserve_bytes;

	if (runtime->sites[call->site].heap_reserve_bytes)
		heap_reserve_provide(heap_reserve, bytes);
	page_predict_drop(&runtime->page_predictor, heap_reserve->start, heap_reserve->bytes);
	job->heap_reserve = bytes && heap_reserve->bytes ? heap_reserve->start : 0;
	job->heap_reserve_bytes = heap_reserve->bytes;
}

static void write_job(struct runtime *runtime, struct job *job, struct inflight_job *inflight,
		      uint32_t calls, uint64_t longest_ns)
{
	uint32_t site = site_at_cursor(runtime);
	struct patch_list list = { .job = job };
	uint64_t job_ns = 0;

	job->count = 0;
	job->stack = page_of(runtime->sites[site].stack);
	job->mode = processor_read_mode(&process_info.processor);
	job->warmup = inflight->warmup;
	job->cancelled = false;
	job->awaited_until_ns = 0;
	job->refresh_epoch = runtime->refresh_epoch;
	job->flush_epoch = runtime->flush_epoch;
	page_predict_drop(&runtime->page_predictor, process_info.stack_start,
			  job->stack - process_info.stack_start);
	page_predict_describe(&runtime->page_predictor, job);
	while (add_call(runtime, site, &list)) {
		inflight->records[job->count - 1] = runtime->sites[site].record;
		runtime->sites[site].record->dispatched += !job->warmup;
		job_ns += runtime->sites[site].call_ns ?: JOB_NS;
		/* A call that keeps memory is the last that a worker runs of its job. */
		if (job_ns >= longest_ns || job->count >= calls || runtime->sites[site].kept)
			break;
		site = site_at_cursor(runtime);
		if (page_of(runtime->sites[site].stack) != job->stack ||
		    (runtime->sites[site].heap_reserve_bytes && !job->heap_reserve))
			break;
	}
	job->limit_ns = LIMIT_CALLS * job_ns + LIMIT_NS;
	job->step_budget = larger(job_ns / STEPS_PART / STEP_NS, FEWEST_STEPS);
}

static uint64_t time_to_start(const struct runtime *runtime, const struct worker_handle *handle)
{
	return handle->busy_ns ?:
		       runtime->job_sizing.lead_ns + (worker_pool_sleeps(handle) ? WAKING_NS : 0);
}

/* Leaves the program enough calls to last until @handle has run one more job. */
static void leave_calls(struct runtime *runtime, struct plan *plan,
			const struct worker_handle *handle)
{
	uint64_t gap = job_sizing_gap(&runtime->job_sizing, &plan->size,
				      time_to_start(runtime, handle), plan->own_calls,
				      runtime->worker_pool.count);

	/* A short loop should not end before its first job begins. */
	if (dispatches_always(runtime) && runtime->cursor == runtime->predictor.calls + 1)
		gap = plan->size.warmup_calls;
	runtime->cursor += gap - plan->size.warmup_calls;
	plan->own_calls += gap;
}

static void dispatch(struct runtime *runtime, const struct plan *plan, struct worker_handle *handle,
		     const struct call *call, bool warmup)
{
	struct mailbox *mailbox = handle->process.mailbox;
	size_t slot = worker_pool_free_job_slot(handle);
	struct inflight_job *inflight = &handle->jobs[slot];
	struct job *job = &mailbox->jobs[slot];

	job->jobs_in_use = worker_pool_load(handle);
	inflight->call = runtime->cursor;
	inflight->warmup = warmup;
	inflight->queued = plan->queued;
	donate(runtime, call, job, &inflight->heap_reserve);
	write_job(runtime, job, inflight, warmup ? plan->size.warmup_calls : plan->size.calls,
		  plan->size.warmup_calls ? UINT64_MAX : JOB_NS);
	inflight->calls = job->count;
	inflight->commit = (struct commit){
		.job = job,
		.slot = &mailbox->slots[slot],
		.report = &mailbox->slots[slot].report,
		.snapshots = mailbox->snapshots,
		.vma_cache = &runtime->vma_cache,
		.cpu = runtime->decision.knobs.placement ? -1 : handle->cpu,
		.mode = job->mode,
	};
	if (warmup)
		inflight->call = runtime->cursor;
	else
		corelend_count(&corelend_client_counts()->calls_dispatched, job->count);
	handle->busy_ns = time_to_start(runtime, handle) + job->count * plan->size.call_ns;
	worker_pool_submit(handle, slot);
}

/* Functions that take turns may differ in length, so this is the mean over the latest calls. */
static uint64_t mean_call_ns(const struct runtime *runtime)
{
	const struct predictor *predictor = &runtime->predictor;
	uint64_t total_ns = 0, count = 0;

	for (size_t site = 0; site < PREDICTOR_SITES; site++) {
		if (runtime->sites[site].call_ns &&
		    predictor->calls - predictor->sites[site].position < PREDICTOR_SITES) {
			total_ns += runtime->sites[site].call_ns;
			count++;
		}
	}
	return count ? total_ns / count : JOB_NS;
}

bool submit_calls(struct runtime *runtime, struct call *call)
{
	const struct predictor *predictor = &runtime->predictor;
	struct plan plan = { .now_ns = call->entered_ns };
	struct dispatch_state dispatch_state;
	struct worker_handle *handle;
	uint64_t dispatched;

	if (plan.now_ns < runtime->plan_after_ns)
		return true;
	plan.size = job_sizing_size(&runtime->job_sizing, mean_call_ns(runtime));
	dispatched = dispatched_calls(runtime);
	if (dispatched)
		runtime->plan_after_ns = plan.now_ns + plan.size.job_ns / 2;
	worker_pool_estimate(&runtime->worker_pool, plan.now_ns, plan.size.call_ns);
	handle = next_free(runtime, &plan);
	dispatch_state = dispatch_state_at(runtime, call);
	/* A worker that is still giving up a cancelled job will be free in a moment. */
	if (!handle)
		return runtime->worker_pool.count ||
		       should_observe(&runtime->loss_budget, &dispatch_state);
	if (!chooses_dispatch(runtime, &dispatch_state) || !ensure_worker(runtime, handle, call))
		return dispatched || should_observe(&runtime->loss_budget, &dispatch_state);
	call->involved = true;
	worker_pool_migrate(&runtime->worker_pool, plan.now_ns);
	if (!dispatched) {
		runtime->cursor = predictor->calls + 1;
		runtime->job_sizing.round = 0;
		runtime->refresh_epoch++;
	}
	plan.queued = dispatched;
	plan.own_calls = runtime->cursor - predictor->calls - dispatched;
	page_predict_sample(&runtime->page_predictor, predictor->calls, call->stack);
	forecast_start(&runtime->forecast, predictor);
	do {
		leave_calls(runtime, &plan, handle);
		if (plan.size.warmup_calls)
			dispatch(runtime, &plan, handle, call, true);
		dispatch(runtime, &plan, handle, call, false);
		handle = next_free(runtime, &plan);
	} while (handle && ensure_worker(runtime, handle, call));
	if (!dispatched)
		runtime->first_results = runtime->cursor;
	return true;
}
