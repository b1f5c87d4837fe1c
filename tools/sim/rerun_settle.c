// SPDX-License-Identifier: MIT
/* Stands in for lib/speculate/settle.c. */
#include <string.h>

#include "tools/sim/stand_in.h"

void stand_in_cancel_all(struct stand_in *run)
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
static uint64_t work_ns(const struct stand_in *run, const struct batch *batch, uint32_t index)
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
static uint32_t run_batch(const struct stand_in *run, const struct helper *helper,
			  struct batch *batch, uint64_t until_ns)
{
	uint32_t done = 0;

	batch->ended_ns = batch->began_ns;
	do
		batch->ended_ns = done_at(helper, batch->ended_ns, work_ns(run, batch, done++));
	while (done < batch->count && batch->ended_ns <= until_ns);
	return done;
}

void stand_in_schedule(const struct stand_in *run, struct helper *helper, uint32_t lane)
{
	for (; lane < helper->load; lane++) {
		struct batch *batch = &helper->batches[lane];

		batch->began_ns = larger(lane ? batch[-1].ended_ns : helper->done_ns,
					 batch->submitted_ns + run->request->costs->wake);
		run_batch(run, helper, batch, UINT64_MAX);
	}
}

/* Takes the calls that are done, and waits for the one in progress. Returns false if it is late. */
static bool collect(struct stand_in *run, struct helper *helper)
{
	struct batch *batch = helper->batches;
	uint64_t waited_ns = batch->began_ns - smaller(helper->done_ns, batch->began_ns);

	for (batch->copied_at = run->call;
	     batch->copied_at && run->returned_ns[batch->copied_at - 1] > batch->began_ns;)
		batch->copied_at--;
	if (batch->ended_ns > run->now_ns) {
		batch->count = run_batch(run, helper, batch, run->now_ns);
		stand_in_schedule(run, helper, 1);
		waited_ns = smaller(larger(batch->ended_ns, run->now_ns) - run->now_ns,
				    pace_patience(&run->pace, run->call_ns, run->account.credit_ns,
						  true));
		run->now_ns += waited_ns;
		if (batch->ended_ns > run->now_ns)
			return false;
	}
	if (batch->queued)
		pace_note_wait(&run->pace, waited_ns);
	return true;
}

static void fail(struct stand_in *run, struct helper *helper, enum corelend_failure failure)
{
	const struct mishap mishap = {
		.failure = failure,
		.committed = run->call - helper->batches[0].first,
		.call_ns = run->call_ns,
		.confidence = run->predictor->confidence,
		.lesson = failure == CORELEND_FAILURE_CONFLICT &&
			  run->lessons < run->request->costs->lessons,
	};

	if (mishap_spoils_others(&mishap))
		stand_in_cancel_all(run);
	else
		remove_oldest(helper);
	run->lessons += mishap.lesson;
	run->conflicts += failure == CORELEND_FAILURE_CONFLICT && !mishap.lesson;
	if (pace_note_mishap(&run->pace, &mishap))
		run->account.rest_until = run->call + pace_rest(&run->pace);
}

static void finish(struct stand_in *run, struct helper *helper)
{
	const struct batch *batch = helper->batches;

	pace_note_job(&run->pace, batch->count, run->call_ns, false);
	if (batch->queued)
		pace_note_speed(&run->pace, batch->ended_ns - batch->began_ns,
				batch->count * run->call_ns);
	run->plan_after_ns = 0;
	remove_oldest(helper);
}

static enum corelend_failure commit(struct stand_in *run, struct helper *helper)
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
	if (run->lessons < costs->lessons ||
	    !trace_call_commits(call, run->call - batch->copied_at, index))
		return CORELEND_FAILURE_CONFLICT;
	run->now_ns += call->footprint.written_pages * costs->apply;
	return CORELEND_FAILURE_NONE;
}

bool stand_in_settle(struct stand_in *run)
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
