/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/*
 * The part of the channel for thread pools: what a program counts of them and of its parallel
 * regions, and the plan that it follows at the start of each. The plan stands for as long as the
 * decision page does. Each word of it is safe to act on alone, so it needs no sequence.
 */
#ifndef _UAPI_CORELEND_TEAMS_H
#define _UAPI_CORELEND_TEAMS_H

#include <corelend/decision.h>

#define CORELEND_TEAMS_VERSION 2

/* The last site stands for all later ones and for those of forks, and is never planned for. */
#define CORELEND_TEAM_SITES 128

/* A power of two, and enough to keep the probes short. */
#define CORELEND_TEAM_RULES 256

#define CORELEND_TEAM_PLACE_SIZE 56

/* Threads take these in turn, so that few count in the same cache line. */
#define CORELEND_TEAM_WAIT_COUNTERS 16

/* Later forks take the places of the earliest. */
#define CORELEND_TEAM_FORKS 256

#define CORELEND_POOLS 16
#define CORELEND_POOL_LIBRARY_SIZE 200

enum corelend_runtime {
	CORELEND_RUNTIME_NONE,
	CORELEND_RUNTIME_LIBGOMP,
	CORELEND_RUNTIME_LIBOMP, /* LLVM's or Intel's */
	CORELEND_RUNTIME_OPENBLAS, /* on threads of its own */
	CORELEND_RUNTIME_COUNT
};

#define CORELEND_POOL_STARTED 0x1 /* an OpenMP library has read its environment */
#define CORELEND_POOL_BOUND 0x2 /* it binds its threads to places */
#define CORELEND_POOL_DYNAMIC 0x4 /* it permits resizing from the start */
#define CORELEND_POOL_SIZED 0x8 /* the program has set its count of threads, or relies on it */
#define CORELEND_POOL_WAIT_SET 0x10 /* the user or the program chose how its threads wait */
#define CORELEND_POOL_WAIT_HIDDEN 0x20 /* its variable for that was not found, or is unusual */
#define CORELEND_POOL_UNSEEN 0x40 /* its calls cannot be followed */

#define CORELEND_POOL_WAIT_KEPT \
	(CORELEND_POOL_WAIT_SET | CORELEND_POOL_WAIT_HIDDEN | CORELEND_POOL_UNSEEN)

/**
 * struct corelend_pool - one loaded library; some of its counts may be lost
 * @runtime: an enum corelend_runtime; stored last
 * @flags: CORELEND_POOL_*
 * @threads: of its latest region that had several; until then, as many as it is known to have
 * @is_taken: 1 once a process has claimed the record
 * @regions: parallel regions, or calls that used its threads
 * @sleeping: those whose threads slept whenever they waited, for lack of CPUs
 * @alternating: those whose threads hardly spun, since another pool needed the CPUs in between
 * @pausing: those after which its threads hardly spun, since a pause was expected
 * @resized: regions, calls and answers to the program with fewer threads than its usual count
 * @library: the end of its path, terminated
 */
struct corelend_pool {
	__u32 runtime;
	__u32 flags;
	__u32 threads;
	__u32 is_taken;
	__u64 regions;
	__u64 sleeping;
	__u64 alternating;
	__u64 pausing;
	__u64 resized;
	char library[CORELEND_POOL_LIBRARY_SIZE];
} __attribute__((aligned(64)));

enum corelend_team_arm {
	CORELEND_ARM_STEADY, /* no trial was on */
	CORELEND_ARM_INCUMBENT,
	CORELEND_ARM_CHALLENGER,
	CORELEND_ARM_COUNT
};

/* Why a region was given fewer threads than it asked for, where its library would give more. */
enum corelend_team_cause {
	CORELEND_CAUSE_CPUS, /* the plan has no more for it */
	CORELEND_CAUSE_CHOICE, /* its rule, or the decision's threads */
	CORELEND_CAUSE_TRIAL,
	CORELEND_CAUSE_COUNT
};

/**
 * struct corelend_team_tally - running totals over regions that were timed
 * @regions: how many
 * @ns: from the start of each to its end
 * @long_ns: the part of @ns in regions that outlasted a slice of their trial
 */
struct corelend_team_tally {
	__u64 regions;
	__u64 ns;
	__u64 long_ns;
};

/**
 * struct corelend_team_site - regions alike in their code, their request and their loop's length
 * @key: the same in every run of the same build; stored last, and never 0
 * @requested: the team that they ask for
 * @most: the largest team that they may be given, or 0 if OpenMP does not permit resizing
 * @reserved: zero
 * @regions: how many were started
 * @resized: those that were given fewer threads than @requested
 * @resized_for: most of those again, by enum corelend_team_cause
 * @sleeping: those whose threads were told to sleep when they wait
 * @tallies: by enum corelend_team_arm; only regions whose size is open are timed
 * @place: the module's name and the offset of the region's code in it, terminated
 */
struct corelend_team_site {
	__u32 key;
	__u32 requested;
	__u32 most;
	__u32 reserved;
	__u64 regions;
	__u64 resized;
	__u64 resized_for[CORELEND_CAUSE_COUNT];
	__u64 sleeping;
	struct corelend_team_tally tallies[CORELEND_ARM_COUNT];
	char place[CORELEND_TEAM_PLACE_SIZE];
} __attribute__((aligned(64)));

/* A rule is a site's key in the upper half of a word, and these in the lower. */
#define CORELEND_RULE_SERIAL 0x1 /* give it a team of one */
#define CORELEND_RULE_ON_TRIAL 0x2 /* in the challenger's slices, do the opposite */

/**
 * struct corelend_team_plan - written by the agent
 * @cpus: how many the process can count on, or 0 to leave it untuned. Threads in excess of it sleep
 *        when they wait, and it limits teams while the decision's threads do not
 * @threads: the limit for pools that are resized without trials; all ones if the user asked for
 *           all threads, so that @cpus does not limit teams either
 * @fork_count: the forks that @cpus allows for
 * @spinners: this many threads spin even in excess of @cpus, until that has been measured
 * @trial_threads: the limit in the challenger's slices, or 0 for the same as in the others
 * @slice_ns: how long each side of a trial has at a time
 * @trial_end_ns: on CLOCK_MONOTONIC
 * @rules: a hash table, probed upwards from the key modulo its size until a word of 0
 */
struct corelend_team_plan {
	__u32 cpus;
	__u32 threads;
	__u32 fork_count;
	__u32 spinners;
	__u32 trial_threads;
	__u64 slice_ns;
	__u64 trial_end_ns;
	__u64 rules[CORELEND_TEAM_RULES];
} __attribute__((aligned(64)));

/**
 * struct corelend_teams - written by the program, but for @plan
 * @present: 1 once the process has a pool; stored after @cpus
 * @cpus: its affinity mask before any thread was bound to a place
 * @counting_threads: how many have taken one of @waits
 * @fork_count: how many forked descendants have had work, and could not join with their own channel
 * @forks: their IDs; they count here and follow @plan
 * @plan: see above
 * @pools: in no order
 * @waits: their sum grows at each barrier, ordered section, wait for tasks and threaded BLAS call;
 *         some may be lost
 * @sites: in order of first use
 */
struct corelend_teams {
	__u32 present;
	struct corelend_cpus cpus;
	__u32 counting_threads;
	__u32 fork_count;
	__u32 forks[CORELEND_TEAM_FORKS];
	struct corelend_team_plan plan;
	struct corelend_pool pools[CORELEND_POOLS];
	struct {
		__u64 count;
	} __attribute__((aligned(64))) waits[CORELEND_TEAM_WAIT_COUNTERS];
	struct corelend_team_site sites[CORELEND_TEAM_SITES];
};

#endif
