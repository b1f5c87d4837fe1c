/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/*
 * The pinned BPF maps. The module's tracepoints carry their keys and values.
 *
 *   map        key                        value
 *   tasks      struct corelend_task_key   struct corelend_task_sample
 *   cpus       __u32, the CPU             struct corelend_cpu_sample
 *   decisions  __u32, the client's pid    struct corelend_decision_record
 *
 * A client has one entry in "decisions" from when it is attached, and from its first sample one in
 * "tasks" for each slot up to the last that it ever used, as far as its owner's quota goes. They go
 * when it is released.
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

#endif
