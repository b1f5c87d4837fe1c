// SPDX-License-Identifier: MIT
#include "lib/speculate/parent/worker_pool.h"

#include <linux/futex.h>
#include <sched.h>
#include <string.h>

#include "lib/client/client.h"
#include "lib/speculate/shared/frozen.h"
#include "lib/speculate/shared/host.h"

/* A program that is back on a lent core this soon was pushed there, and the loan will end. */
#define STAY_NS (40 * MILLISECOND)

/* A killed worker is gone within a millisecond, unless other work has taken its core. */
#define EXIT_NAP_NS (100 * MICROSECOND)
#define NAPS_BEFORE_MOVING 8

/* A debugger can keep it for good, so the wait ends after some seconds. */
#define EXIT_NAPS 20000

static void write_off(struct attempt *attempt, enum corelend_failure failure)
{
	const struct commit *commit = &attempt->commit;

	for (uint32_t call = commit->call;
	     attempt->call && !attempt->warmup && call < attempt->calls; call++) {
		attempt->records[call]->failures[failure]++;
		failure = CORELEND_FAILURE_CANCELLED;
	}
	attempt->call = 0;
}

static void dismiss_worker(struct worker_pool *worker_pool, struct member *member)
{
	if (!member->process.mailbox)
		return;
	for (size_t job_slot = 0; job_slot < JOB_SLOTS; job_slot++) {
		write_off(&member->attempts[job_slot], CORELEND_FAILURE_WORKER_LOST);
		member->attempts[job_slot].submitted = false;
	}
	spawn_kill(&member->process);
	if (member->process.pid && worker_pool->dying_count < CORELEND_MAX_CPUS)
		worker_pool->dying[worker_pool->dying_count++] = member->process.pid;
	member->process.pid = 0;
	corelend_client_remove_worker(member->slot);
}

/* The heap reserves of the member that leaves are kept for the next to come. */
static void remove_member(struct worker_pool *worker_pool, struct member *member)
{
	struct member *last = &worker_pool->members[--worker_pool->count];

	for (size_t job_slot = 0; job_slot < JOB_SLOTS; job_slot++) {
		struct heap_reserve spare = member->attempts[job_slot].heap_reserve;

		member->attempts[job_slot] = last->attempts[job_slot];
		last->attempts[job_slot] = (struct attempt){ .heap_reserve = spare };
	}
	member->cpu = last->cpu;
	member->restart_after_ns = last->restart_after_ns;
	member->frozen_epoch = last->frozen_epoch;
	member->process = last->process;
	member->slot = last->slot;
	last->restart_after_ns = 0;
	last->process = (struct worker_process){ 0 };
}

static bool worker_gone(struct member *member)
{
	if (!member->process.mailbox)
		return false;
	if (member->process.pid && spawn_reap(member->process.pid))
		member->process.pid = 0;
	return !member->process.pid || worker_pool_ended(member) ||
	       member->frozen_epoch != frozen.epoch;
}

void worker_pool_update(struct worker_pool *worker_pool, const struct corelend_cpus *lent,
			bool placed)
{
	struct corelend_cpus mask = { 0 }, wanted;
	uint64_t any = 0;
	bool moved;

	for (size_t word = 0; word < CORELEND_MAX_CPUS / 64; word++)
		any |= lent->words[word];
	/* A placed thread's mask is the agent's doing, and it lends within the program's own. */
	if (any && !placed)
		SYSCALL(sched_getaffinity, 0, sizeof(mask), &mask);
	for (size_t word = 0; word < CORELEND_MAX_CPUS / 64; word++)
		wanted.words[word] = lent->words[word] & (placed ? UINT64_MAX : mask.words[word]);
	/* Perhaps to another cpuset, which leaves the workers behind. */
	moved = memcmp(&mask, &worker_pool->mask, sizeof(mask)) != 0;
	worker_pool->mask = mask;

	for (size_t index = worker_pool->dying_count; index--;)
		if (spawn_reap(worker_pool->dying[index]))
			worker_pool->dying[index] = worker_pool->dying[--worker_pool->dying_count];
	for (size_t index = worker_pool->count; index--;) {
		struct member *member = &worker_pool->members[index];
		__u64 *word = &wanted.words[member->cpu / 64], bit = 1ULL << member->cpu % 64;

		if (!(*word & bit) || moved || worker_gone(member))
			dismiss_worker(worker_pool, member);
		if (!(*word & bit))
			remove_member(worker_pool, member);
		*word &= ~bit;
	}
	for (size_t word = 0; word < CORELEND_MAX_CPUS / 64; word++)
		for (uint64_t bits = wanted.words[word]; bits; bits &= bits - 1)
			worker_pool->members[worker_pool->count++].cpu = 64 * word +
									 __builtin_ctzll(bits);
}

/* A worker has the lowest priority, so it is given our core, which we are about to leave idle. */
void worker_pool_dismiss(struct worker_pool *worker_pool)
{
	const struct timespec nap = { .tv_nsec = EXIT_NAP_NS };
	const struct corelend_cpus none = { 0 };

	worker_pool_update(worker_pool, &none, false);
	for (int naps = 0; worker_pool->dying_count && naps < EXIT_NAPS; naps++) {
		for (size_t index = 0;
		     naps == NAPS_BEFORE_MOVING && index < worker_pool->dying_count; index++)
			affinity_pin(worker_pool->dying[index], sched_getcpu());
		SYSCALL(nanosleep, &nap, NULL);
		worker_pool_update(worker_pool, &none, false);
	}
}

/*
 * To the scheduler a core that runs only SCHED_IDLE work is idle, so the program often wakes there
 * and starves its own worker, while the core that it came from stays empty.
 */
void worker_pool_migrate(struct worker_pool *worker_pool, uint64_t now_ns)
{
	const struct member *member = NULL;
	struct corelend_cpus mask = { 0 };
	int cpu = sched_getcpu();

	/* The first look comes at once, to have something to compare later masks with. */
	for (const struct member *one = worker_pool->members;
	     one < worker_pool->members + worker_pool->count; one++)
		if (one->process.mailbox && one->process.pid &&
		    (one->cpu == cpu || (!member && !worker_pool->affinity.known)))
			member = one;
	if (!member || now_ns < worker_pool->stay_until_ns)
		return;
	worker_pool->stay_until_ns = now_ns + STAY_NS;
	if (SYSCALL(sched_getaffinity, 0, sizeof(mask), &mask) < 0 ||
	    memcmp(&mask, &worker_pool->mask, sizeof(mask)) != 0 ||
	    !affinity_learn(&worker_pool->affinity, &mask, member->process.pid, member->cpu,
			    now_ns))
		return;
	if (member->cpu != cpu) {
		worker_pool->stay_until_ns = 0;
		return;
	}
	for (member = worker_pool->members; member < worker_pool->members + worker_pool->count;
	     member++)
		mask.words[member->cpu / 64] &= ~(1ULL << member->cpu % 64);
	affinity_move(&worker_pool->affinity, &mask);
}

enum corelend_obstacle worker_pool_start(struct member *member)
{
	enum corelend_obstacle obstacle = host_admit_worker() ?:
						  spawn_worker(&member->process, member->cpu);

	if (obstacle)
		return obstacle;
	member->frozen_epoch = frozen.epoch;
	member->slot = corelend_client_add_worker(member->process.pid);
	return CORELEND_OBSTACLE_NONE;
}

static uint64_t time_left(const struct member *member, const struct attempt *attempt,
			  uint64_t now_ns, uint64_t call_ns)
{
	const struct progress *progress = &member->process.mailbox->progress;
	uint64_t job_ns = attempt->calls * call_ns, started_ns;

	if (!attempt->call || worker_pool_finished(member, attempt))
		return 0;
	if (!worker_pool_started(member, attempt))
		return job_ns;
	started_ns = smaller(__atomic_load_n(&progress->started_ns, __ATOMIC_RELAXED), now_ns);
	return job_ns - smaller(now_ns - started_ns, job_ns - 1);
}

void worker_pool_estimate(struct worker_pool *worker_pool, uint64_t now_ns, uint64_t call_ns)
{
	for (struct member *member = worker_pool->members;
	     member < worker_pool->members + worker_pool->count; member++) {
		member->busy_ns = 0;
		for (size_t job_slot = 0; member->process.mailbox && job_slot < JOB_SLOTS;
		     job_slot++)
			member->busy_ns += time_left(member, &member->attempts[job_slot], now_ns,
						     call_ns);
	}
}

static bool is_taken(const struct member *member, const struct attempt *attempt)
{
	return attempt->call || (attempt->submitted && !worker_pool_finished(member, attempt));
}

size_t worker_pool_load(struct member *member)
{
	size_t load = 0;

	for (size_t job_slot = 0; job_slot < JOB_SLOTS; job_slot++) {
		struct attempt *attempt = &member->attempts[job_slot];

		/* A job slot may lie unused for so long that its job's number comes round again. */
		attempt->submitted = is_taken(member, attempt);
		if (attempt->submitted)
			load = larger(load,
				      jobs_since(attempt->job, member->process.mailbox->submitted));
	}
	return load;
}

size_t worker_pool_free_job_slot(const struct member *member)
{
	size_t job_slot = 0;

	while (member->attempts[job_slot].submitted)
		job_slot++;
	return job_slot;
}

void worker_pool_submit(struct member *member, size_t job_slot)
{
	struct mailbox *mailbox = member->process.mailbox;

	member->attempts[job_slot].job = mailbox->submitted;
	member->attempts[job_slot].submitted = true;
	mailbox->queue[mailbox->submitted % JOB_SLOTS] = job_slot;
	/* The job before the count, and that before the flag's load; pairs with await_job(). */
	__atomic_store_n(&mailbox->submitted, next_job(mailbox->submitted), __ATOMIC_SEQ_CST);
	if (__atomic_load_n(&mailbox->progress.sleeping, __ATOMIC_SEQ_CST))
		SYSCALL(futex, &mailbox->submitted, FUTEX_WAKE, 1);
}

bool worker_pool_started(const struct member *member, const struct attempt *attempt)
{
	const struct progress *progress = &member->process.mailbox->progress;

	return job_counted(attempt->job, __atomic_load_n(&progress->started, __ATOMIC_RELAXED));
}

bool worker_pool_finished(const struct member *member, const struct attempt *attempt)
{
	const struct progress *progress = &member->process.mailbox->progress;

	/* The count before the report and the job slot; pairs with the worker's finish_job(). */
	return job_counted(attempt->job, __atomic_load_n(&progress->finished, __ATOMIC_ACQUIRE));
}

bool worker_pool_sleeps(const struct member *member)
{
	return __atomic_load_n(&member->process.mailbox->progress.sleeping, __ATOMIC_RELAXED);
}

bool worker_pool_ended(const struct member *member)
{
	return __atomic_load_n(&member->process.mailbox->progress.phase, __ATOMIC_RELAXED) ==
	       WORKER_ENDED;
}

bool worker_pool_begin_reading(const struct member *member)
{
	struct mailbox *mailbox = member->process.mailbox;

	/* The flag before the load of the phase; pairs with worker_end(). */
	__atomic_store_n(&mailbox->being_read, true, __ATOMIC_SEQ_CST);
	return __atomic_load_n(&mailbox->progress.phase, __ATOMIC_SEQ_CST) != WORKER_ENDED;
}

void worker_pool_end_reading(const struct member *member)
{
	/* Our reads before the worker frees what they read; pairs with worker_end(). */
	__atomic_store_n(&member->process.mailbox->being_read, false, __ATOMIC_RELEASE);
}

void worker_pool_end_job(struct member *member, struct attempt *attempt,
			 enum corelend_failure failure)
{
	write_off(attempt, failure);
	if (worker_pool_finished(member, attempt))
		return;
	/* A worker that starts the job just now and misses this sees it at its next check. */
	__atomic_store_n(&attempt->commit.job->cancelled, true, __ATOMIC_RELAXED);
	/* One that is only late is left to run until then, or it might never get warm. */
	if (!worker_pool_started(member, attempt) || !member->process.pid ||
	    failure == CORELEND_FAILURE_LATE)
		return;
	if (spawn_reap(member->process.pid))
		member->process.pid = 0;
	else
		SYSCALL(kill, member->process.pid, ATTENTION_SIGNAL);
}
