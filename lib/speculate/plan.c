// SPDX-License-Identifier: MIT
/*
 * Deals out the predicted calls in rounds: one to each worker, then one left to the program,
 * which runs it while they run theirs.
 */
#include "lib/client/client.h"
#include "lib/speculate/host.h"
#include "lib/speculate/policy.h"
#include "lib/speculate/runtime.h"

/* The cost of one tracked access, and the part of a call's time that a page may take so. */
#define STEP_NS (10 * MICROSECOND)
#define STEPS_PART 4
#define FEWEST_STEPS 16

/* The wait after a worker could not be started, which doubles each time up to about a minute. */
#define SPAWN_RETRY_NS (16 * MILLISECOND)
#define MOST_SPAWN_DOUBLINGS 12

/* No right guess takes this long, even with a cold worker on a contended core. */
#define LIMIT_CALLS 32
#define LIMIT_NS (500 * MILLISECOND)

/* A worker that dies is replaced only so soon that starting takes one part in this many. */
#define RESTART_PART 50

/* A run of declines is logged as one option, about once for each time that the agent looks. */
#define LONGEST_DECLINE_NS (4 * MILLISECOND)

/* While most attempts fail, running far ahead only wastes more. */
static size_t lanes_to_fill(const struct runtime *runtime)
{
	return runtime->yield >= SHARE_ONE / 2 ? LANES : 1;
}

uint16_t plan_state(const struct runtime *runtime, uint32_t site)
{
	size_t free_workers = 0;

	for (size_t index = 0; index < runtime->crew.count; index++)
		free_workers += crew_load(&runtime->crew.members[index]) < LANES;
	return policy_state(free_workers, runtime->call_ns[site], runtime->predictor.confidence,
			    runtime->yield);
}

static struct member *least_loaded(struct runtime *runtime)
{
	size_t least = lanes_to_fill(runtime);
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

static void end_decline(struct runtime *runtime, uint16_t next_state, uint64_t now_ns)
{
	struct corelend_experience *decline = &runtime->decline;

	if (decline->steps) {
		decline->next_state = next_state;
		decline->steps = smaller(decline->steps + runtime->dormant_calls, UINT16_MAX);
		decline->duration_ns = now_ns - runtime->declined_ns;
		policy_log(runtime->channel, decline);
	}
	decline->steps = 0;
	runtime->dormant_calls = 0;
}

static bool chooses_dispatch(struct runtime *runtime, uint16_t state, uint64_t now_ns)
{
	struct corelend_experience *decline = &runtime->decline;
	bool dispatch = dispatches_always(runtime) ||
			policy_choose(runtime->channel, state, &runtime->random) ==
				CORELEND_OPTION_DISPATCH;

	if (dispatch || !decline->steps || decline->state != state ||
	    now_ns - runtime->declined_ns >= LONGEST_DECLINE_NS)
		end_decline(runtime, state, now_ns);
	if (!dispatch && !decline->steps++) {
		decline->state = state;
		runtime->declined_ns = now_ns;
	}
	return dispatch;
}

/* The start is a cost of the whole run, so *@entered_ns moves on by it and no option is billed. */
static bool ensure_worker(struct runtime *runtime, struct member *member, uint32_t site,
			  uint64_t *entered_ns)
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
	*entered_ns += spent_ns;
	member->restart_after_ns = now_ns + RESTART_PART * spent_ns;
	runtime->spawn_after_ns = 0;
	if (!failure) {
		runtime->spawn_failures = 0;
		return true;
	}
	runtime->records[site]->failures[failure]++;
	if (failure == CORELEND_FAILURE_THREADS)
		ledger_obstacle(CORELEND_OBSTACLE_THREADS);
	/* Threads may end at any time, and looking costs little. */
	runtime->spawn_failures += failure == CORELEND_FAILURE_NO_WORKER;
	runtime->spawn_after_ns =
		now_ns + (SPAWN_RETRY_NS << smaller(runtime->spawn_failures, MOST_SPAWN_DOUBLINGS));
	return false;
}

static void overlay_arguments(const struct call_site *site, struct job *job)
{
	if (site->in_place)
		watch_overlay(job, site->address, site->words, site->size);
}

static void write_job(struct runtime *runtime, uint32_t site, struct job *job,
		      struct donation *donation)
{
	const struct forecast *forecast = &runtime->forecast;

	donation_provide(donation, runtime->donation_bytes);
	watch_drop(&runtime->watches, donation->start, donation->bytes);
	job->donation = donation->bytes ? donation->start : 0;
	job->donation_bytes = donation->bytes;
	job->function = (call_function)forecast->sites[site].function;
	job->args = (const void *)forecast->sites[site].address;
	job->mode = read_processor_mode(host.has_keys);
	job->cancelled = false;
	job->limit_ns = LIMIT_CALLS * runtime->call_ns[site] + LIMIT_NS;
	job->flush_epoch = runtime->flush_epoch;
	job->step_budget = larger(runtime->call_ns[site] / STEPS_PART / STEP_NS, FEWEST_STEPS);
	watch_predict(&runtime->watches, forecast->distance, job);
	/* The arguments of the calls in between may lie in the same frame. */
	for (uint32_t other = 0; other < PREDICTOR_SITES; other++)
		if (other != site && (forecast->visited & 1U << other))
			overlay_arguments(&forecast->sites[other], job);
	overlay_arguments(&forecast->sites[site], job);
}

static void dispatch(struct runtime *runtime, struct member *member, uint32_t site, uint16_t state,
		     uint64_t now_ns)
{
	size_t lane = crew_next_lane(member);
	struct attempt *attempt = &member->attempts[lane];

	write_job(runtime, site, &member->process.mailbox->jobs[lane], &attempt->donation);
	attempt->call = runtime->cursor++;
	attempt->site = site;
	attempt->record = runtime->records[site];
	attempt->record->dispatched++;
	attempt->state = state;
	attempt->dispatched_at = runtime->predictor.calls;
	attempt->dispatched_ns = now_ns;
	crew_submit(member);
	corelend_count(&corelend_client_counts()->calls_dispatched, 1);
	if (++runtime->round >= runtime->crew.count) {
		runtime->round = 0;
		runtime->cursor++;
	}
}

bool plan_calls(struct runtime *runtime, const struct call *call, uint64_t *entered_ns)
{
	const struct predictor *predictor = &runtime->predictor;
	bool busy = has_attempts(runtime);
	struct member *member;
	uint32_t site = 0;

	/* Its actions have yet to run, and the program has nothing to do beside the next call. */
	if (call->committed)
		return true;
	if (!busy || runtime->cursor <= predictor->calls) {
		runtime->cursor = predictor->calls + 1;
		runtime->round = 0;
	}
	forecast_start(&runtime->forecast, predictor);
	while ((member = least_loaded(runtime))) {
		uint16_t state;

		while (predictor->calls + runtime->forecast.distance < runtime->cursor)
			site = forecast_next(&runtime->forecast, predictor);
		state = plan_state(runtime, site);
		if (!chooses_dispatch(runtime, state, *entered_ns) ||
		    !ensure_worker(runtime, member, site, entered_ns))
			break;
		dispatch(runtime, member, site, state, *entered_ns);
		busy = true;
	}
	if (!busy)
		runtime->unbilled_ns = 0;
	/* A worker that is still giving up a cancelled job will be free in a moment. */
	return busy || (!member && runtime->crew.count && dispatches_always(runtime));
}
