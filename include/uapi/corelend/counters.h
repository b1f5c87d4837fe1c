/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/* What a program counts, and the samples in which the counts reach the agent. */
#ifndef _UAPI_CORELEND_COUNTERS_H
#define _UAPI_CORELEND_COUNTERS_H

#include <linux/types.h>

/* Transaction sites are folded into this many buckets, to show when one of them starves. */
#define CORELEND_SITES 8

/**
 * struct corelend_counts - running totals, which never decrease
 * @commits: outermost transactions committed
 * @aborts: transactions that the runtime restarted; a cancel is not one
 * @updates: commits that wrote memory; estimated by sampling on the uninstrumented path
 * @progress: units reported through corelend_progress()
 * @calls: calls of corelend_call()
 * @calls_dispatched: predicted calls handed to a worker
 * @calls_committed: calls whose result was taken from a worker
 * @site_commits: @commits, by the bucket of the transaction's place in the code
 * @samples: sampled attempts that reached their commit; the more, the surer @updates is
 * @logged_samples: those on a back end that logs accesses, over which the next three are summed
 * @sampled_reads: entries in their read sets
 * @sampled_writes: entries in their write sets
 * @sampled_ns: how long they took
 * @hardware_aborts: those of @aborts that were hardware transactions; the rest were software's
 */
struct corelend_counts {
	__u64 commits;
	__u64 aborts;
	__u64 updates;
	__u64 progress;
	__u64 calls;
	__u64 calls_dispatched;
	__u64 calls_committed;
	__u64 site_commits[CORELEND_SITES];
	__u64 samples;
	__u64 logged_samples;
	__u64 sampled_reads;
	__u64 sampled_writes;
	__u64 sampled_ns;
	__u64 hardware_aborts;
};

/* The task is a speculation worker, a child process of the client, and not one of its threads. */
#define CORELEND_TASK_WORKER 0x1

enum corelend_hardware_event {
	CORELEND_HARDWARE_STARTS,
	CORELEND_HARDWARE_COMMITS,
	CORELEND_HARDWARE_CONFLICTS,
	CORELEND_HARDWARE_CAPACITY,
	CORELEND_HARDWARE_COUNT
};

/**
 * struct corelend_hardware_counts - a thread's TSX events, scaled for multiplexing
 * @available: bit n is set when the count for enum corelend_hardware_event n is measured
 * @starts: hardware transactions begun
 * @commits: hardware transactions committed
 * @conflict_aborts: those that ended in a data conflict
 * @capacity_aborts: those that outgrew the cache
 */
struct corelend_hardware_counts {
	__u64 available;
	__u64 starts;
	__u64 commits;
	__u64 conflict_aborts;
	__u64 capacity_aborts;
};

/**
 * struct corelend_task_sample - one slot of a channel, and what the kernel knows of its task
 * @time_ns: when it was taken, on CLOCK_MONOTONIC
 * @tid: the task, as the agent's PID namespace numbers it; 0 when the slot is free or names a
 *       task that is not the client's, and then only @time_ns, @slots_used and @counts are set
 * @flags: CORELEND_TASK_*
 * @cpu: where the task last ran
 * @slots_used: how many slots its client wants sampled; more than are, past its owner's quota
 * @run_ns: how long the task has run
 * @wait_ns: how long it has waited on a run queue
 * @counts: the slot's totals, which include those of the threads that held it earlier
 * @hardware: the task's TSX events
 */
struct corelend_task_sample {
	__u64 time_ns;
	__u32 tid;
	__u32 flags;
	__u32 cpu;
	__u32 slots_used;
	__u64 run_ns;
	__u64 wait_ns;
	struct corelend_counts counts;
	struct corelend_hardware_counts hardware;
};

/**
 * struct corelend_cpu_sample - one CPU
 * @time_ns: when it was taken, on CLOCK_MONOTONIC; 0 for a CPU that is offline or absent
 * @idle_ns: how long the CPU has had nothing to run, waits for I/O included
 */
struct corelend_cpu_sample {
	__u64 time_ns;
	__u64 idle_ns;
};

#endif
