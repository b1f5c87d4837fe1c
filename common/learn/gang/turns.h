/* SPDX-License-Identifier: MIT */
/*
 * Chooses which processes run in a tick, so that all the busy threads of each have CPUs at once.
 * Those that have run least go first, and the others fill the CPUs that are left.
 */
#ifndef CORELEND_COMMON_LEARN_GANG_TURNS_H
#define CORELEND_COMMON_LEARN_GANG_TURNS_H

#include <corelend/decision.h>
#include <stdbool.h>

#include "common/units.h"

/* Long beside the cost of a change and of cold caches, and too short for a person to notice. */
#define GANG_TURN (40 * MILLISECOND)

#define GANG_SHORTEST_TICK (5 * MILLISECOND)

/* A process still counts as taking turns for this long after it last had a rival. */
#define GANG_RIVAL_MEMORY (200 * MILLISECOND)

/**
 * struct gang_member - one process; the caller keeps the first three up to date
 * @mask: the CPUs on which its busy threads may run
 * @width: how many CPUs it needs at once, or 0 while it sleeps
 * @spins: it may be made to wait; any other only takes up CPUs
 * @waits: the result: it is not this process's turn
 * @running: it had a turn in the last tick
 * @lead_ns: how much longer it has run than the awake process that has run least
 */
struct gang_member {
	struct corelend_cpus mask;
	unsigned int width;
	bool spins;
	bool waits, running;
	int64_t lead_ns;
};

/* Plans the tick that follows one of @elapsed_ns, and reorders @members. True if any must wait. */
bool gang_plan_turns(struct gang_member **members, size_t count, uint64_t elapsed_ns);

/* Whether @member waits in that plan, or another waits for it. */
bool gang_has_rival(struct gang_member *const *members, size_t count,
		    const struct gang_member *member);

/* How long a tick should be when no team has grown or shrunk for @steady_ns. */
uint64_t gang_tick(uint64_t steady_ns);

/* How many threads of one process were runnable in the last ticks, the latest first. */
struct gang_width {
	unsigned int runnable[6];
};

/* Adds a tick's count, and returns the width: as many as were runnable in two of those ticks. */
unsigned int gang_width_step(struct gang_width *width, unsigned int runnable, bool held);

#endif
