// SPDX-License-Identifier: MIT
#include "lib/speculate/parent/worker_pool.h"

#include <linux/futex.h>
#include <sched.h>
#include <string.h>

#include "lib/client/client.h"
#include "lib/speculate/shared/frozen.h"
#include "lib/speculate/parent/process_info.h"

/* A program that is back on a lent core this soon was pushed there, and the loan will end. */
#define STAY_NS (40 * MILLISECOND)

/* A killed worker is gone within a millisecond, unless other work has taken its core. */
#define EXIT_NAP_NS (100 * MICROSECOND)
#define NAPS_BEFORE_MOVING 8

/* A debugger can keep it for good, so the wait ends after some seconds. */
#define EXIT_NAPS 20000

static void write_off(struct inflight_job *inflight, enum corelend_failure failure)
{
	const struct commit *commit = &inflight->commit;

	for (uint32_t call = commit->call;
	     inflight->call && !inflight->warmup && call < inflight->calls; call++) {
		inflight->records[call]->failures[failure]++;
		failure = CORELEND_FAILURE_CANCELLED;
	}
	inflight->call = 0;
}

static void dismiss_worker(struct worker_pool *pool, struct worker_handle *handle)
{
	if (!handle->process.mailbox)
		return;
	for (size_t slot = 0; slot < JOB_SLOTS; slot++) {
		write_off(&handle->jobs[slot], CORELEND_FAILURE_WORKER_LOST);
		handle->jobs[slot].submitted = false;
	}
	spawn_kill(&handle->process);
	if (handle->process.pid && pool->dying_count < CORELEND_MAX_CPUS)
		pool->dying[pool->dying_count++] = handle->process.pid;
	handle->process.pid = 0;
	corelend_client_remove_worker(handle->channel_slot);
}

/* The heap reserves of the member that leaves are kept for the next to come. */
static void remove_handle(struct worker_pool *pool, struct worker_handle *handle)
{
	struct worker_handle *last = &pool->handles[--pool->count];

	for (size_t slot = 0; slot < JOB_SLOTS; slot++) {
		struct heap_reserve spare = handle->jobs[slot].heap_reserve;

		handle->jobs[slot] = last->jobs[slot];
		last->jobs[slot] = (struct inflight_job){ .heap_reserve = spare };
	}
	handle->cpu = last->cpu;
	handle->restart_after_ns = last->restart_after_ns;
	handle->frozen_epoch = last->frozen_epoch;
	handle->process = last->process;
	handle->channel_slot = last->channel_slot;
	last->restart_after_ns = 0;
	last->process = (struct worker_process){ 0 };
}

static bool worker_gone(struct worker_handle *handle)
{
	if (!handle->process.mailbox)
		return false;
	if (handle->process.pid && spawn_reap(handle->process.pid))
		handle->process.pid = 0;
	return !handle->process.pid || worker_pool_ended(handle) ||
	       handle->frozen_epoch != frozen.epoch;
}

void worker_pool_update(struct worker_pool *pool, const struct corelend_cpus *lent, bool placed)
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
	moved = memcmp(&mask, &pool->mask, sizeof(mask)) != 0;
	pool->mask = mask;

	for (size_t index = pool->dying_count; index--;)
		if (spawn_reap(pool->dying[index]))
			pool->dying[index] = pool->dying[--pool->dying_count];
	for (size_t index = pool->count; index--;) {
		struct worker_handle *handle = &pool->handles[index];
		__u64 *word = &wanted.words[handle->cpu / 64], bit = 1ULL << handle->cpu % 64;

		if (!(*word & bit) || moved || worker_gone(handle))
			dismiss_worker(pool, handle);
		if (!(*word & bit))
			remove_handle(pool, handle);
		*word &= ~bit;
	}
	for (size_t word = 0; word < CORELEND_MAX_CPUS / 64; word++)
		for (uint64_t bits = wanted.words[word]; bits; bits &= bits - 1)
			pool->handles[pool->count++].cpu = 64 * word + __builtin_ctzll(bits);
}

/* A worker has the lowest priority, so it is given our core, which we are about to leave idle. */
void worker_pool_dismiss(struct worker_pool *pool)
{
	const struct timespec nap = { .tv_nsec = EXIT_NAP_NS };
	const struct corelend_cpus none = { 0 };

	worker_pool_update(pool, &none, false);
	for (int naps = 0; pool->dying_count && naps < EXIT_NAPS; naps++) {
		for (size_t index = 0; naps == NAPS_BEFORE_MOVING && index < pool->dying_count;
		     index++)
			affinity_pin(pool->dying[index], sched_getcpu());
		SYSCALL(nanosleep, &nap, NULL);
		worker_pool_update(pool, &none, false);
	}
}

/*
 * To the scheduler a core that runs only SCHED_IDLE work is idle, so the program often wakes there
 * and starves its own worker, while the core that it came from stays empty.
 */
void worker_pool_migrate(struct worker_pool *pool, uint64_t now_ns)
{
	const struct worker_handle *handle = NULL;
	struct corelend_cpus mask = { 0 };
	int cpu = sched_getcpu();

	/* The first look comes at once, to have something to compare later masks with. */
	for (const struct worker_handle *one = pool->handles; one < pool->handles + pool->count;
	     one++)
		if (one->process.mailbox && one->process.pid &&
		    (one->cpu == cpu || (!handle && !pool->affinity.known)))
			handle = one;
	if (!handle || now_ns < pool->stay_until_ns)
		return;
	pool->stay_until_ns = now_ns + STAY_NS;
	if (SYSCALL(sched_getaffinity, 0, sizeof(mask), &mask) < 0 ||
	    memcmp(&mask, &pool->mask, sizeof(mask)) != 0 ||
	    !affinity_learn(&pool->affinity, &mask, handle->process.pid, handle->cpu, now_ns))
		return;
	if (handle->cpu != cpu) {
		pool->stay_until_ns = 0;
		return;
	}
	for (handle = pool->handles; handle < pool->handles + pool->count; handle++)
		mask.words[handle->cpu / 64] &= ~(1ULL << handle->cpu % 64);
	affinity_move(&pool->affinity, &mask);
}

enum corelend_obstacle worker_pool_start(struct worker_handle *handle)
{
	enum corelend_obstacle obstacle = process_admit_worker() ?:
						  spawn_worker(&handle->process, handle->cpu);

	if (obstacle)
		return obstacle;
	handle->frozen_epoch = frozen.epoch;
	handle->channel_slot = corelend_client_add_worker(handle->process.pid);
	return CORELEND_OBSTACLE_NONE;
}

static uint64_t time_left(const struct worker_handle *handle, const struct inflight_job *inflight,
			  uint64_t now_ns, uint64_t call_ns)
{
	const struct progress *progress = &handle->process.mailbox->progress;
	uint64_t job_ns = inflight->calls * call_ns, started_ns;

	if (!inflight->call || worker_pool_finished(handle, inflight))
		return 0;
	if (!worker_pool_started(handle, inflight))
		return job_ns;
	started_ns = smaller(__atomic_load_n(&progress->started_ns, __ATOMIC_RELAXED), now_ns);
	return job_ns - smaller(now_ns - started_ns, job_ns - 1);
}

void worker_pool_estimate(struct worker_pool *pool, uint64_t now_ns, uint64_t call_ns)
{
	for (struct worker_handle *handle = pool->handles; handle < pool->handles + pool->count;
	     handle++) {
		handle->busy_ns = 0;
		for (size_t slot = 0; handle->process.mailbox && slot < JOB_SLOTS; slot++)
			handle->busy_ns += time_left(handle, &handle->jobs[slot], now_ns, call_ns);
	}
}

static bool is_taken(const struct worker_handle *handle, const struct inflight_job *inflight)
{
	return inflight->call || (inflight->submitted && !worker_pool_finished(handle, inflight));
}

size_t worker_pool_load(struct worker_handle *handle)
{
	size_t load = 0;

	for (size_t slot = 0; slot < JOB_SLOTS; slot++) {
		struct inflight_job *inflight = &handle->jobs[slot];

		/* A job slot may lie unused for so long that its job's number comes round again. */
		inflight->submitted = is_taken(handle, inflight);
		if (inflight->submitted)
			load = larger(load, jobs_since(inflight->job,
						       handle->process.mailbox->submitted));
	}
	return load;
}

size_t worker_pool_free_job_slot(const struct worker_handle *handle)
{
	size_t slot = 0;

	while (handle->jobs[slot].submitted)
		slot++;
	return slot;
}

void worker_pool_submit(struct worker_handle *handle, size_t slot)
{
	struct mailbox *mailbox = handle->process.mailbox;

	handle->jobs[slot].job = mailbox->submitted;
	handle->jobs[slot].submitted = true;
	mailbox->queue[mailbox->submitted % JOB_SLOTS] = slot;
	/* The job before the count, and that before the flag's load; pairs with await_job(). */
	__atomic_store_n(&mailbox->submitted, next_job(mailbox->submitted), __ATOMIC_SEQ_CST);
	if (__atomic_load_n(&mailbox->progress.sleeping, __ATOMIC_SEQ_CST))
		SYSCALL(futex, &mailbox->submitted, FUTEX_WAKE, 1);
}

bool worker_pool_started(const struct worker_handle *handle, const struct inflight_job *inflight)
{
	const struct progress *progress = &handle->process.mailbox->progress;

	return job_counted(inflight->job, __atomic_load_n(&progress->started, __ATOMIC_RELAXED));
}

bool worker_pool_finished(const struct worker_handle *handle, const struct inflight_job *inflight)
{
	const struct progress *progress = &handle->process.mailbox->progress;

	/* The count before the report and the job slot; pairs with the worker's finish_job(). */
	return job_counted(inflight->job, __atomic_load_n(&progress->finished, __ATOMIC_ACQUIRE));
}

bool worker_pool_sleeps(const struct worker_handle *handle)
{
	return __atomic_load_n(&handle->process.mailbox->progress.sleeping, __ATOMIC_RELAXED);
}

bool worker_pool_ended(const struct worker_handle *handle)
{
	return __atomic_load_n(&handle->process.mailbox->progress.phase, __ATOMIC_RELAXED) ==
	       WORKER_ENDED;
}

bool worker_pool_begin_reading(const struct worker_handle *handle)
{
	struct mailbox *mailbox = handle->process.mailbox;

	/* The flag before the load of the phase; pairs with worker_end(). */
	__atomic_store_n(&mailbox->being_read, true, __ATOMIC_SEQ_CST);
	return __atomic_load_n(&mailbox->progress.phase, __ATOMIC_SEQ_CST) != WORKER_ENDED;
}

void worker_pool_end_reading(const struct worker_handle *handle)
{
	/* Our reads before the worker frees what they read; pairs with worker_end(). */
	__atomic_store_n(&handle->process.mailbox->being_read, false, __ATOMIC_RELEASE);
}

void worker_pool_end_job(struct worker_handle *handle, struct inflight_job *inflight,
			 enum corelend_failure failure)
{
	write_off(inflight, failure);
	if (worker_pool_finished(handle, inflight))
		return;
	/* A worker that starts the job just now and misses this sees it at its next check. */
	__atomic_store_n(&inflight->commit.job->cancelled, true, __ATOMIC_RELAXED);
	/* One that is only late is left to run until then, or it might never get warm. */
	if (!worker_pool_started(handle, inflight) || !handle->process.pid ||
	    failure == CORELEND_FAILURE_LATE)
		return;
	if (spawn_reap(handle->process.pid))
		handle->process.pid = 0;
	else
		SYSCALL(kill, handle->process.pid, ATTENTION_SIGNAL);
}
