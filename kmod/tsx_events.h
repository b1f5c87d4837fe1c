/* SPDX-License-Identifier: GPL-2.0 */
#ifndef CORELEND_TSX_EVENTS_H
#define CORELEND_TSX_EVENTS_H

#include <corelend/counters.h>
#include <linux/sched.h>
#include <linux/xarray.h>

/**
 * struct corelend_hardware - the perf events of one client's threads
 * @threads: by global thread number, so that slots which name one thread share its events
 * @count: how many there are, at most as many as the client has slots sampled
 */
struct corelend_hardware {
	struct xarray threads;
	unsigned int count;
};

void corelend_hardware_init(struct corelend_hardware *hardware);
void corelend_hardware_read(struct corelend_hardware *hardware, struct task_struct *task,
			    unsigned int most_threads, struct corelend_hardware_counts *counts);
void corelend_hardware_prune(struct corelend_hardware *hardware);
void corelend_hardware_clear(struct corelend_hardware *hardware);

#endif
