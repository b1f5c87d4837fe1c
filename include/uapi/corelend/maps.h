/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/*
 * The pinned BPF maps. The module's tracepoints carry their keys and values.
 *
 *   map        key                        value
 *   tasks      struct corelend_task_key   struct corelend_task_sample
 *   cpus       __u32, the CPU             struct corelend_cpu_sample
 *   decisions  __u32, the client's pid    struct corelend_decision_record
 *   sched      __u32, any process         struct corelend_sched_sample
 *
 * A client has one entry in "decisions" from when it is attached, and from its first sample one in
 * "tasks" for each slot up to the last that it ever used, as far as its owner's quota goes. They go
 * when it is released.
 *
 * A process has an entry in "sched" from when a scheduler tick finds it running until it exits. If
 * the map is full, one that has not been found running for long makes room. Its number and its user
 * are those of the initial namespaces.
 */
#ifndef _UAPI_CORELEND_MAPS_H
#define _UAPI_CORELEND_MAPS_H

#include <corelend/counters.h>
#include <corelend/decision.h>

#define CORELEND_BPFFS "/sys/fs/bpf"
#define CORELEND_MAP_DIRECTORY CORELEND_BPFFS "/corelend"

/* Entries in "tasks", which are allocated when the agent starts: about 5 MiB. */
#define CORELEND_MAX_TASKS 16384

/**
 * struct corelend_task_key - names one slot of one client
 * @pid: the client
 * @slot: the index in its channel
 */
struct corelend_task_key {
	__u32 pid;
	__u32 slot;
};

/**
 * struct corelend_decision_record - a client's latest decision
 * @time_ns: when it was made or withdrawn, on CLOCK_MONOTONIC
 * @decision: all zeroes when there is none
 * @reason: why it was made, or why there is none
 */
struct corelend_decision_record {
	__u64 time_ns;
	struct corelend_decision decision;
	char reason[CORELEND_REASON_SIZE];
};

/* Entries in "sched": so many for each possible CPU, and no fewer than the second number. */
#define CORELEND_PROCESSES_PER_CPU 256
#define CORELEND_MIN_PROCESSES 4096

#define CORELEND_NAME_SIZE 16
#define CORELEND_HOT_BITS 3
#define CORELEND_HOT_ADDRESSES (1 << CORELEND_HOT_BITS)

/* The thread is in sched_yield(); runs 64-bit code; has a real-time or deadline policy. */
#define CORELEND_TICK_YIELDS 1
#define CORELEND_TICK_64_BIT 2
#define CORELEND_TICK_REAL_TIME 4

/**
 * struct corelend_identity - which program a process is running, and for whom
 * @start_ns: when the process started, on CLOCK_BOOTTIME
 * @executions: changes when it calls exec
 * @uid: its real user
 * @gid: its real group
 * @name: of its main thread, terminated
 */
struct corelend_identity {
	__u64 start_ns;
	__u64 executions;
	__u32 uid;
	__u32 gid;
	char name[CORELEND_NAME_SIZE];
};

/**
 * struct corelend_tick - the thread that a CPU was running at a scheduler tick
 * @time_ns: when, on CLOCK_MONOTONIC
 * @born_ns: when the thread started, on the same clock
 * @run_ns: how long it has run
 * @wait_ns: how long it has waited on a run queue
 * @address: of its next instruction, or 0 if it was in the kernel
 * @pid: its process
 * @tid: the thread
 * @flags: CORELEND_TICK_* bits
 * @reserved: zero
 * @identity: of its process
 */
struct corelend_tick {
	__u64 time_ns;
	__u64 born_ns;
	__u64 run_ns;
	__u64 wait_ns;
	__u64 address;
	__u32 pid;
	__u32 tid;
	__u32 flags;
	__u32 reserved;
	struct corelend_identity identity;
};

/**
 * struct corelend_hot_address - a place in a program's code at which ticks often find it
 * @address: of the instruction
 * @lead: how many more ticks found it there than at the addresses that compete for this record
 */
struct corelend_hot_address {
	__u64 address;
	__u64 lead;
};

/**
 * struct corelend_sched_sample - how a process has used the CPUs since its last exec, or since_ns
 * @identity: as of the latest tick
 * @since_ns: its first tick, on CLOCK_MONOTONIC
 * @time_ns: its latest
 * @run_ns: how long its threads had run, each as of its own latest tick
 * @wait_ns: how long they had waited on a run queue
 * @spin_ns: the part of @run_ns that ended at ticks which found a thread spinning or yielding
 * @samples: how many ticks found it running
 * @spinning_samples: how many of them found it spinning or yielding
 * @spin_address: where it last spun, or 0
 * @flags: those of the latest tick
 * @announced: the BPF program's own: the agent was last told that it is busy
 * @window_ns: the same: since when it is being measured for that
 * @window_demand_ns: the same: the sum of @run_ns and @wait_ns at that time
 * @question_ns: the same: limits the rate at which its code is examined
 * @hot: in no order
 */
struct corelend_sched_sample {
	struct corelend_identity identity;
	__u64 since_ns;
	__u64 time_ns;
	__u64 run_ns;
	__u64 wait_ns;
	__u64 spin_ns;
	__u64 samples;
	__u64 spinning_samples;
	__u64 spin_address;
	__u32 flags;
	__u32 announced;
	__u64 window_ns;
	__u64 window_demand_ns;
	__u64 question_ns;
	struct corelend_hot_address hot[CORELEND_HOT_ADDRESSES];
};

#endif
