// SPDX-License-Identifier: MIT
/* Stands in for lib/speculate/parent/complete.c. */
#include <string.h>

#include "tools/sim/calls/sim_state.h"

void sim_state_cancel_all(struct sim_state *run)
{
	run->plan_after_ns = 0;
	run->first_results = 0;
	for (uint32_t index = 0; index < run->request->cpus - 1; index++) {
		struct helper *helper = &run->helpers[index];

		if (helper->load)
			helper->done_ns = run->now_ns;
		helper->load = 0;
	}
}

static void remove_oldest(struct helper *helper)
{
	helper->done_ns = helper->batches->ended_ns;
	memmove(helper->batches, helper->batches + 1, --helper->load * sizeof(*helper->batches));
}

/* What a worker takes over call @index of @batch. A wrong guess takes as long as most calls. */
static uint64_t work_ns(const struct sim_state *run, const struct batch *batch, uint32_t index)
{
	const struct costs *costs = run->request->costs;
	const struct trace_call *call;
	uint64_t held = 0;

	if (index >= batch->foreseen)
		return run->call_ns;
	call = &run->request->script.calls[batch->first + index];
	if (index || !batch->cold)
		held = smaller(call->footprint.pages -
				       smaller(call->footprint.new_pages, call->footprint.pages),
			       costs->held_pages);
	return call->duration_ns / 100 * batch->percentage + costs->call +
	       (call->footprint.pages - held) * costs->fault +
	       call->footprint.written_pages * costs->scan +
	       (index ? 0 : costs->job + held * costs->refresh);
}

/* Returns when @work that a worker begins at @from_ns is done, since other work comes first. */
static uint64_t done_at(const struct helper *helper, uint64_t from_ns, uint64_t work)
{
	const struct background *other = &helper->background;

	if (from_ns + work <= other->start || from_ns >= other->end)
		return from_ns + work;
	return from_ns + work + other->end - larger(from_ns, other->start);
}

/* Runs @batch up to the call in progress at @until_ns, and returns how many calls that is. */
static uint32_t run_batch(const struct sim_state *run, const struct helper *helper,
			  struct batch *batch, uint64_t until_ns)
{
	uint32_t done = 0;

	batch->ended_ns = batch->began_ns;
	do
		batch->ended_ns = done_at(helper, batch->ended_ns, work_ns(run, batch, done++));
	while (done < batch->count && batch->ended_ns <= until_ns);
	return done;
}

void sim_state_schedule(const struct sim_state *run, struct helper *helper, uint32_t slot)
{
	for (; slot < helper->load; slot++) {
		struct batch *batch = &helper->batches[slot];

		batch->began_ns = larger(slot ? batch[-1].ended_ns : helper->done_ns,
					 batch->submitted_ns + run->request->costs->wake);
		run_batch(run, helper, batch, UINT64_MAX);
	}
}

/* Takes the calls that are done, and waits for the one in progress. Returns false if it is late. */
static bool collect(struct sim_state *run, struct helper *helper)
{
	struct batch *batch = helper->batches;
	uint64_t waited_ns = batch->began_ns - smaller(helper->done_ns, batch->began_ns);

	for (batch->copied_at = run->call;
	     batch->copied_at && run->returned_ns[batch->copied_at - 1] > batch->began_ns;)
		batch->copied_at--;
	if (batch->ended_ns > run->now_ns) {
		batch->count = run_batch(run, helper, batch, run->now_ns);
		sim_state_schedule(run, helper, 1);
		waited_ns = smaller(larger(batch->ended_ns, run->now_ns) - run->now_ns,
				    job_sizing_patience(&run->job_sizing, run->call_ns,
							run->loss_budget.credit_ns, true));
		run->now_ns += waited_ns;
		if (batch->ended_ns > run->now_ns)
			return false;
	}
	if (batch->queued)
		job_sizing_note_wait(&run->job_sizing, waited_ns);
	return true;
}

static void fail(struct sim_state *run, struct helper *helper, enum corelend_failure failure)
{
	const struct job_failure job_failure = {
		.failure = failure,
		.committed = run->call - helper->batches[0].first,
		.call_ns = run->call_ns,
		.confidence = run->predictor->confidence,
		.adapted = failure == CORELEND_FAILURE_CONFLICT &&
			   run->learning_failures < run->request->costs->learning_failures,
	};

	if (job_failure_spoils_others(&job_failure))
		sim_state_cancel_all(run);
	else
		remove_oldest(helper);
	run->learning_failures += job_failure.adapted;
	run->conflicts += failure == CORELEND_FAILURE_CONFLICT && !job_failure.adapted;
	if (job_sizing_note_failure(&run->job_sizing, &job_failure))
		run->loss_budget.paused_until = run->call + job_sizing_pause(&run->job_sizing);
}

static void finish(struct sim_state *run, struct helper *helper)
{
	const struct batch *batch = helper->batches;

	job_sizing_note_job(&run->job_sizing, batch->count, run->call_ns, false);
	if (batch->queued)
		job_sizing_note_speed(&run->job_sizing, batch->ended_ns - batch->began_ns,
				      batch->count * run->call_ns);
	run->plan_after_ns = 0;
	remove_oldest(helper);
}

static enum corelend_failure commit(struct sim_state *run, struct helper *helper)
{
	const struct trace_call *call = &run->request->script.calls[run->call];
	const struct costs *costs = run->request->costs;
	const struct batch *batch = helper->batches;
	uint32_t index = run->call - batch->first;

	if (index >= batch->foreseen)
		return CORELEND_FAILURE_MISPREDICTED;
	if (!index && !collect(run, helper))
		return CORELEND_FAILURE_LATE;
	if (call->footprint.obstacle)
		return CORELEND_FAILURE_SYSTEM_CALL;
	run->now_ns += (index ? 0 : costs->commit) + costs->accept +
		       call->footprint.new_pages * costs->inspect +
		       call->footprint.pages * costs->compare;
	if (run->learning_failures < costs->learning_failures ||
	    !trace_call_commits(call, run->call - batch->copied_at, index))
		return CORELEND_FAILURE_CONFLICT;
	run->now_ns += call->footprint.written_pages * costs->apply;
	return CORELEND_FAILURE_NONE;
}

bool sim_state_settle(struct sim_state *run)
{
	for (uint32_t index = 0; index < run->request->cpus - 1; index++) {
		struct helper *helper = &run->helpers[index];
		const struct batch *batch = helper->batches;
		enum corelend_failure failure;

		if (!helper->load || batch->first > run->call)
			continue;
		failure = commit(run, helper);
		if (failure)
			fail(run, helper, failure);
		else if (run->call + 1 == batch->first + batch->count)
			finish(run, helper);
		return !failure;
	}
	return false;
}
