// SPDX-License-Identifier: MIT
/* Has a job checked when the program reaches it, and committed if it is right. */
#include <sys/param.h>

#include "agent/loops/runner/control.h"
#include "agent/loops/runner/machine.h"
#include "agent/loops/runner/rounds.h"

/* The program waits for a check for this long, or for this part of its own stretch. */
#define CHECK_TIME (3 * MILLISECOND)
#define CHECK_FRACTION 3
#define LONGEST_CHECK (60 * MILLISECOND)

/* A job that has ended by itself answers at once. One that is still fetching pages may not. */
#define ANSWER_TIME (150 * MICROSECOND)

/* To check and commit a written page, with a margin. A few are the stack's, or opened ahead. */
#define PAGE_COST (10 * MICROSECOND)
#define FEW_PAGES 48

/* To replay a kB of the log of totals, with the same margin. */
#define UPDATE_COST 400

#define SHORT_PASS (16 * MILLISECOND)

/* Less than this is compared sooner than it is looked up. */
#define LEAST_PROTECTED_BYTES (512 * 1024UL)

/*
 * Grows whenever a page that was written is protected again, which hides that from other workers.
 */
static uint64_t protections;

void add_saving(int64_t saved_ns)
{
	rounds.round_saved_ns += saved_ns;
	rounds.level->record.saved_ns += saved_ns;
	runner.page->saved_ns += saved_ns;
}

uint64_t count_iterations(const struct worker *worker)
{
	const struct corelend_loop_worker *shared = worker->shared;

	return shared->answer.has_snapshot ?
		       saturating_delta(shared->job.snapshot_hits, shared->answer.hits) :
		       0;
}

static bool is_alone(void)
{
	rounds.process = obstacles_check();
	return !rounds.process.obstacle && rounds.process.is_running;
}

/*
 * A signal handler may have woken another thread before signals were blocked, so those are looked
 * at again.
 */
bool hold_program(void)
{
	return is_alone() && control_block() && (!rounds.process.has_threads || is_alone()) &&
	       runner.control.fs_base == rounds.fs_base &&
	       runner.control.gs_base == rounds.gs_base &&
	       runner.control.machine.registers[REG_RSP] == (greg_t)rounds.level->plain_stack;
}

/* Pages from the last pass also show in registers. That is likely only if passes are short. */
static bool may_have_old_pages(const struct worker *worker, const char *reg)
{
	const struct corelend_loop_answer *answer = &worker->shared->answer;
	const struct level *level = rounds.level;

	if (!rounds.is_fresh || worker->shared->job.flush)
		return false;
	if (reg && level_pass_ns(level) < SHORT_PASS)
		return true;
	return answer->conflict_count && (level->record.committed_jobs ||
					  answer->conflicts[0].kind <= CORELEND_CONFLICT_READ);
}

static void note_failure(struct worker *worker, bool was_in_time, const char *reg)
{
	const struct corelend_loop_answer *answer = &worker->shared->answer;
	struct level *level = rounds.level;
	bool follows_success = level->record.committed_jobs && !level->attempts;
	unsigned int watched_count = level->watched_count;

	/* Later jobs of a round fail whenever the loop ends sooner than was thought. */
	if (rounds.next_job > 1)
		return;
	if (!was_in_time) {
		remedies_after_delay(answer);
		/* The next will not wait for those instructions to be rewritten. */
		if (level->remedies.access_count > rounds.access_count)
			return;
		/* Longer jobs are no remedy if the last could not be as long as was wanted. */
		level->failures += level->least_job_ns == LONGEST_JOB ||
				   2 * rounds.stretch_ns < level->least_job_ns;
		level->least_job_ns = MIN(3 * rounds.stretch_ns, LONGEST_JOB);
		return;
	}
	if (may_have_old_pages(worker, reg)) {
		level->flushes = true;
		if (reg)
			start_afresh();
		return;
	}
	level->attempts++;
	diagnose(worker->shared, reg);
	/* The loop may have been entered again, so that the last two parks give no step. */
	if (level->watched_count != watched_count || follows_success)
		start_afresh();
	if (reg)
		observe_failure();
}

/* As with a loop that only fills memory, or only adds up. It is then given up. */
static bool costs_more_than(const struct worker *worker, uint64_t update_bytes, double worth_ns)
{
	uint64_t pages = __atomic_load_n(&worker->shared->answer.written_pages, __ATOMIC_RELAXED);
	uint64_t cost_ns = (pages > FEW_PAGES ? pages * PAGE_COST : 0) +
			   update_bytes / 1024 * UPDATE_COST;

	if (is_eager() || cost_ns <= worth_ns)
		return false;
	rounds.level->record.outcome = LOOP_COSTLY;
	rounds.level->failures = MOST_FAILURES;
	return true;
}

/* Names a register in which the job's snapshot differs from the parked program, or returns NULL. */
static const char *compare_registers(struct worker *worker)
{
	struct corelend_machine *snapshot = &worker->shared->answer.snapshot;

	if (!machine_complete(snapshot) || !machine_complete(&runner.control.machine))
		return "tiles";
	corelend_replace_placeholders(snapshot, &runner.control.machine,
				      worker->shared->job.placeholder);
	return machine_difference(&runner.control.machine, snapshot, rounds.level->loop);
}

static bool finish_job(struct worker *worker, bool checks, uint64_t timeout_ns)
{
	bool trusts = worker->protections == protections && !rounds.process.has_pinned_pages;

	worker->shared->actual = runner.control.machine;
	if (!worker_finish(worker, checks, trusts, timeout_ns))
		return false;
	if (worker->shared->answer.is_valid)
		worker->protections = protections;
	return true;
}

static bool may_commit(struct worker *worker)
{
	if (worker->shared->commit.call_bytes && !descriptors_allow_commit(worker->shared)) {
		rounds.level->remedies.ends_at_writes = true;
		return false;
	}
	/* A signal for the process may have woken another thread during the check. */
	return !rounds.process.has_threads || is_alone();
}

bool verify_job(struct worker *worker, uint64_t timeout_ns)
{
	return finish_job(worker, true, timeout_ns) && worker->shared->answer.is_valid &&
	       !compare_registers(worker) && may_commit(worker);
}

bool check_job(struct worker *worker)
{
	struct corelend_loop_answer *answer = &worker->shared->answer;
	uint64_t timeout_ns = MIN(CHECK_TIME + rounds.stretch_ns / CHECK_FRACTION, LONGEST_CHECK);
	/* Pairs with the worker's store, after that of the snapshot. */
	bool has_snapshot = __atomic_load_n(&answer->has_snapshot, __ATOMIC_ACQUIRE);
	const char *reg = has_snapshot ? compare_registers(worker) : NULL;
	/* A register may differ because of memory, so that is looked at once all the same. */
	bool checks = has_snapshot && (!reg || rounds.level->failures == 1), is_answered;

	if (observation(0)->hits != worker->shared->job.snapshot_hits ||
	    (checks && (costs_more_than(worker, 0, rounds.stretch_ns) || !hold_program()))) {
		worker_cancel(worker);
		return false;
	}
	/* Again, since a signal handler may have run before signals were blocked. */
	reg = checks ? compare_registers(worker) : reg;
	is_answered = finish_job(worker, checks, has_snapshot ? timeout_ns : ANSWER_TIME);
	if (is_answered) {
		rounds.level->record.dispatched += count_iterations(worker);
		runner.page->dispatched += count_iterations(worker);
	}
	/* Less than an iteration is worth a commit only if it is the loop's last. */
	if (!is_answered || !answer->is_valid || reg ||
	    (!count_iterations(worker) && answer->ending > CORELEND_ENDING_EXIT)) {
		note_failure(worker, is_answered && (has_snapshot || answer->ending), reg);
		return false;
	}
	/* The iteration at which the worker stopped counts too. */
	return !costs_more_than(worker, answer->update_bytes,
				(count_iterations(worker) + 1) * rounds.level->iteration_ns) &&
	       may_commit(worker);
}

void abandon_job(struct worker *worker)
{
	bool is_answered = finish_job(worker, false, CHECK_TIME);

	note_failure(worker, is_answered, NULL);
}

bool protect_inputs(struct worker *worker)
{
	const struct corelend_loop_answer *answer = &worker->shared->answer;
	size_t count = MIN(answer->reused_count, CORELEND_LOOP_REUSED_RANGES), bytes = 0;

	for (size_t index = 0; index < count; index++)
		bytes += answer->reused[index].end - answer->reused[index].start;
	if (bytes < (is_eager() ? 1 : LEAST_PROTECTED_BYTES) || rounds.process.has_filter ||
	    rounds.process.has_pinned_pages)
		return false;
	/* The pages that this worker trusts were found unwritten in this same park. */
	if (answer->reused_were_written)
		worker->protections = ++protections;
	if (protect_ranges(answer->reused, count))
		return true;
	protections++;
	return false;
}

void note_success(const struct worker *worker)
{
	struct level *level = rounds.level;
	uint64_t iterations = count_iterations(worker), busy_ns = worker->shared->answer.busy_ns;
	uint64_t delay_ns = saturating_delta(rounds.submitted_ns,
					     worker->shared->answer.snapshot_ns);
	double worth_ns = iterations * level->iteration_ns;

	add_saving(fmin(worth_ns, busy_ns));
	level->record.outcome = LOOP_GAINED;
	level->record.cause[0] = '\0';
	level->record.committed_jobs++;
	level->failures = level->attempts = level->backoffs = 0;
	level->least_job_ns /= 2;
	if (worker->shared->answer.ending == CORELEND_ENDING_FULL)
		level->most_job_ns = MAX(busy_ns * 3 / 4, LOOP_SHORTEST_JOB);
	observe_success();
	remedies_after_success(worker->shared);
	remedies_store(level);
	reserves_replace(worker->shared->job.reserve, worker->shared->answer.reserve);
	rounds.delay_ns += (fmin(delay_ns, rounds.stretch_ns / 2.0) - rounds.delay_ns) / 2;
	if (iterations > 1 && busy_ns)
		rounds.speed += (fmin(worth_ns / busy_ns, 1) - rounds.speed) / 2;
}

bool commit_job(struct worker *worker, struct corelend_loop_counter counter, uint64_t iterations,
		bool protects)
{
	struct corelend_loop_worker *shared = worker->shared;
	struct loop_record *record = &rounds.level->record;
	enum commit_result result;

	/* Beforehand, since the program may exit as soon as it has the job's state. */
	record->committed += iterations;
	runner.page->committed += iterations;
	runner.must_finish = shared->commit.call_bytes;
	result = control_commit(shared, rounds.slot, counter);
	/* Only now is it known that the program stayed parked while they were protected. */
	worker->protected = protects && result == COMMIT_DONE;
	protections += protects && result != COMMIT_DONE;
	if (result != COMMIT_DONE && !runner.ending) {
		if (shared->job.reserve.block)
			reserves_replace(shared->answer.reserve, shared->job.reserve);
		if (result == COMMIT_STOPPED && repeat_job(worker))
			iterations = saturating_delta(count_iterations(worker), iterations);
		else
			record->committed_jobs--;
		record->committed -= iterations;
		runner.page->committed -= iterations;
		if (!record->committed)
			record->outcome = LOOP_COSTLY;
		add_saving(-(int64_t)(iterations * rounds.level->iteration_ns));
	}
	runner.must_finish = false;
	return result == COMMIT_DONE;
}
