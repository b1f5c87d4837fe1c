/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/*
 * The section of the transactional-memory runtime. A program's phases are too short for the agent
 * to follow, so the runtime tells them apart and switches by a table that the agent fills in. It
 * also logs its counters at short intervals, so that the agent can measure each phase by itself.
 */
#ifndef _UAPI_CORELEND_PHASES_H
#define _UAPI_CORELEND_PHASES_H

#include <corelend/channel_base.h>

#define CORELEND_PHASES_VERSION 1

/* Phases are numbered as they first run. The last number stands for all further ones too. */
#define CORELEND_PHASES 16

/* The usual length of a period, and enough of them for the longest time between two samples. */
#define CORELEND_PERIOD_NS 500000
#define CORELEND_PERIODS 384

/* Some of its transactions may belong to another phase. */
#define CORELEND_PERIOD_MIXED 0x1
/* A thread was found polling. */
#define CORELEND_PERIOD_POLLED 0x2
/* A thread has kept to other sites than those of the phase: the threads have different roles. */
#define CORELEND_PERIOD_ROLES 0x4

/**
 * struct corelend_period - a stretch of time in one phase and one configuration
 * @ended_ns: when it ended, on CLOCK_MONOTONIC, and the next one began
 * @choice: the configuration, from corelend_choice_pack()
 * @phase: its number
 * @flags: CORELEND_PERIOD_*
 * @totals: the sums over the slots at its end
 */
struct corelend_period {
	__u64 ended_ns;
	__u64 choice;
	__u32 phase;
	__u32 flags;
	struct corelend_counts totals;
};

/**
 * struct corelend_phases - the section
 * @choices: written by the agent. While the decision stands, an entry that is not 0 replaces its
 *           knobs for transactions in that phase
 * @loaded: set by the runtime when it is loaded, which may be long before any transaction
 * @logged: written by the program, after each period: how many there have been
 * @periods: period n is at n % CORELEND_PERIODS
 */
struct corelend_phases {
	__u64 choices[CORELEND_PHASES];
	__u64 loaded __attribute__((aligned(CORELEND_CACHE_LINE)));
	__u64 logged;
	struct corelend_period periods[CORELEND_PERIODS];
};

/* The knobs for transactions in one word, which is never 0 and is never seen half written. */
static inline __u64 corelend_choice_pack(const struct corelend_knobs *knobs)
{
	return (__u64)knobs->threads << 32 | (knobs->capacity & 0xff) << 24 |
	       (knobs->budget & 0xff) << 16 | (knobs->backend & 0xff) << 8 | 1;
}

static inline void corelend_choice_unpack(__u64 choice, struct corelend_knobs *knobs)
{
	knobs->threads = choice >> 32;
	knobs->capacity = (__u8)(choice >> 24);
	knobs->budget = (__u8)(choice >> 16);
	knobs->backend = (__u8)(choice >> 8);
}

#endif
