// SPDX-License-Identifier: MIT
/* Waits for the job that predicted the present call, commits it if it can, and learns if not. */
#include <sched.h>
#include <time.h>

#include "lib/client/client.h"
#include "lib/speculate/commit.h"
#include "lib/speculate/host.h"
#include "lib/speculate/policy.h"
#include "lib/speculate/runtime.h"

/*
 * A running worker is waited for this many mean calls, since calls are uneven and it has a head
 * start. When told always to dispatch, the allowance covers an emulator's turns between cores.
 */
#define PATIENCE_CALLS 2
#define PATIENCE_NS (20 * MICROSECOND)
#define ALWAYS_PATIENCE_CALLS 4
#define ALWAYS_PATIENCE_NS (400 * MILLISECOND)

/* The same, where the argument is not as predicted and only its padding can excuse that. */
#define ALWAYS_DOUBTFUL_NS (20 * MILLISECOND)

/* A job that has not started is waited for half a call, up to what waking its worker may take. */
#define WAKING_NS (200 * MICROSECOND)

/* A worker's first jobs fetch every page. Were they given up for that, it would never get warm. */
#define COLD_JOBS 16
#define COLD_PATIENCE_NS (2 * MILLISECOND)

/* A sleeper wakes late, and often on the worker's core, so waits this short are spent polling. */
#define POLL_NS (4 * MILLISECOND)
#define NAP_NS (100 * MICROSECOND)

/* A signal is held up for no longer than a scheduler might have held it. */
#define SIGNAL_DELAY_NS (10 * MILLISECOND)

/* So many failures that teach something count as start-up costs. Commits earn further ones. */
#define MOST_LESSONS 12

/* After this many failures in a row, bytes that only look touched may be the cause. */
#define MISSES_BEFORE_FLUSH 4

#define SMALLEST_DONATION (32 * KIB)

static bool signal_waits(const struct runtime *runtime)
{
	uint64_t pending = 0;

	SYSCALL(rt_sigpending, &pending, sizeof(pending));
	return pending & ~runtime->signals;
}

static bool is_cold(const struct attempt *attempt)
{
	return attempt->job < COLD_JOBS;
}

static enum corelend_failure await(const struct runtime *runtime, const struct member *member,
				   const struct attempt *attempt, bool exact, uint64_t since_ns)
{
	const struct timespec nap = { .tv_nsec = NAP_NS };
	uint64_t call_ns = runtime->call_ns[attempt->site];
	bool always = dispatches_always(runtime);
	uint64_t allowance_ns = exact ? ALWAYS_PATIENCE_NS : ALWAYS_DOUBTFUL_NS;
	uint64_t patience_ns = always ? ALWAYS_PATIENCE_CALLS * call_ns + allowance_ns :
					PATIENCE_CALLS * call_ns + PATIENCE_NS;
	uint64_t start_patience_ns = always ? patience_ns : smaller(call_ns / 2, WAKING_NS);

	if (is_cold(attempt)) {
		patience_ns += COLD_PATIENCE_NS;
		start_patience_ns += COLD_PATIENCE_NS;
	}
	/* Counting the turns as well bounds the wait in a program that has frozen its clock. */
	for (uint64_t least_ns = 0; !crew_finished(member, attempt); least_ns++) {
		uint64_t waited_ns = larger(host_now_ns() - since_ns, least_ns);

		if (crew_ended(member) || !member->process.pid)
			return CORELEND_FAILURE_WORKER_LOST;
		if (waited_ns > (crew_started(member, attempt) ? patience_ns : start_patience_ns) ||
		    (waited_ns > SIGNAL_DELAY_NS && signal_waits(runtime)))
			return CORELEND_FAILURE_LATE;
		if (waited_ns < POLL_NS && sched_getcpu() != member->cpu) {
			__builtin_ia32_pause();
		} else {
			SYSCALL(nanosleep, &nap, NULL);
			least_ns += NAP_NS;
		}
	}
	return CORELEND_FAILURE_NONE;
}

static bool arguments_match(const struct job *job, const struct call *call)
{
	uintptr_t start = (uintptr_t)call->args;
	uintptr_t end = start + smaller(call->size, PREDICTOR_WORDS * sizeof(uint64_t));

	for (size_t index = 0; index < WATCHED_PAGES; index++) {
		uintptr_t page = job->watched[index];
		const char *image = (const char *)&job->images[index];

		for (uintptr_t at = larger(page, start);
		     page && at < smaller(page + PAGE_BYTES, end); at++)
			if (image[at - page] != *(const char *)at)
				return false;
	}
	return true;
}

/* Returns whether later jobs will be set up differently for it. */
static bool learn_from(struct runtime *runtime, enum corelend_failure failure,
		       const struct commit *commit)
{
	uint64_t now = runtime->predictor.calls;
	bool changed = false;
	size_t wanted;

	switch (failure) {
	case CORELEND_FAILURE_CONFLICT:
		for (size_t index = 0; index < commit->conflict_count; index++)
			changed |= watch_conflict(&runtime->watches,
						  commit->conflicts[index].address, now);
		if (runtime->misses == MISSES_BEFORE_FLUSH)
			runtime->watches.epoch++;
		watch_sample(&runtime->watches, now);
		return changed;
	case CORELEND_FAILURE_REMAPPED:
		runtime->flush_epoch++;
		if (commit->remapped)
			watch_refuse(&runtime->watches, commit->remapped);
		return true;
	case CORELEND_FAILURE_KEPT_ALLOCATION:
		wanted = smaller(commit->report->heap_bytes, LARGEST_DONATION);
		wanted = smaller(larger(wanted + wanted / 2, SMALLEST_DONATION), LARGEST_DONATION);
		changed = wanted > runtime->donation_bytes;
		runtime->donation_bytes = larger(runtime->donation_bytes, wanted);
		return changed;
	case CORELEND_FAILURE_PROCESSOR_MODE:
		return true;
	case CORELEND_FAILURE_THREADS:
		runtime->spawn_after_ns = 1;
		return true;
	default:
		return false;
	}
}

static void log_attempt(struct runtime *runtime, const struct attempt *attempt, int64_t saved_ns,
			uint64_t now_ns)
{
	struct corelend_experience experience = {
		.state = attempt->state,
		.next_state = plan_state(runtime, attempt->site),
		.option = CORELEND_OPTION_DISPATCH,
		.steps = larger(runtime->predictor.calls - attempt->dispatched_at, 1),
		.saved_ns = saved_ns - (int64_t)runtime->unbilled_ns,
		.duration_ns = now_ns - attempt->dispatched_ns,
	};

	runtime->unbilled_ns = 0;
	if (!dispatches_always(runtime))
		policy_log(runtime->channel, &experience);
}

static void record_attempt(struct corelend_function *record, enum corelend_failure failure,
			   const struct commit *commit)
{
	if (failure)
		record->failures[failure]++;
	else
		record->committed++;
	if (failure == CORELEND_FAILURE_SYSTEM_CALL)
		record->system_call = commit->report->system_call;
	for (size_t index = 0;
	     failure == CORELEND_FAILURE_CONFLICT && index < commit->conflict_count; index++)
		ledger_conflict(record, commit->conflicts[index].address,
				commit->conflicts[index].written);
	record->pages_read = larger(record->pages_read, commit->pages_read);
}

void settle_cancel_all(struct runtime *runtime)
{
	for (size_t index = 0; index < runtime->crew.count; index++) {
		struct member *member = &runtime->crew.members[index];

		for (size_t lane = 0; lane < LANES; lane++) {
			if (member->attempts[lane].call) {
				member->attempts[lane]
					.record->failures[CORELEND_FAILURE_CANCELLED]++;
				crew_settle(member, &member->attempts[lane]);
			}
		}
	}
}

static uint64_t settle(struct runtime *runtime, struct member *member, size_t lane,
		       struct call *call)
{
	struct attempt *attempt = &member->attempts[lane];
	const struct mailbox *mailbox = member->process.mailbox;
	struct commit commit = {
		.job = &mailbox->jobs[lane],
		.report = &mailbox->progress.reports[lane],
		.lane = &mailbox->lanes[lane],
		.donation = &attempt->donation,
		.mappings = &runtime->mappings,
		.stack = call->stack,
	};
	/* The contents may differ in padding, so it is the check that passes judgement on them. */
	bool exact = arguments_match(commit.job, call), lesson;
	enum corelend_failure failure = CORELEND_FAILURE_MISPREDICTED;
	uint64_t since_ns = host_now_ns(), now_ns;

	if (commit.job->function == call->function && commit.job->args == call->args)
		failure = await(runtime, member, attempt, exact, since_ns) ?:
									     commit.report->failure;
	failure = failure ?: commit_job(&commit, &call->actions);
	call->committed = !failure;
	crew_settle(member, attempt);

	lesson = learn_from(runtime, failure, &commit);
	if (failure && !exact)
		failure = CORELEND_FAILURE_MISPREDICTED;
	if (lesson || failure == CORELEND_FAILURE_MISPREDICTED)
		settle_cancel_all(runtime);
	record_attempt(attempt->record, failure, &commit);
	attempt->record->saved_ns += failure ? 0 : (int64_t)runtime->call_ns[attempt->site];
	runtime->misses = failure ? runtime->misses + 1 : 0;
	now_ns = host_now_ns();
	if (!failure) {
		corelend_count(&corelend_client_counts()->calls_committed, 1);
		runtime->lessons -= runtime->lessons && !(attempt->job % MOST_LESSONS);
	} else if (lesson && runtime->lessons < MOST_LESSONS) {
		runtime->lessons++;
		runtime->unbilled_ns = 0;
		return now_ns - since_ns;
	}
	runtime->yield = share_update(runtime->yield, !failure);
	/* Warming up is a start-up cost too. */
	if (!failure && is_cold(attempt)) {
		runtime->unbilled_ns = 0;
		return now_ns - since_ns;
	}
	log_attempt(runtime, attempt,
		    (int64_t)((failure ? 0 : runtime->call_ns[attempt->site]) -
			      (now_ns - since_ns)),
		    now_ns);
	return now_ns - since_ns;
}

uint64_t settle_call(struct runtime *runtime, struct call *call)
{
	for (size_t index = 0; index < runtime->crew.count; index++) {
		struct member *member = &runtime->crew.members[index];

		for (size_t lane = 0; lane < LANES; lane++)
			if (member->attempts[lane].call == runtime->predictor.calls)
				return settle(runtime, member, lane, call);
	}
	return 0;
}
