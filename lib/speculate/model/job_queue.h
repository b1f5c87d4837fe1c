/* SPDX-License-Identifier: MIT */
/* The scheduler's record of the jobs that each lent core holds. */
#ifndef CORELEND_SPECULATE_MODEL_JOB_QUEUE_H
#define CORELEND_SPECULATE_MODEL_JOB_QUEUE_H

#include <corelend/decision.h>

#include "lib/speculate/model/job_sizing.h"

/**
 * struct queued_job - predicted calls that follow each other. Calls have the predictor's numbers.
 * @call: the next of them; 0 once the job has ended
 * @number: how many jobs its queue had been given before it
 * @calls: how many it has in all
 * @committed: and how many of them have committed
 * @holds_slot: when last looked at, it had not ended or its worker had not finished it
 * @warmup: its calls are not to be committed; @call is the first of the job that follows it
 * @overlapped: other jobs were under way when it was submitted
 */
struct queued_job {
	uint64_t call;
	uint64_t number;
	uint32_t calls;
	uint32_t committed;
	bool holds_slot;
	bool warmup;
	bool overlapped;
};

/**
 * struct job_queue - one lent core's
 * @has_worker: a worker is started when there is first a job for it
 * @restart_after_ns: and no sooner than this
 * @busy_ns: how long the worker needs for @jobs, as last estimated
 * @submitted: how many jobs the queue has been given
 * @jobs: by slot
 */
struct job_queue {
	bool has_worker;
	uint64_t restart_after_ns;
	uint64_t busy_ns;
	uint64_t submitted;
	struct queued_job jobs[MOST_QUEUED_JOBS];
};

/* All zeroes from @count on, so a core is added by counting it. */
struct job_queues {
	size_t count;
	struct job_queue entries[CORELEND_MAX_CPUS];
};

/* Where a job is: the index of its queue, and its slot there. */
struct job_id {
	size_t queue;
	size_t slot;
};

/* For a worker that has gone, and its jobs with it. */
static inline void job_queue_clear(struct job_queue *queue)
{
	*queue = (struct job_queue){ .restart_after_ns = queue->restart_after_ns };
}

/* For a core that is no longer lent. The last queue takes its index. */
static inline void job_queues_remove(struct job_queues *queues, size_t index)
{
	struct job_queue *last = &queues->entries[--queues->count];

	queues->entries[index] = *last;
	*last = (struct job_queue){ 0 };
}

#endif
