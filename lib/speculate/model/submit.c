// SPDX-License-Identifier: MIT
/*
 * Hands out the predicted calls. Each job goes to the worker that will be free first, and starts so
 * far ahead that the worker should be done just before the program gets there. The calls in between
 * are left to the program. Since that is worked out from what each side has yet to do, the shares
 * follow their real speeds, and errors do not add up.
 */
#include "lib/speculate/model/dispatch_decision.h"
#include "lib/speculate/model/scheduler.h"

/* The wait after a worker could not be started, which doubles each time up to about a minute. */
#define START_RETRY_NS (16 * MILLISECOND)
#define MOST_START_DOUBLINGS 12

/* A worker that dies is replaced only so soon that starting takes one part in this many. */
#define RESTART_PART 20

#define NO_QUEUE SIZE_MAX

/**
 * struct submission - the jobs that are submitted at one call
 * @size: of each
 * @own_calls: how many the program makes itself before the cursor, the present one included
 * @overlapped: earlier jobs are under way
 */
struct submission {
	struct job_size size;
	uint64_t own_calls;
	bool overlapped;
};

/* Functions that take turns may differ in length, so this is the mean over the latest calls. */
static uint64_t mean_call_ns(const struct scheduler *scheduler)
{
	uint64_t total_ns = 0, count = 0;

	for (size_t site = 0; site < PREDICTOR_SITES; site++) {
		if (scheduler->sites[site].call_ns && scheduler_site_is_recent(scheduler, site)) {
			total_ns += scheduler->sites[site].call_ns;
			count++;
		}
	}
	return count ? total_ns / count : JOB_NS;
}

static uint64_t time_left(struct scheduler *scheduler, struct job_id id, uint64_t job_ns)
{
	uint64_t now_ns = scheduler->call.entered_ns, started_ns = now_ns;

	if (scheduler->ops.complete->job_state(scheduler, id, &started_ns) == JOB_FINISHED)
		return 0;
	return job_ns - smaller(now_ns - smaller(started_ns, now_ns), job_ns - 1);
}

/* Sets each queue's @busy_ns, for calls of @call_ns. Returns how many calls await a commit. */
static uint64_t estimate_work(struct scheduler *scheduler, uint64_t call_ns)
{
	uint64_t calls = 0;

	for (struct job_id id = { 0 }; id.queue < scheduler->queues->count; id.queue++) {
		struct job_queue *queue = &scheduler->queues->entries[id.queue];

		queue->busy_ns = 0;
		for (id.slot = 0; id.slot < MOST_QUEUED_JOBS; id.slot++) {
			const struct queued_job *job = &queue->jobs[id.slot];

			if (!job->call)
				continue;
			queue->busy_ns += time_left(scheduler, id, job->calls * call_ns);
			calls += job->warmup ? 0 : job->calls - job->committed;
		}
	}
	return calls;
}

/* Frees the slots that are done with. Returns how many jobs there are from the oldest other on. */
static size_t reclaim_slots(struct scheduler *scheduler, size_t index)
{
	struct job_queue *queue = &scheduler->queues->entries[index];
	uint64_t in_use = 0, started_ns;

	for (struct job_id id = { .queue = index }; id.slot < MOST_QUEUED_JOBS; id.slot++) {
		struct queued_job *job = &queue->jobs[id.slot];

		if (job->holds_slot && !job->call)
			job->holds_slot = scheduler->ops.complete->job_state(scheduler, id,
									     &started_ns) !=
					  JOB_FINISHED;
		if (job->holds_slot)
			in_use = larger(in_use, queue->submitted - job->number);
	}
	return in_use;
}

/* Returns the queue that has a slot to spare and will be done first, if that is soon. */
static size_t next_free(struct scheduler *scheduler, const struct job_size *size)
{
	const struct job_queues *queues = scheduler->queues;
	uint64_t least_ns = size->queue_ns;
	size_t best = NO_QUEUE, started = 0;
	bool may_grow;

	for (size_t index = 0; index < queues->count; index++)
		started += queues->entries[index].has_worker;
	may_grow = scheduler->always || job_sizing_may_grow(&scheduler->sizing, started);
	for (size_t index = 0; index < queues->count; index++) {
		const struct job_queue *queue = &queues->entries[index];

		if ((may_grow || queue->has_worker) && queue->busy_ns < least_ns &&
		    reclaim_slots(scheduler, index) < size->most_jobs) {
			least_ns = queue->busy_ns;
			best = index;
		}
	}
	return best;
}

static struct dispatch_state present_state(const struct scheduler *scheduler)
{
	const struct predictor *predictor = scheduler->predictor;

	return (struct dispatch_state){
		.now_ns = scheduler->call.entered_ns,
		.calls = scheduler->call.program_calls,
		.observed = predictor->calls,
		.awaits_results = predictor->calls < scheduler->first_results,
		.workers = scheduler->queues->count,
		.call_ns = scheduler->sites[scheduler->call.site].call_ns,
		.confidence = predictor->confidence,
	};
}

static bool chooses_dispatch(struct scheduler *scheduler, const struct dispatch_state *state)
{
	const struct submit_ops *ops = scheduler->ops.submit;
	struct loss_budget *budget = &scheduler->budget;
	bool chosen = scheduler->always ||
		      should_dispatch(budget, &scheduler->sizing, scheduler->channel, state);

	if (!ops->choose_option || budget->chosen_ns != state->now_ns)
		return chosen;
	budget->option.option = ops->choose_option(scheduler);
	return should_dispatch(budget, &scheduler->sizing, scheduler->channel, state);
}

static bool ensure_worker(struct scheduler *scheduler, size_t index)
{
	struct job_queue *queue = &scheduler->queues->entries[index];
	enum corelend_failure failure;
	uint64_t now_ns, spent_ns;

	if (queue->has_worker && !scheduler->start_after_ns)
		return true;
	now_ns = scheduler->ops.now_ns(scheduler);
	if (now_ns < scheduler->start_after_ns ||
	    (!queue->has_worker && now_ns < queue->restart_after_ns))
		return false;
	failure = scheduler->ops.submit->start_worker(scheduler, index);
	spent_ns = scheduler->ops.now_ns(scheduler) - now_ns;
	/* The delay before a restart bounds this cost, so it is kept out of the loss budget. */
	scheduler->budget.exempt_ns += spent_ns;
	queue->restart_after_ns = now_ns + RESTART_PART * spent_ns;
	scheduler->start_after_ns = 0;
	if (!failure) {
		queue->has_worker = true;
		scheduler->start_failures = 0;
		job_sizing_note_cold(&scheduler->sizing);
		return true;
	}
	/* Threads may end at any time, and looking costs little. */
	scheduler->start_failures += failure == CORELEND_FAILURE_NO_WORKER;
	scheduler->start_after_ns = queue->restart_after_ns +
				    (START_RETRY_NS
				     << smaller(scheduler->start_failures, MOST_START_DOUBLINGS));
	return false;
}

static uint64_t time_to_start(struct scheduler *scheduler, size_t index)
{
	uint64_t busy_ns = scheduler->queues->entries[index].busy_ns;

	if (busy_ns)
		return busy_ns;
	return scheduler->sizing.lead_ns +
	       (scheduler->ops.submit->worker_sleeps(scheduler, index) ? WAKING_NS : 0);
}

/* Leaves the program enough calls to last until a queue's worker has run one more job. */
static void leave_calls(struct scheduler *scheduler, struct submission *submission, size_t index)
{
	const struct job_size *size = &submission->size;
	uint64_t gap = job_sizing_gap(&scheduler->sizing, size, time_to_start(scheduler, index),
				      submission->own_calls, scheduler->queues->count);

	/* A short loop should not end before its first job begins. */
	if (scheduler->always && scheduler->cursor == scheduler->predictor->calls + 1)
		gap = size->warmup_calls;
	scheduler->cursor += gap - size->warmup_calls;
	submission->own_calls += gap;
}

/* Adds calls from the cursor on to a job. Returns how long they take the program. */
static uint64_t fill_job(struct scheduler *scheduler, const struct job_size *size, struct job_id id)
{
	struct queued_job *job = scheduler_job(scheduler, id);
	struct forecast *forecast = &scheduler->forecast;
	uint32_t most_calls = job->warmup ? size->warmup_calls : size->calls;
	uint64_t longest_ns = size->warmup_calls ? UINT64_MAX : JOB_NS, serial_ns = 0;

	do {
		while (scheduler->predictor->calls + forecast->distance < scheduler->cursor)
			forecast_next(forecast, scheduler->predictor);
		if (!scheduler->ops.submit->add_call(scheduler, id))
			break;
		scheduler->cursor++;
		job->calls++;
		serial_ns += scheduler->sites[forecast->latest].call_ns ?: JOB_NS;
	} while (serial_ns < longest_ns && job->calls < most_calls);
	return serial_ns;
}

static void submit_job(struct scheduler *scheduler, const struct submission *submission,
		       size_t index, bool warmup)
{
	struct job_queue *queue = &scheduler->queues->entries[index];
	struct job_id id = { .queue = index };
	struct queued_job *job;
	uint64_t serial_ns;
	size_t in_use;

	/* The lowest slot's memory is the likeliest to be warm. next_free() has seen a free one. */
	while (queue->jobs[id.slot].holds_slot)
		id.slot++;
	in_use = reclaim_slots(scheduler, index);
	job = &queue->jobs[id.slot];
	*job = (struct queued_job){
		.call = scheduler->cursor,
		.number = queue->submitted++,
		.holds_slot = true,
		.warmup = warmup,
		.overlapped = submission->overlapped,
	};
	serial_ns = fill_job(scheduler, &submission->size, id);
	if (warmup)
		job->call = scheduler->cursor;
	queue->busy_ns = time_to_start(scheduler, index) + job->calls * submission->size.call_ns;
	scheduler->ops.submit->submit_job(scheduler, id, serial_ns, in_use);
}

bool scheduler_submit(struct scheduler *scheduler)
{
	uint64_t now_ns = scheduler->call.entered_ns, present = scheduler->predictor->calls,
		 pending;
	struct submission submission;
	struct dispatch_state state;
	size_t index;

	if (now_ns < scheduler->submit_after_ns)
		return true;
	submission.size = job_sizing_size(&scheduler->sizing, mean_call_ns(scheduler));
	pending = estimate_work(scheduler, submission.size.call_ns);
	if (pending)
		scheduler->submit_after_ns = now_ns + submission.size.job_ns / 2;
	index = next_free(scheduler, &submission.size);
	state = present_state(scheduler);
	/* A worker that is still giving up a cancelled job will be free in a moment. */
	if (index == NO_QUEUE)
		return scheduler->queues->count || should_observe(&scheduler->budget, &state);
	if (!chooses_dispatch(scheduler, &state) || !ensure_worker(scheduler, index))
		return pending || should_observe(&scheduler->budget, &state);
	scheduler->call.involved = true;
	if (!pending) {
		scheduler->cursor = present + 1;
		scheduler->sizing.round = 0;
	}
	submission.overlapped = pending;
	submission.own_calls = scheduler->cursor - present - pending;
	if (scheduler->ops.submit->begin_jobs)
		scheduler->ops.submit->begin_jobs(scheduler, submission.overlapped);
	forecast_start(&scheduler->forecast, scheduler->predictor);
	do {
		leave_calls(scheduler, &submission, index);
		if (submission.size.warmup_calls)
			submit_job(scheduler, &submission, index, true);
		submit_job(scheduler, &submission, index, false);
		index = next_free(scheduler, &submission.size);
	} while (index != NO_QUEUE && ensure_worker(scheduler, index));
	if (!pending)
		scheduler->first_results = scheduler->cursor;
	return true;
}
