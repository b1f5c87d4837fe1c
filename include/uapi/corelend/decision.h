/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/* What the agent decides for a client. All zeroes is the untuned program. */
#ifndef _UAPI_CORELEND_DECISION_H
#define _UAPI_CORELEND_DECISION_H

#include <linux/types.h>

/*
 * The version of the channel's fixed part, the maps, and the messages on netlink and on the agent's
 * socket. Peers that differ do not talk. It does not change for a new section of the channel or a
 * new knob: each section has a version of its own, and struct corelend_knobs has room to spare.
 */
#define CORELEND_UAPI_VERSION 5

#define CORELEND_MAX_CPUS 1024

/* The size of a decision's reason, a sentence for people, with its terminator. */
#define CORELEND_REASON_SIZE 160

/* How long a decision stands once the agent stops renewing it. */
#define CORELEND_LEASE_MS 2000

#define CORELEND_MAX_BUDGET 20

enum corelend_backend {
	CORELEND_BACKEND_UNTUNED,
	CORELEND_BACKEND_LOCK,
	CORELEND_BACKEND_NOREC,
	CORELEND_BACKEND_TL2,
	CORELEND_BACKEND_TINYSTM,
	CORELEND_BACKEND_SWISSTM,
	CORELEND_BACKEND_HTM,
	CORELEND_BACKEND_HYBRID,
	CORELEND_BACKEND_COUNT
};

/* The back end that CORELEND_BACKEND_UNTUNED stands for. */
#define CORELEND_BACKEND_DEFAULT CORELEND_BACKEND_TINYSTM

/* Initialises an array of strings indexed by enum corelend_backend. */
#define CORELEND_BACKEND_NAMES \
	"untuned", "lock", "norec", "tl2", "tinystm", "swisstm", "htm", "hybrid"

enum corelend_capacity {
	CORELEND_CAPACITY_GIVE_UP,
	CORELEND_CAPACITY_DECREASE,
	CORELEND_CAPACITY_HALVE,
	CORELEND_CAPACITY_COUNT
};

#define CORELEND_CAPACITY_NAMES "giveup", "decrease", "halve"

enum corelend_placement {
	CORELEND_PLACEMENT_NONE,
	CORELEND_PLACEMENT_COMPACT,
	CORELEND_PLACEMENT_SPREAD,
	CORELEND_PLACEMENT_COUNT
};

#define CORELEND_PLACEMENT_NAMES "none", "compact", "spread"

enum corelend_dispatch {
	CORELEND_DISPATCH_LEARNED,
	CORELEND_DISPATCH_ALWAYS,
	CORELEND_DISPATCH_NEVER,
	CORELEND_DISPATCH_COUNT
};

#define CORELEND_DISPATCH_NAMES "learned", "always", "never"

enum corelend_gang {
	CORELEND_GANG_AUTO,
	CORELEND_GANG_OFF
};

#define CORELEND_GANG_NAMES "auto", "off"

enum corelend_resize {
	CORELEND_RESIZE_NO,
	CORELEND_RESIZE_YES
};

#define CORELEND_RESIZE_NAMES "no", "yes"

enum corelend_loops {
	CORELEND_LOOPS_AUTO,
	CORELEND_LOOPS_OFF
};

#define CORELEND_LOOPS_NAMES "auto", "off"

/* CPU n is bit n % 64 of word n / 64, as in the mask of sched_setaffinity(2). */
struct corelend_cpus {
	__u64 words[CORELEND_MAX_CPUS / 64];
};

#define CORELEND_MAX_KNOBS 16

/**
 * struct corelend_knobs - one word for each knob
 * @backend: an enum corelend_backend
 * @budget: attempts that a hardware transaction gets, or 0 for the runtime's default
 * @capacity: an enum corelend_capacity, what a capacity abort does to @budget
 * @threads: how many threads may run transactions at once, or 0 for all of them
 * @placement: an enum corelend_placement
 * @workers: how many cores are lent
 * @dispatch: an enum corelend_dispatch
 * @gang: an enum corelend_gang, whether processes that spin may take turns on the CPUs
 * @resize: an enum corelend_resize, whether BLAS and OpenMP may be given other thread counts
 * @loops: an enum corelend_loops, whether the agent looks for loops to run ahead by itself
 * @reserved: zero; a new knob takes the first, and the module carries it without knowing it
 */
struct corelend_knobs {
	__u32 backend;
	__u32 budget;
	__u32 capacity;
	__u32 threads;
	__u32 placement;
	__u32 workers;
	__u32 dispatch;
	__u32 gang;
	__u32 resize;
	__u32 loops;
	__u32 reserved[6];
};

/**
 * struct corelend_decision - how a client is to use the cores
 * @knobs: the configuration
 * @lent_cpus: the cores on which its workers may run, one worker to a core
 */
struct corelend_decision {
	struct corelend_knobs knobs;
	struct corelend_cpus lent_cpus;
};

#endif
