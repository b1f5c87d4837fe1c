/* SPDX-License-Identifier: GPL-2.0 */
#ifndef CORELEND_HOLD_H
#define CORELEND_HOLD_H

#include <linux/xarray.h>

#include "perf_queue.h"
#include "process.h"

/**
 * struct corelend_hold - what makes one client wait for its turn
 * @threads: those that have been held, by global thread number
 * @queue: makes the calls on their timers
 * @used_jiffies: when any last was
 */
struct corelend_hold {
	struct xarray threads;
	struct corelend_perf_queue *queue;
	unsigned long used_jiffies;
};

/* Callers of all but the last hold corelend_lease_lock. */
void corelend_hold_init(struct corelend_hold *hold, struct corelend_perf_queue *queue);
int corelend_hold_start(struct corelend_hold *hold, const struct corelend_process *process,
			struct netlink_ext_ack *extack);
void corelend_hold_end(struct corelend_hold *hold);
u32 corelend_hold_count_runnable(struct corelend_hold *hold, const struct corelend_process *process,
				 struct corelend_cpus *cpus);
void corelend_hold_prune(struct corelend_hold *hold);
void corelend_hold_clear(struct corelend_hold *hold);
void corelend_hold_exit(void);

#endif
