/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/*
 * An OpenMP program's part of the channel: what it counts of its parallel regions, and the plan
 * that it follows at the start of each. The plan stands for as long as the decision page does.
 * Each word of it is safe to act on alone, so it needs no sequence.
 */
#ifndef _UAPI_CORELEND_TEAMS_H
#define _UAPI_CORELEND_TEAMS_H

#include <corelend/decision.h>

#define CORELEND_TEAMS_VERSION 1

/* The last site stands for all that come after it, and is never planned for. */
#define CORELEND_TEAM_SITES 128

/* A power of two, and enough to keep the probes short. */
#define CORELEND_TEAM_RULES 256

#define CORELEND_TEAM_PLACE_SIZE 56

/* Threads take these in turn, so that few count in the same cache line. */
#define CORELEND_TEAM_WAIT_COUNTERS 16

#define CORELEND_TEAMS_PRESENT 0x1 /* the process has loaded libgomp */
#define CORELEND_TEAMS_BOUND 0x2 /* libgomp binds its threads to places */
#define CORELEND_TEAMS_WAIT_SET 0x4 /* the user chose how threads wait */
#define CORELEND_TEAMS_WAIT_HIDDEN 0x8 /* this libgomp's spin count was not found */
#define CORELEND_TEAMS_DYNAMIC 0x10 /* resizing is permitted from the start */

enum corelend_team_arm {
	CORELEND_ARM_STEADY, /* no trial was on */
	CORELEND_ARM_INCUMBENT,
	CORELEND_ARM_CHALLENGER,
	CORELEND_ARM_COUNT
};

/* Why a region was given fewer threads than it asked for, where libgomp would have given more. */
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
 * @unlimited: 1 if the user asked for all threads, so that @cpus does not limit teams
 * @spinners: this many threads spin even in excess of @cpus, until that has been measured
 * @trial_threads: the limit in the challenger's slices, or 0 for the same as in the others
 * @slice_ns: how long each side of a trial has at a time
 * @trial_end_ns: on CLOCK_MONOTONIC
 * @rules: a hash table, probed upwards from the key modulo its size until a word of 0
 */
struct corelend_team_plan {
	__u32 cpus;
	__u32 unlimited;
	__u32 spinners;
	__u32 trial_threads;
	__u64 slice_ns;
	__u64 trial_end_ns;
	__u64 rules[CORELEND_TEAM_RULES];
} __attribute__((aligned(64)));

/**
 * struct corelend_teams - written by the program, but for @plan
 * @flags: CORELEND_TEAMS_*; stored after @cpus
 * @cpus: its affinity mask before libgomp was loaded
 * @plan: see above
 * @waits: their sum grows at each barrier, ordered section and wait for tasks; some may be lost
 * @sites: in order of first use
 */
struct corelend_teams {
	__u32 flags;
	struct corelend_cpus cpus;
	struct corelend_team_plan plan;
	struct {
		__u64 count;
	} __attribute__((aligned(64))) waits[CORELEND_TEAM_WAIT_COUNTERS];
	struct corelend_team_site sites[CORELEND_TEAM_SITES];
};

#endif
