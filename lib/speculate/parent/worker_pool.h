/* SPDX-License-Identifier: MIT */
/* The program's workers, one to each lent core, and the jobs that they hold. */
#ifndef CORELEND_SPECULATE_PARENT_WORKER_POOL_H
#define CORELEND_SPECULATE_PARENT_WORKER_POOL_H

#include <corelend/channel.h>

#include "lib/speculate/model/scheduler_ops.h"
#include "lib/speculate/parent/affinity.h"
#include "lib/speculate/parent/commit.h"
#include "lib/speculate/parent/spawn.h"

_Static_assert(MOST_QUEUED_JOBS == JOB_SLOTS && MOST_JOB_CALLS == MOST_CALLS,
	       "the scheduler's jobs fit the mailbox");

/**
 * struct inflight_job - what the program keeps of a job, besides the scheduler's struct queued_job
 * @number: its number in the mailbox
 * @commit: how far its calls are committed
 * @heap_reserve: outlasts the job and the worker, since only some calls may use the allocator
 * @records: for each of its calls, the function's
 */
struct inflight_job {
	uint32_t number;
	struct commit commit;
	struct corelend_reserve heap_reserve;
	struct corelend_function *records[MOST_CALLS];
};

/* A lent core, and its worker if @process has a mailbox. */
struct worker_handle {
	int cpu;
	uint64_t frozen_epoch;
	struct worker_process process;
	struct corelend_slot *channel_slot;
	struct inflight_job jobs[JOB_SLOTS];
};

/**
 * struct worker_pool - all zeroes at first
 * @mask: the program's affinity since before any worker; empty if the agent has placed it
 * @affinity: see affinity.h
 * @stay_until_ns: the program is not moved off a lent core before then
 * @dying_count: how many workers were killed and are not yet reaped
 * @dying: which
 * @queues: one for each lent core
 * @handles: by the index of their queue
 */
struct worker_pool {
	struct corelend_cpus mask;
	struct affinity affinity;
	uint64_t stay_until_ns;
	size_t dying_count;
	pid_t dying[CORELEND_MAX_CPUS];
	struct job_queues queues;
	struct worker_handle handles[CORELEND_MAX_CPUS];
};

/* Keeps the cores of @lent that the program may run on, and clears away dead workers. */
void worker_pool_update(struct worker_pool *pool, const struct corelend_cpus *lent, bool placed);

/* Ends every worker, and waits until it has been reaped. */
void worker_pool_dismiss(struct worker_pool *pool);

/* Moves the program off a lent core, if it is on one. Its affinity is the same afterwards. */
void worker_pool_migrate(struct worker_pool *pool, uint64_t now_ns);

/* Stops a job if it is unfinished, and counts its remaining calls as having had @failure. */
void worker_pool_end_job(struct worker_pool *pool, struct job_id id, enum corelend_failure failure);

enum corelend_obstacle worker_start(struct worker_handle *handle);
void worker_submit(struct worker_handle *handle, size_t slot);
bool worker_has_started(const struct worker_handle *handle, size_t slot);
bool worker_has_finished(const struct worker_handle *handle, size_t slot);
bool worker_is_asleep(const struct worker_handle *handle);
bool worker_has_ended(const struct worker_handle *handle);

/* When it started its latest job. */
uint64_t worker_started_ns(const struct worker_handle *handle);

/* These enclose a commit. The first returns false if the worker has ended and left no results. */
bool worker_begin_reading(const struct worker_handle *handle);
void worker_end_reading(const struct worker_handle *handle);

#endif
