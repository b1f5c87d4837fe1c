// SPDX-License-Identifier: MIT
/*
 * The scheduler's operations, on simulated workers. Each takes its cost, and the conflicts that the
 * trace recorded decide what commits. No conflict asks for a warm-up, so no job here is one.
 */
#include <math.h>

#include "tools/sim/calls/sim_state.h"

/* A page that keeps conflicting is tracked by the byte. Lazy binding conflicts only once. */
#define CONFLICTS_BEFORE_TRACKING 3

static struct sim_job *job_at(struct scheduler *scheduler, struct job_id id)
{
	return &sim_of(scheduler)->lent[id.queue]->jobs[id.slot];
}

/* What a worker takes over call @index of @job. A wrong guess takes as long as most calls. */
static uint64_t work_ns(const struct sim_state *run, const struct sim_job *job, uint32_t index)
{
	const struct costs *costs = run->request->costs;
	const struct trace_call *call;
	uint64_t held = 0;

	if (index >= job->right)
		return run->scheduler.sites[run->scheduler.call.site].call_ns;
	call = &run->request->script.calls[job->first + index];
	if (index || !job->cold)
		held = smaller(call->footprint.pages -
				       smaller(call->footprint.new_pages, call->footprint.pages),
			       costs->held_pages);
	return call->duration_ns / 100 * job->percentage + costs->call +
	       (call->footprint.pages - held) * costs->fault +
	       call->footprint.written_pages * costs->scan +
	       (index ? 0 : costs->job + held * costs->refresh);
}

/* Returns when @work that a worker begins at @from_ns is done, since other work comes first. */
static uint64_t done_at(const struct sim_worker *worker, uint64_t from_ns, uint64_t work)
{
	const struct background *other = &worker->background;

	if (from_ns + work <= other->start || from_ns >= other->end)
		return from_ns + work;
	return from_ns + work + other->end - larger(from_ns, other->start);
}

/* Runs @job up to the call in progress at @until_ns, and returns how many calls that is. */
static uint32_t run_job(const struct sim_state *run, const struct sim_worker *worker,
			struct sim_job *job, uint64_t until_ns)
{
	uint32_t done = 0;

	job->ended_ns = job->began_ns;
	do
		job->ended_ns = done_at(worker, job->ended_ns, work_ns(run, job, done++));
	while (done < job->count && job->ended_ns <= until_ns);
	return done;
}

/* Works out when a worker runs its jobs, from the one at @position in its order on. */
static void run_jobs(const struct sim_state *run, struct sim_worker *worker, uint32_t position)
{
	uint64_t free_ns = position ? worker->jobs[worker->order[position - 1]].ended_ns :
				      worker->done_ns;

	for (; position < worker->load; position++) {
		struct sim_job *job = &worker->jobs[worker->order[position]];

		job->began_ns = larger(free_ns, job->submitted_ns + run->request->costs->wake);
		run_job(run, worker, job, UINT64_MAX);
		free_ns = job->ended_ns;
	}
}

static enum corelend_failure start_worker(struct scheduler *scheduler, size_t queue)
{
	struct sim_state *run = sim_of(scheduler);
	struct sim_worker *worker = run->lent[queue];

	run->now_ns += run->request->costs->spawn;
	worker->cold = true;
	worker->done_ns = run->now_ns;
	return CORELEND_FAILURE_NONE;
}

static bool worker_sleeps(struct scheduler *scheduler, size_t queue)
{
	return !sim_of(scheduler)->lent[queue]->load;
}

static bool add_call(struct scheduler *scheduler, struct job_id id)
{
	const struct forecast *forecast = &scheduler->forecast;
	const struct sim_state *run = sim_of(scheduler);
	uint64_t call = (uint64_t)run->call + forecast->distance;
	struct sim_job *job = job_at(scheduler, id);

	if (!scheduler_job(scheduler, id)->calls)
		*job = (struct sim_job){ .first = smaller(call, UINT32_MAX) };
	job->right += job->right == job->count && call < run->request->script.length &&
		      forecast->sites[forecast->latest].words[0] == run->arguments[call];
	job->count++;
	return true;
}

static uint32_t draw_percentage(struct sim_state *run)
{
	const struct costs *costs = run->request->costs;
	uint64_t percentage = 100 + costs->crowding;

	if (run->conflicts >= CONFLICTS_BEFORE_TRACKING)
		percentage += costs->tracking;
	return (double)percentage * exp((double)costs->jitter / 100 * random_normal(&run->random));
}

static void submit_job(struct scheduler *scheduler, struct job_id id, uint64_t serial_ns,
		       size_t in_use)
{
	struct sim_state *run = sim_of(scheduler);
	const struct costs *costs = run->request->costs;
	struct sim_worker *worker = run->lent[id.queue];
	struct sim_job *job = &worker->jobs[id.slot];

	run->now_ns += costs->dispatch + job->count * costs->predict;
	run->result.dispatched += job->count;
	job->submitted_ns = run->now_ns;
	job->percentage = draw_percentage(run);
	job->cold = worker->cold;
	worker->cold = false;
	worker->order[worker->load++] = id.slot;
	run_jobs(run, worker, worker->load - 1);
}

const struct submit_ops sim_submit_ops = {
	.start_worker = start_worker,
	.worker_sleeps = worker_sleeps,
	.add_call = add_call,
	.submit_job = submit_job,
};

static enum job_state job_state(struct scheduler *scheduler, struct job_id id, uint64_t *started_ns)
{
	const struct sim_job *job = job_at(scheduler, id);
	uint64_t now_ns = sim_of(scheduler)->now_ns;

	if (job->ended_ns <= now_ns)
		return JOB_FINISHED;
	if (job->began_ns > now_ns)
		return JOB_WAITING;
	*started_ns = job->began_ns;
	return JOB_RUNNING;
}

/* A symbol stands for a call's function and its argument alike. */
static bool predicts_call(struct scheduler *scheduler, struct job_id id)
{
	return scheduler_job(scheduler, id)->committed < job_at(scheduler, id)->right;
}

/* The program reaches a worker's jobs in order, so this one is the oldest. */
static enum corelend_failure await_job(struct scheduler *scheduler, struct job_id id,
				       const struct patience *patience)
{
	struct sim_state *run = sim_of(scheduler);
	struct sim_worker *worker = run->lent[id.queue];
	struct sim_job *job = &worker->jobs[id.slot];
	uint64_t entered_ns = scheduler->call.entered_ns;
	uint64_t until_ns = larger(entered_ns + patience->waiting_ns, run->now_ns);

	if (job->began_ns <= until_ns)
		until_ns = larger(entered_ns + patience->running_ns, run->now_ns);
	job->count = run_job(run, worker, job,
			     larger(entered_ns + patience->hurry_ns, run->now_ns));
	run_jobs(run, worker, 1);
	run->now_ns = larger(smaller(job->ended_ns, until_ns), run->now_ns);
	return job->ended_ns > run->now_ns ? CORELEND_FAILURE_LATE : CORELEND_FAILURE_NONE;
}

static struct job_report read_report(struct scheduler *scheduler, struct job_id id)
{
	uint64_t done_ns = sim_of(scheduler)->lent[id.queue]->done_ns;
	const struct sim_job *job = job_at(scheduler, id);

	return (struct job_report){ .idle_ns = job->began_ns - smaller(done_ns, job->began_ns),
				    .busy_ns = job->ended_ns - job->began_ns };
}

static uint32_t first_call_unreturned(const struct sim_state *run, uint64_t at_ns)
{
	uint32_t call = run->call;

	while (call && run->returned_ns[call - 1] > at_ns)
		call--;
	return call;
}

static enum corelend_failure commit_call(struct scheduler *scheduler, struct job_id id)
{
	struct sim_state *run = sim_of(scheduler);
	const struct trace_call *call = &run->request->script.calls[run->call];
	const struct costs *costs = run->request->costs;
	struct sim_job *job = job_at(scheduler, id);
	uint32_t index = run->call - job->first;

	if (index >= job->count)
		return CORELEND_FAILURE_CANCELLED;
	if (call->footprint.obstacle)
		return CORELEND_FAILURE_SYSTEM_CALL;
	if (!index)
		job->copied_at = first_call_unreturned(run, job->began_ns);
	run->now_ns += (index ? 0 : costs->commit) + costs->accept +
		       call->footprint.new_pages * costs->inspect +
		       call->footprint.pages * costs->compare;
	if (run->learning_failures < costs->learning_failures ||
	    !trace_call_commits(call, run->call - job->copied_at, index))
		return CORELEND_FAILURE_CONFLICT;
	run->now_ns += call->footprint.written_pages * costs->apply;
	return CORELEND_FAILURE_NONE;
}

static bool learn(struct scheduler *scheduler, struct job_id id, enum corelend_failure failure,
		  bool exact)
{
	struct sim_state *run = sim_of(scheduler);

	if (failure != CORELEND_FAILURE_CONFLICT)
		return false;
	if (run->learning_failures < run->request->costs->learning_failures) {
		run->learning_failures++;
		return true;
	}
	run->conflicts++;
	return false;
}

/* An unfinished job stops at once. It ends only with all the others, so none needs new times. */
static void end_job(struct scheduler *scheduler, struct job_id id, enum corelend_failure failure)
{
	struct sim_state *run = sim_of(scheduler);
	struct sim_worker *worker = run->lent[id.queue];
	struct sim_job *job = &worker->jobs[id.slot];
	uint32_t kept = 0;

	job->ended_ns = smaller(job->ended_ns, run->now_ns);
	worker->done_ns = larger(worker->done_ns, job->ended_ns);
	for (uint32_t position = 0; position < worker->load; position++)
		if (worker->order[position] != id.slot)
			worker->order[kept++] = worker->order[position];
	worker->load = kept;
}

const struct complete_ops sim_complete_ops = {
	.job_state = job_state,
	.predicts_call = predicts_call,
	.arguments_match = predicts_call,
	.await_job = await_job,
	.read_report = read_report,
	.commit_call = commit_call,
	.learn = learn,
	.end_job = end_job,
};
