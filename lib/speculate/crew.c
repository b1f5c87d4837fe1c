// SPDX-License-Identifier: MIT
#include "lib/speculate/crew.h"

#include <linux/futex.h>

#include "lib/client/client.h"
#include "lib/speculate/host.h"
#include "lib/speculate/ledger.h"

static void dismiss_worker(struct crew *crew, struct member *member)
{
	if (!member->process.mailbox)
		return;
	spawn_kill(&member->process);
	if (member->process.pid && crew->dying_count < CORELEND_MAX_CPUS)
		crew->dying[crew->dying_count++] = member->process.pid;
	corelend_client_remove_worker(member->slot);
	for (size_t lane = 0; lane < LANES; lane++) {
		if (member->attempts[lane].call)
			member->attempts[lane].record->failures[CORELEND_FAILURE_WORKER_LOST]++;
		donation_release(&member->attempts[lane].donation);
	}
	*member = (struct member){ .cpu = member->cpu,
				   .restart_after_ns = member->restart_after_ns };
}

static bool worker_gone(struct member *member)
{
	if (!member->process.mailbox)
		return false;
	if (member->process.pid && spawn_reap(member->process.pid))
		member->process.pid = 0;
	return !member->process.pid || crew_ended(member);
}

void crew_update(struct crew *crew, const struct corelend_cpus *lent, bool placed)
{
	struct corelend_cpus wanted = { 0 };
	uint64_t any = 0;

	for (size_t word = 0; word < CORELEND_MAX_CPUS / 64; word++)
		any |= lent->words[word];
	/* A placed thread's mask is the agent's doing, and it lends within the program's own. */
	if (placed)
		wanted = *lent;
	else if (any)
		SYSCALL(sched_getaffinity, 0, sizeof(wanted), &wanted);
	for (size_t word = 0; word < CORELEND_MAX_CPUS / 64; word++)
		wanted.words[word] &= lent->words[word];

	for (size_t index = crew->dying_count; index--;)
		if (spawn_reap(crew->dying[index]))
			crew->dying[index] = crew->dying[--crew->dying_count];
	for (size_t index = crew->count; index--;) {
		struct member *member = &crew->members[index];
		__u64 *word = &wanted.words[member->cpu / 64], bit = 1ULL << member->cpu % 64;

		if (!(*word & bit) || worker_gone(member))
			dismiss_worker(crew, member);
		if (!(*word & bit))
			*member = crew->members[--crew->count];
		*word &= ~bit;
	}
	for (size_t word = 0; word < CORELEND_MAX_CPUS / 64; word++)
		for (uint64_t bits = wanted.words[word]; bits; bits &= bits - 1)
			crew->members[crew->count++] =
				(struct member){ .cpu = 64 * word + __builtin_ctzll(bits) };
}

bool crew_start(struct member *member)
{
	enum corelend_obstacle obstacle = host_admit_worker();

	ledger_obstacle(obstacle);
	if (obstacle || !spawn_worker(&member->process, member->cpu))
		return false;
	member->slot = corelend_client_add_worker(member->process.pid);
	return true;
}

size_t crew_load(const struct member *member)
{
	const struct mailbox *mailbox = member->process.mailbox;

	for (size_t load = LANES; mailbox && load; load--) {
		const struct attempt *attempt =
			&member->attempts[(mailbox->submitted + LANES - load) % LANES];

		if (attempt->call || (attempt->dispatched_at && !crew_finished(member, attempt)))
			return load;
	}
	return 0;
}

void crew_submit(struct member *member)
{
	struct mailbox *mailbox = member->process.mailbox;

	member->attempts[crew_next_lane(member)].job = mailbox->submitted;
	/* The job before the count, and that before the flag's load; pairs with await_job(). */
	__atomic_store_n(&mailbox->submitted, next_job(mailbox->submitted), __ATOMIC_SEQ_CST);
	if (__atomic_load_n(&mailbox->progress.sleeping, __ATOMIC_SEQ_CST))
		SYSCALL(futex, &mailbox->submitted, FUTEX_WAKE, 1);
}

bool crew_started(const struct member *member, const struct attempt *attempt)
{
	const struct progress *progress = &member->process.mailbox->progress;

	return job_counted(attempt->job, __atomic_load_n(&progress->started, __ATOMIC_RELAXED));
}

bool crew_finished(const struct member *member, const struct attempt *attempt)
{
	const struct progress *progress = &member->process.mailbox->progress;

	/* The count before the report and the lane; pairs with the worker's finish_job(). */
	return job_counted(attempt->job, __atomic_load_n(&progress->finished, __ATOMIC_ACQUIRE));
}

bool crew_ended(const struct member *member)
{
	return __atomic_load_n(&member->process.mailbox->progress.phase, __ATOMIC_RELAXED) ==
	       WORKER_ENDED;
}

void crew_settle(struct member *member, struct attempt *attempt)
{
	attempt->call = 0;
	if (crew_finished(member, attempt))
		return;
	/* A worker that starts the job just now and misses this sees it at its next check. */
	__atomic_store_n(&member->process.mailbox->jobs[attempt->job % LANES].cancelled, true,
			 __ATOMIC_RELAXED);
	if (!crew_started(member, attempt) || !member->process.pid)
		return;
	if (spawn_reap(member->process.pid))
		member->process.pid = 0;
	else
		SYSCALL(kill, member->process.pid, ATTENTION_SIGNAL);
}
