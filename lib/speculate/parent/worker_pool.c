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

static void count_failures(struct worker_pool *pool, struct job_id id,
			   enum corelend_failure failure)
{
	const struct queued_job *job = &pool->queues.entries[id.queue].jobs[id.slot];
	const struct inflight_job *inflight = &pool->handles[id.queue].jobs[id.slot];

	for (uint32_t call = job->committed; job->call && !job->warmup && call < job->calls;
	     call++) {
		inflight->records[call]->failures[failure]++;
		failure = CORELEND_FAILURE_CANCELLED;
	}
}

static void dismiss_worker(struct worker_pool *pool, size_t index)
{
	struct worker_handle *handle = &pool->handles[index];

	if (!handle->process.mailbox)
		return;
	for (size_t slot = 0; slot < JOB_SLOTS; slot++)
		count_failures(pool, (struct job_id){ index, slot }, CORELEND_FAILURE_WORKER_LOST);
	job_queue_clear(&pool->queues.entries[index]);
	spawn_kill(&handle->process);
	if (handle->process.pid && pool->dying_count < CORELEND_MAX_CPUS)
		pool->dying[pool->dying_count++] = handle->process.pid;
	handle->process.pid = 0;
	corelend_client_remove_worker(handle->channel_slot);
}

/* The heap reserves of the core that goes are kept for the next to come. */
static void remove_core(struct worker_pool *pool, size_t index)
{
	struct worker_handle *handle = &pool->handles[index];
	struct worker_handle *last = &pool->handles[pool->queues.count - 1];

	job_queues_remove(&pool->queues, index);
	for (size_t slot = 0; slot < JOB_SLOTS; slot++) {
		struct corelend_reserve spare = handle->jobs[slot].heap_reserve;

		handle->jobs[slot] = last->jobs[slot];
		last->jobs[slot] = (struct inflight_job){ .heap_reserve = spare };
	}
	handle->cpu = last->cpu;
	handle->frozen_epoch = last->frozen_epoch;
	handle->process = last->process;
	handle->channel_slot = last->channel_slot;
	last->process = (struct worker_process){ 0 };
}

static bool worker_gone(struct worker_handle *handle)
{
	if (!handle->process.mailbox)
		return false;
	if (handle->process.pid && spawn_reap(handle->process.pid))
		handle->process.pid = 0;
	return !handle->process.pid || worker_has_ended(handle) ||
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
	for (size_t index = pool->queues.count; index--;) {
		struct worker_handle *handle = &pool->handles[index];
		__u64 *word = &wanted.words[handle->cpu / 64], bit = 1ULL << handle->cpu % 64;

		if (!(*word & bit) || moved || worker_gone(handle))
			dismiss_worker(pool, index);
		if (!(*word & bit))
			remove_core(pool, index);
		*word &= ~bit;
	}
	for (size_t word = 0; word < CORELEND_MAX_CPUS / 64; word++)
		for (uint64_t bits = wanted.words[word]; bits; bits &= bits - 1)
			pool->handles[pool->queues.count++].cpu = 64 * word + __builtin_ctzll(bits);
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
	for (const struct worker_handle *one = pool->handles;
	     one < pool->handles + pool->queues.count; one++)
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
	for (handle = pool->handles; handle < pool->handles + pool->queues.count; handle++)
		mask.words[handle->cpu / 64] &= ~(1ULL << handle->cpu % 64);
	affinity_move(&pool->affinity, &mask);
}

enum corelend_obstacle worker_start(struct worker_handle *handle)
{
	enum corelend_obstacle obstacle = process_admit_worker() ?:
						  spawn_worker(&handle->process, handle->cpu);

	if (obstacle)
		return obstacle;
	handle->frozen_epoch = frozen.epoch;
	handle->channel_slot = corelend_client_add_worker(handle->process.pid);
	return CORELEND_OBSTACLE_NONE;
}

void worker_submit(struct worker_handle *handle, size_t slot)
{
	struct mailbox *mailbox = handle->process.mailbox;

	handle->jobs[slot].number = mailbox->submitted;
	mailbox->queue[mailbox->submitted % JOB_SLOTS] = slot;
	/* The job before the count, and that before the flag's load; pairs with await_job(). */
	__atomic_store_n(&mailbox->submitted, next_job(mailbox->submitted), __ATOMIC_SEQ_CST);
	if (__atomic_load_n(&mailbox->progress.sleeping, __ATOMIC_SEQ_CST))
		SYSCALL(futex, &mailbox->submitted, FUTEX_WAKE, 1);
}

bool worker_has_started(const struct worker_handle *handle, size_t slot)
{
	const struct progress *progress = &handle->process.mailbox->progress;

	return job_counted(handle->jobs[slot].number,
			   __atomic_load_n(&progress->started, __ATOMIC_RELAXED));
}

bool worker_has_finished(const struct worker_handle *handle, size_t slot)
{
	const struct progress *progress = &handle->process.mailbox->progress;

	/* The count before the report and the job slot; pairs with the worker's finish_job(). */
	return job_counted(handle->jobs[slot].number,
			   __atomic_load_n(&progress->finished, __ATOMIC_ACQUIRE));
}

bool worker_is_asleep(const struct worker_handle *handle)
{
	return __atomic_load_n(&handle->process.mailbox->progress.sleeping, __ATOMIC_RELAXED);
}

bool worker_has_ended(const struct worker_handle *handle)
{
	return __atomic_load_n(&handle->process.mailbox->progress.phase, __ATOMIC_RELAXED) ==
	       WORKER_ENDED;
}

bool worker_begin_reading(const struct worker_handle *handle)
{
	struct mailbox *mailbox = handle->process.mailbox;

	/* The flag before the load of the phase; pairs with worker_end(). */
	__atomic_store_n(&mailbox->being_read, true, __ATOMIC_SEQ_CST);
	return __atomic_load_n(&mailbox->progress.phase, __ATOMIC_SEQ_CST) != WORKER_ENDED;
}

void worker_end_reading(const struct worker_handle *handle)
{
	/* Our reads before the worker frees what they read; pairs with worker_end(). */
	__atomic_store_n(&handle->process.mailbox->being_read, false, __ATOMIC_RELEASE);
}

uint64_t worker_started_ns(const struct worker_handle *handle)
{
	return __atomic_load_n(&handle->process.mailbox->progress.started_ns, __ATOMIC_RELAXED);
}

void worker_pool_end_job(struct worker_pool *pool, struct job_id id, enum corelend_failure failure)
{
	struct worker_handle *handle = &pool->handles[id.queue];

	count_failures(pool, id, failure);
	if (worker_has_finished(handle, id.slot))
		return;
	/* A worker that starts the job just now and misses this sees it at its next check. */
	__atomic_store_n(&handle->process.mailbox->jobs[id.slot].cancelled, true, __ATOMIC_RELAXED);
	/* One that is only late is left to run until then, or it might never get warm. */
	if (!worker_has_started(handle, id.slot) || !handle->process.pid ||
	    failure == CORELEND_FAILURE_LATE)
		return;
	if (spawn_reap(handle->process.pid))
		handle->process.pid = 0;
	else
		SYSCALL(kill, handle->process.pid, ATTENTION_SIGNAL);
}
