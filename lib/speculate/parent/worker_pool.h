/* SPDX-License-Identifier: MIT */
/* The program's workers, one to each lent core, and the jobs that they hold. */
#ifndef CORELEND_SPECULATE_PARENT_WORKER_POOL_H
#define CORELEND_SPECULATE_PARENT_WORKER_POOL_H

#include <corelend/channel.h>

#include "lib/speculate/parent/affinity.h"
#include "lib/speculate/parent/commit.h"
#include "lib/speculate/parent/spawn.h"

/* How long a sleeping worker may take to start a job, where an idle core is halted. */
#define WAKING_NS (300 * MICROSECOND)

/**
 * struct inflight_job - the program's record of a job
 * @call: the number of the next call that it predicts; 0 once it is settled
 * @calls: how many it predicts in all
 * @job: its number in the mailbox
 * @submitted: the job slot held a job when worker_pool_load() last looked, or has been given one since
 * @warmup: its calls are not to be committed; @call is the first of the job that follows it
 * @queued: other jobs were under way when it was dispatched
 * @commit: how far its calls are committed
 * @heap_reserve: outlasts the job and the worker, since only some calls may use the allocator
 * @records: for each of its calls, the function's
 */
struct inflight_job {
	uint64_t call;
	uint32_t calls;
	uint32_t job;
	bool submitted;
	bool warmup;
	bool queued;
	struct commit commit;
	struct heap_reserve heap_reserve;
	struct corelend_function *records[MOST_CALLS];
};

/* A lent core. Its worker is started when there is first a job for it. */
struct worker_handle {
	int cpu;
	uint64_t busy_ns; /* see worker_pool_estimate() */
	uint64_t restart_after_ns;
	uint64_t frozen_epoch;
	struct worker_process process;
	struct corelend_slot *channel_slot;
	struct inflight_job jobs[JOB_SLOTS];
};

struct worker_pool {
	size_t count;
	struct corelend_cpus
		mask; /* the program's since before any worker; empty if it is placed */
	struct affinity affinity;
	uint64_t stay_until_ns;
	size_t dying_count;
	pid_t dying[CORELEND_MAX_CPUS];
	struct worker_handle handles[CORELEND_MAX_CPUS];
};

/* Makes the members those of @lent that the program may run on, and clears away dead workers. */
void worker_pool_update(struct worker_pool *pool, const struct corelend_cpus *lent, bool placed);

/* Ends every worker, and waits until it has been reaped. */
void worker_pool_dismiss(struct worker_pool *pool);

/* Moves the program off a lent core, if it is on one. Its affinity is the same afterwards. */
void worker_pool_migrate(struct worker_pool *pool, uint64_t now_ns);

enum corelend_obstacle worker_pool_start(struct worker_handle *handle);

/* Works out how long each member needs for the jobs that it holds, if calls take @call_ns. */
void worker_pool_estimate(struct worker_pool *pool, uint64_t now_ns, uint64_t call_ns);

/* Returns how many jobs the member holds, counting from the oldest that is not yet done with. */
size_t worker_pool_load(struct worker_handle *handle);

/* The lowest, whose memory is likeliest to be warm. worker_pool_load() must have been below Job slots. */
size_t worker_pool_free_job_slot(const struct worker_handle *handle);

void worker_pool_submit(struct worker_handle *handle, size_t slot);
bool worker_pool_started(const struct worker_handle *handle, const struct inflight_job *inflight);
bool worker_pool_finished(const struct worker_handle *handle, const struct inflight_job *inflight);
bool worker_pool_sleeps(const struct worker_handle *handle);
bool worker_pool_ended(const struct worker_handle *handle);

/* These enclose a commit. The first returns false if the worker has ended and its results are gone. */
bool worker_pool_begin_reading(const struct worker_handle *handle);
void worker_pool_end_reading(const struct worker_handle *handle);

/* Ends an attempt, and stops its job if that is unfinished. Its remaining calls had @failure. */
void worker_pool_end_job(struct worker_handle *handle, struct inflight_job *inflight,
			 enum corelend_failure failure);

#endif
