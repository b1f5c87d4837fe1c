// SPDX-License-Identifier: MIT
#include "lib/speculate/model/scheduler.h"

/* A stride needs three samples, so nothing is decided on fewer calls in a row. */
#define WARM_CALLS 3

/* A call that was only observed, and took longer, was preempted or paged in. That is no loss. */
#define LONGEST_OBSERVING_NS (200 * MICROSECOND)

void scheduler_start(struct scheduler *scheduler, const struct scheduler_ops *ops,
		     struct corelend_channel *channel, struct predictor *predictor,
		     struct job_queues *queues, uint64_t now_ns)
{
	scheduler->ops = *ops;
	scheduler->channel = channel;
	scheduler->predictor = predictor;
	scheduler->queues = queues;
	job_sizing_start(&scheduler->sizing);
	loss_budget_open(&scheduler->budget, now_ns);
}

uint32_t scheduler_observe(struct scheduler *scheduler, uintptr_t function, uintptr_t caller,
			   const void *args, size_t size)
{
	uint32_t site;

	if (!scheduler->backoff.observed++)
		predictor_interrupt(scheduler->predictor);
	site = predictor_observe(scheduler->predictor, function, caller, args, size);
	if (scheduler->sites[site].function != function)
		scheduler->sites[site] = (struct site_timing){ .function = function };
	scheduler->call.site = site;
	return site;
}

static bool calls_are_too_short(const struct scheduler *scheduler)
{
	for (size_t site = 0; site < PREDICTOR_SITES; site++)
		if (scheduler->sites[site].call_ns >= SHORTEST_CALL_NS &&
		    scheduler_site_is_recent(scheduler, site))
			return false;
	return !scheduler->always;
}

bool scheduler_run(struct scheduler *scheduler)
{
	struct backoff *backoff = &scheduler->backoff;

	scheduler_complete(scheduler);
	/* After a commit, its actions have yet to run and the program has nothing else to do. */
	if (backoff->observed < WARM_CALLS || scheduler->call.committed)
		return true;
	backoff->too_short = calls_are_too_short(scheduler);
	if (backoff->too_short)
		return backoff->observed < backoff->observe_until &&
		       loss_budget_allows(&scheduler->budget, 0, scheduler->call.entered_ns);
	backoff->observe_until = backoff->observed + 2 * MOST_MEAN_CALLS;
	return scheduler_submit(scheduler);
}

void scheduler_back_off(struct scheduler *scheduler, uint64_t now_ns)
{
	scheduler_cancel_all(scheduler, CORELEND_FAILURE_CANCELLED);
	scheduler->backoff.until_ns = now_ns + BACKOFF_NS;
	scheduler->backoff.began_at = scheduler->call.program_calls;
}

int64_t scheduler_leave(struct scheduler *scheduler, uint64_t now_ns, uint64_t untimed_ns)
{
	const struct present_call *call = &scheduler->call;
	uint64_t spared_ns = call->committed ? scheduler->sites[call->site].call_ns : 0;
	uint64_t spent_ns = now_ns - call->entered_ns;

	if (!call->involved && !scheduler->budget.exempt_ns)
		spent_ns = smaller(spent_ns, LONGEST_OBSERVING_NS);
	spent_ns += untimed_ns;
	loss_budget_enter(&scheduler->budget, spared_ns, spent_ns);
	return (int64_t)(spared_ns - spent_ns);
}

void scheduler_time_call(struct scheduler *scheduler, uint32_t site, uint64_t elapsed_ns)
{
	struct site_timing *timing = &scheduler->sites[site];

	timing->call_ns = job_sizing_mean_call(timing->call_ns, ++timing->timed, elapsed_ns);
}
