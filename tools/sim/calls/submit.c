// SPDX-License-Identifier: MIT
/* Stands in for lib/speculate/parent/submit.c. */
#include <math.h>

#include "lib/speculate/parent/worker_pool.h"
#include "tools/sim/calls/sim_state.h"

/* A page that keeps conflicting is tracked by the byte. Lazy binding conflicts only once. */
#define CONFLICTS_BEFORE_TRACKING 3

/* @own_calls is how many the program makes itself before the cursor. */
struct sitting {
	struct job_size size;
	uint64_t own_calls;
};

/* Estimates what each worker has left to do. Returns how many calls all the jobs have. */
static uint64_t reckon(struct sim_state *run, uint64_t call_ns)
{
	uint64_t calls = 0;

	for (uint32_t index = 0; index < run->request->cpus - 1; index++) {
		struct helper *helper = &run->helpers[index];

		helper->busy_ns = 0;
		for (const struct batch *batch = helper->batches;
		     batch < helper->batches + helper->load; batch++) {
			uint64_t job_ns = batch->count * call_ns;
			uint64_t spent_ns = run->now_ns - smaller(batch->began_ns, run->now_ns);

			calls += batch->count;
			if (batch->ended_ns > run->now_ns)
				helper->busy_ns += job_ns - smaller(spent_ns, job_ns - 1);
		}
	}
	return calls;
}

static struct helper *next_free(const struct sim_state *run, const struct sitting *sitting)
{
	uint64_t least_ns = sitting->size.queue_ns;
	struct helper *best = NULL;
	size_t started = 0;

	for (uint32_t index = 0; index < run->request->cpus - 1; index++)
		started += !!run->helpers[index].jobs;
	for (uint32_t index = 0; index < run->request->cpus - 1; index++) {
		struct helper *helper = &run->helpers[index];

		if ((helper->jobs || job_sizing_may_grow(&run->job_sizing, started)) &&
		    helper->lent_ns <= run->now_ns && helper->busy_ns < least_ns &&
		    helper->load < sitting->size.most_jobs) {
			least_ns = helper->busy_ns;
			best = helper;
		}
	}
	return best;
}

static bool baseline_dispatches(struct sim_state *run)
{
	const struct setting *setting = &run->request->setting;
	double confidence = (double)run->predictor->confidence / SHARE_ONE;

	switch (setting->policy) {
	case POLICY_RANDOM:
		return random_uniform(&run->random) < 0.5;
	case POLICY_LARGEST:
		return (double)run->call_ns >= setting->threshold;
	case POLICY_CONFIDENT:
		return confidence >= setting->threshold;
	default:
		return confidence * (double)run->call_ns >= setting->threshold;
	}
}

static struct dispatch_state dispatch_state_of(const struct sim_state *run)
{
	return (struct dispatch_state){
		.now_ns = run->now_ns,
		.calls = run->call,
		.observed = run->call,
		.awaits_results = run->call < run->first_results,
		.workers = run->lent,
		.call_ns = run->call_ns,
		.confidence = run->predictor->confidence,
	};
}

static bool chooses_dispatch(struct sim_state *run, const struct dispatch_state *dispatch_state)
{
	struct loss_budget *loss_budget = &run->loss_budget;
	bool chosen = should_dispatch(loss_budget, &run->job_sizing, &run->channel, dispatch_state);

	if (run->request->setting.policy == POLICY_LEARNER || loss_budget->chosen_ns != run->now_ns)
		return chosen;
	/* A baseline overrules the option that has just begun. */
	loss_budget->option.option = baseline_dispatches(run);
	return should_dispatch(loss_budget, &run->job_sizing, &run->channel, dispatch_state);
}

static void start_worker(struct sim_state *run, struct helper *helper)
{
	run->now_ns += run->request->costs->spawn;
	run->loss_budget.exempt_ns += run->request->costs->spawn;
	job_sizing_note_cold(&run->job_sizing);
	helper->done_ns = run->now_ns;
}

/* Walks the forecast on to the call at the cursor, and returns whether it has that right. */
static bool foresees_cursor(struct sim_state *run)
{
	struct forecast *forecast = &run->forecast;

	while (run->call + forecast->distance < run->cursor)
		forecast_next(forecast, run->predictor);
	return run->cursor < run->request->script.length &&
	       forecast->sites[forecast->latest].words[0] == run->arguments[run->cursor];
}

static uint64_t time_to_start(const struct sim_state *run, const struct helper *helper)
{
	return helper->busy_ns ?: run->job_sizing.lead_ns + (helper->load ? 0 : WAKING_NS);
}

static void leave_calls(struct sim_state *run, struct sitting *sitting, const struct helper *helper)
{
	uint64_t gap = job_sizing_gap(&run->job_sizing, &sitting->size, time_to_start(run, helper),
				      sitting->own_calls, run->lent);

	run->cursor += gap;
	sitting->own_calls += gap;
}

static uint32_t draw_percentage(struct sim_state *run)
{
	const struct costs *costs = run->request->costs;
	uint64_t percentage = 100 + costs->crowding;

	if (run->conflicts >= CONFLICTS_BEFORE_TRACKING)
		percentage += costs->tracking;
	return (double)percentage * exp((double)costs->jitter / 100 * random_normal(&run->random));
}

static void dispatch(struct sim_state *run, const struct job_size *size, struct helper *helper,
		     bool queued)
{
	const struct costs *costs = run->request->costs;
	struct batch batch = { .first = smaller(run->cursor, UINT32_MAX),
			       .queued = queued,
			       .cold = !helper->jobs++,
			       .percentage = draw_percentage(run) };

	for (; batch.count < size->calls; batch.count++, run->cursor++)
		batch.foreseen += batch.foreseen == batch.count && foresees_cursor(run);
	batch.submitted_ns = run->now_ns += costs->dispatch + batch.count * costs->predict;
	helper->batches[helper->load++] = batch;
	helper->busy_ns = time_to_start(run, helper) + batch.count * size->call_ns;
	sim_state_schedule(run, helper, helper->load - 1);
	run->result.dispatched += batch.count;
}

bool sim_state_plan(struct sim_state *run)
{
	const struct dispatch_state dispatch_state = dispatch_state_of(run);
	struct sitting sitting;
	struct helper *helper;
	uint64_t dispatched;

	if (run->now_ns < run->plan_after_ns)
		return true;
	sitting.size = job_sizing_size(&run->job_sizing, run->call_ns);
	dispatched = reckon(run, sitting.size.call_ns);
	if (dispatched)
		run->plan_after_ns = run->now_ns + sitting.size.job_ns / 2;
	helper = next_free(run, &sitting);
	if (!helper)
		return run->lent || should_observe(&run->loss_budget, &dispatch_state);
	if (!chooses_dispatch(run, &dispatch_state))
		return dispatched || should_observe(&run->loss_budget, &dispatch_state);
	if (!dispatched) {
		run->cursor = (uint64_t)run->call + 1;
		run->job_sizing.round = 0;
	}
	sitting.own_calls = run->cursor - run->call - dispatched;
	forecast_start(&run->forecast, run->predictor);
	for (; helper; helper = next_free(run, &sitting)) {
		if (!helper->jobs)
			start_worker(run, helper);
		leave_calls(run, &sitting, helper);
		dispatch(run, &sitting.size, helper, dispatched);
	}
	if (!dispatched)
		run->first_results = run->cursor;
	return true;
}
