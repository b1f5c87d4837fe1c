/* SPDX-License-Identifier: GPL-2.0 */
#ifndef CORELEND_PERF_QUEUE_H
#define CORELEND_PERF_QUEUE_H

#include <linux/list.h>
#include <linux/uidgid.h>

struct corelend_perf_queue;

/**
 * struct corelend_perf_job - what is to be done with one thread's perf events
 * @update: creates, switches or reads them
 * @release: releases them, and may free the job
 * @link: in its queue while it waits there, and otherwise empty
 * @started: @update has been called
 * @retired: the next call is @release, which is the last
 *
 * The calls of one queue's jobs come one at a time, and nothing else may touch the events.
 */
struct corelend_perf_job {
	void (*update)(struct corelend_perf_job *job);
	void (*release)(struct corelend_perf_job *job);
	struct list_head link;
	bool started;
	bool retired;
};

#define CORELEND_PERF_JOB(job, update, release) \
	((struct corelend_perf_job){ update, release, LIST_HEAD_INIT((job).link) })

int corelend_perf_queue_init(void);
void corelend_perf_queue_exit(void);

void corelend_perf_queue_put(struct corelend_perf_queue *queue);
void corelend_perf_queue_update(struct corelend_perf_queue *queue, struct corelend_perf_job *job);
void corelend_perf_queue_retire(struct corelend_perf_queue *queue, struct corelend_perf_job *job);

/* Their callers hold corelend_lease_lock. */
struct corelend_perf_queue *corelend_perf_queue_get(kuid_t user);
void corelend_perf_queue_wait(struct corelend_perf_queue *queue);

#endif
