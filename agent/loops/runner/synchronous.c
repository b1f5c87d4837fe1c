// SPDX-License-Identifier: MIT
/*
 * Jobs that start from the program's true state, while the program waits for them to end.
 *
 * A loop that allocates or prints leaves dead values behind, such as pointers, and a warm-up cannot
 * know what libc would have left. So a bridge runs the program's last iterations before a job. It
 * takes over the same functions as that job's warm-up, and so leaves the same values.
 *
 * A commit that has stopped at a call has made the calls before it. A repetition of the job then
 * gives the program the state that goes with those.
 */
#include <sys/param.h>

#include "agent/loops/runner/control.h"
#include "agent/loops/runner/rounds.h"
#include "common/clock.h"

#define SHORTEST_POLL (25 * MICROSECOND)
#define LONGEST_POLL MILLISECOND

/* Signals are blocked meanwhile. The first time is for the pages that a bridge fetches. */
#define BRIDGE_TIME (10 * MILLISECOND)
#define BRIDGE_FACTOR 3
/* One for each cause that remedies_after_bridge() knows, and one more. */
#define BRIDGE_ATTEMPTS 3

/* The job has run before, so only a worker that has died or gets no CPU takes this long. */
#define REPETITION_TIME (20 * SECOND)
#define REPETITIONS 3

/* The program is told to wait on after each such time. */
#define CHECK_TIME (10 * MILLISECOND)

static void describe_from_here(struct worker *worker, struct corelend_reserve reserve,
			       uint64_t open_descriptors)
{
	struct corelend_loop_job *job = &worker->shared->job;

	describe_job(worker);
	job->reserve = reserve;
	job->open_descriptors = open_descriptors;
	job->snapshot_hits = job->start.hits = runner.control.counters[rounds.slot].hits;
	job->start.machine = runner.control.machine;
	job->start.image_count = 0;
}

/* Returns whether it may be committed. */
static bool run(struct worker *worker, bool defers_totals, uint64_t timeout_ns)
{
	const __u32 *ending = &worker->shared->answer.ending;
	uint64_t began_ns = monotonic_ns(), waited_ns = 0;

	if (!submit_job(worker, defers_totals))
		return false;
	while (__atomic_load_n(ending, __ATOMIC_RELAXED) == CORELEND_ENDING_NOT_YET) {
		if (waited_ns > timeout_ns || !control_keep_parked() ||
		    !runner_sleep(MIN(MAX(waited_ns / 8, SHORTEST_POLL), LONGEST_POLL))) {
			worker_cancel(worker);
			return false;
		}
		waited_ns = monotonic_ns() - began_ns;
	}
	for (bool is_late = true; is_late && control_keep_parked();) {
		is_late = !worker_has_answered(worker) && monotonic_ns() - began_ns < timeout_ns;
		if (verify_job(worker, CHECK_TIME))
			return true;
	}
	worker_cancel(worker);
	return false;
}

static enum commit_result commit(struct worker *worker, uint64_t limit)
{
	struct corelend_loop_worker *shared = worker->shared;
	enum commit_result result = control_commit(
		shared, rounds.slot, (struct corelend_loop_counter){ shared->answer.hits, limit });

	if (result == COMMIT_DONE)
		reserves_replace(shared->job.reserve, shared->answer.reserve);
	return result;
}

bool run_bridge(const struct worker *worker)
{
	const struct corelend_loop_job *job = &worker->shared->job;
	double bridge_ns = (job->snapshot_hits - job->bridge_hits) * rounds.level->iteration_ns;
	struct worker *helper = workers_find_helper();
	enum commit_result result;
	bool is_right = false;

	if (!helper || !hold_program())
		return false;
	for (int attempt = 0; !is_right && attempt < BRIDGE_ATTEMPTS; attempt++) {
		if (attempt && (!workers_find_helper() || !helper->shared->answer.conflict_count))
			return false;
		if (attempt)
			remedies_after_bridge(helper->shared);
		describe_from_here(helper, job->bridge_reserve,
				   job->reads_files ? descriptors_in_use() : 0);
		helper->shared->job.end_hits = job->snapshot_hits;
		helper->shared->job.flush |= attempt > 0;
		is_right = run(helper, true, BRIDGE_TIME + BRIDGE_FACTOR * bridge_ns);
	}
	if (!is_right)
		return false;
	remedies_after_success(helper->shared);
	runner.must_finish = helper->shared->commit.call_bytes;
	result = commit(helper, job->snapshot_hits);
	if (result == COMMIT_STOPPED && repeat_job(helper))
		control_set_limit(rounds.slot, job->snapshot_hits);
	runner.must_finish = false;
	return result == COMMIT_DONE;
}

bool repeat_job(struct worker *worker)
{
	struct corelend_loop_worker *shared = worker->shared;
	struct corelend_reserve reserve = shared->job.reserve;
	struct corelend_loop_failure failure = runner.control.failure;
	uint64_t open_descriptors = shared->answer.open_descriptors;

	for (int attempt = 0; attempt < REPETITIONS && worker_has_answered(worker); attempt++) {
		describe_from_here(worker, reserve, open_descriptors);
		shared->job.failure = failure;
		shared->job.flush = true;
		if (run(worker, false, REPETITION_TIME) && shared->answer.has_met_failure &&
		    commit(worker, 0) == COMMIT_DONE)
			return true;
	}
	reserves_replace(reserve, (struct corelend_reserve){ 0 });
	return false;
}
