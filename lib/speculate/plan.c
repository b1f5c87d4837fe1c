// SPDX-License-Identifier: MIT
/*
 * Deals out the predicted calls in rounds: a job to each worker, then about as many calls left to
 * the program, which runs them while the workers run theirs.
 */
#include "lib/client/client.h"
#include "lib/speculate/host.h"
#include "lib/speculate/policy.h"
#include "lib/speculate/runtime.h"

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

static struct member *least_loaded(struct runtime *runtime)
{
	size_t least = pace_lanes(&runtime->pace);
	struct member *best = NULL;

	for (size_t index = 0; index < runtime->crew.count; index++) {
		size_t load = crew_load(&runtime->crew.members[index]);

		if (load < least) {
			least = load;
			best = &runtime->crew.members[index];
		}
	}
	return best;
}

static bool has_attempts(const struct runtime *runtime)
{
	for (size_t index = 0; index < runtime->crew.count; index++)
		for (size_t lane = 0; lane < LANES; lane++)
			if (runtime->crew.members[index].attempts[lane].call)
				return true;
	return false;
}

static bool chooses_dispatch(struct runtime *runtime, const struct call *call)
{
	struct account *account = &runtime->account;
	uint64_t call_ns = runtime->sites[call->site].call_ns;

	if (dispatches_always(runtime))
		return true;
	/* Guesses that failed while the sequence was unknown say nothing of it now. */
	if (runtime->pace.guessing && runtime->predictor.confidence >= SHARE_ONE * 3 / 4) {
		pace_note_understood(&runtime->pace);
		account->rest_until = 0;
	}
	if (!account_is_solvent(account, call_ns, call->entered_ns))
		return false;
	if (account_option_is_over(account, call->entered_ns))
		account_choose(account,
			       policy_state(runtime->crew.count, call_ns,
					    runtime->predictor.confidence, runtime->pace.yield),
			       call->entered_ns);
	return account->option.option == CORELEND_OPTION_DISPATCH &&
	       runtime->predictor.calls >= account->rest_until;
}

static bool ensure_worker(struct runtime *runtime, struct member *member, const struct call *call)
{
	enum corelend_failure failure = CORELEND_FAILURE_NONE;
	uint64_t now_ns, spent_ns;

	if (member->process.mailbox && !runtime->spawn_after_ns)
		return true;
	now_ns = host_now_ns();
	if (now_ns < runtime->spawn_after_ns ||
	    (!member->process.mailbox && now_ns < member->restart_after_ns))
		return false;
	if (!host_is_single_threaded())
		failure = CORELEND_FAILURE_THREADS;
	else if (!member->process.mailbox && !crew_start(member))
		failure = CORELEND_FAILURE_NO_WORKER;
	spent_ns = host_now_ns() - now_ns;
	/* The delay before a restart bounds this cost, so it is kept out of the account. */

	runtime->account.exempt_ns += spent_ns;
	member->restart_after_ns = now_ns + RESTART_PART * spent_ns;
	runtime->spawn_after_ns = 0;
	if (!failure) {
		runtime->spawn_failures = 0;
		pace_note_cold(&runtime->pace);
		return true;
	}
	runtime->sites[call->site].record->failures[failure]++;
	if (failure == CORELEND_FAILURE_THREADS)
		ledger_obstacle(CORELEND_OBSTACLE_THREADS);
	/* Threads may end at any time, and looking costs little. */
	runtime->spawn_failures += failure == CORELEND_FAILURE_NO_WORKER;
	runtime->spawn_after_ns = member->restart_after_ns +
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
		watch_overlay(list, site->address, site->words, site->size);
}

/* Adds the call at the cursor to a job. Returns false if there is no room for it. */
static bool add_call(struct runtime *runtime, uint32_t site, struct patch_list *list)
{
	const struct forecast *forecast = &runtime->forecast;
	struct job *job = list->job;

	watch_predict(&runtime->watches, forecast->distance, list);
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
		   struct donation *donation)
{
	size_t bytes = runtime->sites[site_at_cursor(runtime)].donation_bytes;

	if (runtime->sites[call->site].donation_bytes)
		donation_provide(donation, bytes);
	watch_drop(&runtime->watches, donation->start, donation->bytes);
	job->donation = bytes && donation->bytes ? donation->start : 0;
	job->donation_bytes = donation->bytes;
}

static void write_job(struct runtime *runtime, struct job *job, struct attempt *attempt)
{
	uint32_t site = site_at_cursor(runtime);
	struct patch_list list = { .job = job };
	uint64_t job_ns = 0;

	job->count = 0;
	job->stack = page_of(runtime->sites[site].stack);
	job->mode = read_processor_mode(host.has_keys);
	job->cancelled = false;
	job->awaited = false;
	job->flush_epoch = runtime->flush_epoch;
	watch_drop(&runtime->watches, host.stack_start, job->stack - host.stack_start);
	watch_describe(&runtime->watches, job);
	while (add_call(runtime, site, &list)) {
		attempt->records[job->count - 1] = runtime->sites[site].record;
		runtime->sites[site].record->dispatched++;
		job_ns += runtime->sites[site].call_ns ?: JOB_NS;
		/* A call that keeps memory is the last that a worker runs of its job. */
		if (job_ns >= JOB_NS || job->count >= runtime->pace.longest ||
		    runtime->sites[site].kept)
			break;
		site = site_at_cursor(runtime);
		if (page_of(runtime->sites[site].stack) != job->stack ||
		    (runtime->sites[site].donation_bytes && !job->donation))
			break;
	}
	job->limit_ns = LIMIT_CALLS * job_ns + LIMIT_NS;
	job->step_budget = larger(job_ns / STEPS_PART / STEP_NS, FEWEST_STEPS);
}

static void dispatch(struct runtime *runtime, struct member *member, const struct call *call,
		     bool queued)
{
	struct mailbox *mailbox = member->process.mailbox;
	size_t lane = crew_next_lane(member);
	struct attempt *attempt = &member->attempts[lane];
	struct job *job = &mailbox->jobs[lane];

	attempt->call = runtime->cursor;
	attempt->queued = queued;
	donate(runtime, call, job, &attempt->donation);
	write_job(runtime, job, attempt);
	attempt->commit = (struct commit){
		.job = job,
		.report = &mailbox->progress.reports[lane],
		.lane = &mailbox->lanes[lane],
		.layout = &runtime->layout,
		.mode = job->mode,
	};
	corelend_count(&corelend_client_counts()->calls_dispatched, job->count);
	if (++runtime->round >= runtime->crew.count) {
		runtime->round = 0;
		runtime->cursor += pace_own_calls(&runtime->pace, job->count);
	}
	crew_submit(member);
}

bool plan_calls(struct runtime *runtime, const struct call *call)
{
	const struct predictor *predictor = &runtime->predictor;
	struct member *member = least_loaded(runtime);
	bool busy = has_attempts(runtime);

	/* A worker that is still giving up a cancelled job will be free in a moment. */
	if (!member)
		return runtime->crew.count;
	if (!chooses_dispatch(runtime, call) || !ensure_worker(runtime, member, call))
		return busy;
	crew_step_aside(&runtime->crew, call->entered_ns);
	if (!busy || runtime->cursor <= predictor->calls) {
		runtime->cursor = predictor->calls +
				  (dispatches_always(runtime) ?
					   1 :
					   pace_lead_calls(&runtime->pace,
							   runtime->sites[call->site].call_ns));
		runtime->round = 0;
	}
	watch_sample(&runtime->watches, predictor->calls, call->stack);
	forecast_start(&runtime->forecast, predictor);
	for (bool queued = busy; member && ensure_worker(runtime, member, call);
	     member = least_loaded(runtime)) {
		dispatch(runtime, member, call, queued);
		busy = true;
	}
	return busy;
}
