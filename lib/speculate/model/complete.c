// SPDX-License-Identifier: MIT
/* Waits for the job that predicted the present call, has it committed, and learns from that. */
#include "lib/speculate/model/scheduler.h"

/* When told always to dispatch, the wait for a worker covers an emulator's turns between cores. */
#define ALWAYS_PATIENCE_CALLS 4
#define ALWAYS_PATIENCE_NS (400 * MILLISECOND)

/* The same, where the argument is not as predicted and only its padding can excuse that. */
#define ALWAYS_DOUBTFUL_NS (20 * MILLISECOND)

static uint64_t present_call_ns(const struct scheduler *scheduler)
{
	return scheduler->sites[scheduler->call.site].call_ns;
}

static struct patience patience_for(const struct scheduler *scheduler, bool exact)
{
	uint64_t call_ns = present_call_ns(scheduler);
	struct patience patience = { 0 };

	if (scheduler->always) {
		patience.running_ns = ALWAYS_PATIENCE_CALLS * call_ns +
				      (exact ? ALWAYS_PATIENCE_NS : ALWAYS_DOUBTFUL_NS);
		patience.waiting_ns = patience.running_ns;
		/* A job that is merely slow runs in full. */
		patience.hurry_ns = ALWAYS_DOUBTFUL_NS / 2;
	} else {
		patience.running_ns = job_sizing_patience(&scheduler->sizing, call_ns,
							  scheduler->budget.credit_ns, exact);
		patience.waiting_ns = smaller(call_ns / 2, WAKING_NS);
	}
	patience.drop_ns = smaller(patience.running_ns, ALWAYS_DOUBTFUL_NS) / 2;
	return patience;
}

/* Waits for a job at its first call, and notes who was waiting for whom. */
static enum corelend_failure collect(struct scheduler *scheduler, struct job_id id)
{
	const struct complete_ops *ops = scheduler->ops.complete;
	enum corelend_failure failure = CORELEND_FAILURE_NONE;
	uint64_t started_ns, waited_ns;

	if (ops->job_state(scheduler, id, &started_ns) == JOB_FINISHED) {
		waited_ns = ops->read_report(scheduler, id).idle_ns;
	} else {
		const struct patience patience = patience_for(scheduler,
							      ops->arguments_match(scheduler, id));

		failure = ops->await_job(scheduler, id, &patience);
		waited_ns = scheduler->ops.now_ns(scheduler) - scheduler->call.entered_ns;
	}
	if (scheduler_job(scheduler, id)->overlapped && !failure)
		job_sizing_note_wait(&scheduler->sizing, waited_ns);
	return failure;
}

static void end_job(struct scheduler *scheduler, struct job_id id, enum corelend_failure failure)
{
	scheduler->ops.complete->end_job(scheduler, id, failure);
	scheduler_job(scheduler, id)->call = 0;
}

void scheduler_cancel_all(struct scheduler *scheduler, enum corelend_failure failure)
{
	scheduler->submit_after_ns = 0;
	scheduler->first_results = 0;
	for (struct job_id id = { 0 }; id.queue < scheduler->queues->count; id.queue++)
		for (id.slot = 0; id.slot < MOST_QUEUED_JOBS; id.slot++)
			if (scheduler_job(scheduler, id)->call)
				end_job(scheduler, id, failure);
}

static void fail_job(struct scheduler *scheduler, struct job_id id, enum corelend_failure failure)
{
	const struct complete_ops *ops = scheduler->ops.complete;
	bool exact = ops->arguments_match(scheduler, id);
	const struct job_failure failed = {
		/* The contents may differ in padding, so it was the check that judged them. */
		.failure = exact ? failure : CORELEND_FAILURE_MISPREDICTED,
		.committed = scheduler_job(scheduler, id)->committed,
		.call_ns = present_call_ns(scheduler),
		.confidence = scheduler->predictor->confidence,
		.adapted = ops->learn(scheduler, id, failure, exact) ||
			   failure == CORELEND_FAILURE_PROCESSOR_MODE ||
			   failure == CORELEND_FAILURE_THREADS,
	};

	/* A time that has passed: the next job is preceded by a check, but by no wait. */
	if (failure == CORELEND_FAILURE_THREADS)
		scheduler->start_after_ns = 1;
	end_job(scheduler, id, failed.failure);
	if (job_failure_spoils_others(&failed))
		scheduler_cancel_all(scheduler, CORELEND_FAILURE_CANCELLED);
	if (job_sizing_note_failure(&scheduler->sizing, &failed))
		scheduler->budget.paused_until = scheduler->predictor->calls +
						 job_sizing_pause(&scheduler->sizing);
}

/* For a job that has no more results, and has not failed. */
static void finish_job(struct scheduler *scheduler, struct job_id id)
{
	const struct complete_ops *ops = scheduler->ops.complete;
	const struct queued_job *job = scheduler_job(scheduler, id);
	const struct job_report report = ops->read_report(scheduler, id);
	uint64_t call_ns = present_call_ns(scheduler);

	ops->learn(scheduler, id, CORELEND_FAILURE_NONE, true);
	end_job(scheduler, id, CORELEND_FAILURE_CANCELLED);
	job_sizing_note_job(&scheduler->sizing, job->committed, call_ns, false);
	if (job->committed)
		job_sizing_note_warmup(&scheduler->sizing, report.used_warmup);
	if (job->committed && job->overlapped)
		job_sizing_note_speed(&scheduler->sizing, report.busy_ns, job->committed * call_ns);
	scheduler->submit_after_ns = 0;
}

static void take_result(struct scheduler *scheduler, struct job_id id)
{
	const struct complete_ops *ops = scheduler->ops.complete;
	struct queued_job *job = scheduler_job(scheduler, id);
	enum corelend_failure failure = CORELEND_FAILURE_MISPREDICTED;

	scheduler->call.involved = true;
	if (ops->predicts_call(scheduler, id))
		failure = job->committed ? CORELEND_FAILURE_NONE : collect(scheduler, id);
	if (!failure)
		failure = ops->commit_call(scheduler, id);
	if (failure == CORELEND_FAILURE_CANCELLED) {
		finish_job(scheduler, id);
	} else if (failure) {
		fail_job(scheduler, id, failure);
	} else {
		scheduler->call.committed = true;
		job->call++;
		if (++job->committed == job->calls)
			finish_job(scheduler, id);
	}
}

void scheduler_complete(struct scheduler *scheduler)
{
	uint64_t present = scheduler->predictor->calls;

	for (struct job_id id = { 0 }; id.queue < scheduler->queues->count; id.queue++) {
		for (id.slot = 0; id.slot < MOST_QUEUED_JOBS; id.slot++) {
			const struct queued_job *job = scheduler_job(scheduler, id);

			if (!job->call || job->call > present)
				continue;
			if (!job->warmup) {
				take_result(scheduler, id);
				return;
			}
			if (job->call < present)
				end_job(scheduler, id, CORELEND_FAILURE_CANCELLED);
		}
	}
}
