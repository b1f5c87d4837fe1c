/* SPDX-License-Identifier: GPL-2.0 */
#ifndef CORELEND_TSX_EVENTS_H
#define CORELEND_TSX_EVENTS_H

#include <corelend/counters.h>
#include <linux/sched.h>
#include <linux/xarray.h>

#include "perf_queue.h"

/**
 * struct corelend_tsx_events - the perf events of one client's threads
 * @threads: by global thread number, so that slots which name one thread share its events
 * @queue: makes the calls on those
 * @count: how many there are, at most as many as the client has slots sampled
 */
struct corelend_tsx_events {
	struct xarray threads;
	struct corelend_perf_queue *queue;
	unsigned int count;
};

void corelend_tsx_events_init(struct corelend_tsx_events *hardware,
			      struct corelend_perf_queue *queue);
void corelend_tsx_events_read(struct corelend_tsx_events *hardware, struct task_struct *task,
			      unsigned int most_threads, struct corelend_hardware_counts *counts);
void corelend_tsx_events_refresh(struct corelend_tsx_events *hardware);
void corelend_tsx_events_clear(struct corelend_tsx_events *hardware);

#endif
