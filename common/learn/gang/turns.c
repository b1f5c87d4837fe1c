// SPDX-License-Identifier: MIT
#include "common/learn/gang/turns.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* A process keeps its turn until it is this far ahead, having begun as far behind. */
#define RUNNING_BONUS (GANG_TURN / 2)

/* Bounds what a process can save up by sleeping, and what it owes for using spare CPUs. */
#define MOST_CREDIT (RUNNING_BONUS + MILLISECOND)
#define MOST_LEAD (2 * GANG_TURN)

/* A tick stalls a running team for 0.1 to 0.2 ms, so ticks lengthen while nothing changes. */
#define STEADY_PER_TICK 6
#define LONGEST_TICK (GANG_TURN / 2)

static unsigned int count_cpus(const struct corelend_cpus *cpus)
{
	unsigned int count = 0;

	for (size_t word = 0; word < ARRAY_SIZE(cpus->words); word++)
		count += cpus->words[word] ? __builtin_popcountll(cpus->words[word]) : 0;
	return count;
}

static unsigned int count_common(const struct corelend_cpus *one, struct corelend_cpus other)
{
	for (size_t word = 0; word < ARRAY_SIZE(other.words); word++)
		other.words[word] &= one->words[word];
	return count_cpus(&other);
}

/* Whether @cpus suffice for those of @members that run, and can run nowhere else. */
static bool has_room(struct gang_member *const *members, size_t count,
		     const struct corelend_cpus *cpus)
{
	unsigned int needed = 0;

	for (size_t index = 0; index < count; index++) {
		const struct gang_member *member = members[index];
		unsigned int own = member->waits ? 0 : count_cpus(&member->mask);

		if (own && count_common(cpus, member->mask) == own)
			needed += MIN(member->width, own);
	}
	return needed <= count_cpus(cpus);
}

/*
 * Whether the last of @members may run beside those before it. The test of each mask that meets its
 * own is Hall's condition, and is exact for masks that are nested or apart.
 */
static bool may_run(struct gang_member *const *members, size_t count)
{
	const struct gang_member *last = members[count - 1];
	bool fits = has_room(members, count, &last->mask), has_rival = false;

	for (size_t index = 0; index < count - 1; index++) {
		const struct gang_member *other = members[index];
		struct corelend_cpus both = last->mask;

		if (other->waits || !other->width || !count_common(&other->mask, both))
			continue;
		/* Two serial phases lose nothing by sharing a CPU. */
		has_rival |= other->spins && (other->width > 1 || last->width > 1);
		for (size_t word = 0; word < ARRAY_SIZE(both.words); word++)
			both.words[word] |= other->mask.words[word];
		if (fits && memcmp(&both, &last->mask, sizeof(both)))
			fits = has_room(members, count, &both);
	}
	return fits || !has_rival;
}

static void charge(struct gang_member **members, size_t count, uint64_t elapsed_ns)
{
	int64_t least_ns = INT64_MAX;

	for (size_t index = 0; index < count; index++) {
		struct gang_member *member = members[index];

		member->lead_ns += member->running ? elapsed_ns : 0;
		if (member->running || member->waits)
			least_ns = MIN(least_ns, member->lead_ns);
	}
	for (size_t index = 0; index < count && least_ns != INT64_MAX; index++)
		members[index]->lead_ns = MAX(MIN(members[index]->lead_ns - least_ns, MOST_LEAD),
					      -MOST_CREDIT);
}

static int64_t rank(const struct gang_member *member)
{
	return member->spins ? member->lead_ns - (member->running ? RUNNING_BONUS : 0) : INT64_MIN;
}

static int by_rank(const void *one, const void *other)
{
	const struct gang_member *first = *(struct gang_member *const *)one;
	const struct gang_member *second = *(struct gang_member *const *)other;

	return (rank(first) > rank(second)) - (rank(first) < rank(second));
}

bool gang_plan_turns(struct gang_member **members, size_t count, uint64_t elapsed_ns)
{
	bool any_waits = false;

	charge(members, count, elapsed_ns);
	/* NOLINTNEXTLINE(bugprone-sizeof-expression): an array of pointers */
	qsort(members, count, sizeof(*members), by_rank);
	for (size_t index = 0; index < count; index++) {
		struct gang_member *member = members[index];
		bool competes = member->spins && member->width;

		member->waits = false;
		member->waits = competes && !may_run(members, index + 1);
		member->running = competes && !member->waits;
		any_waits |= member->waits;
	}
	return any_waits;
}

bool gang_has_rival(struct gang_member *const *members, size_t count,
		    const struct gang_member *member)
{
	for (size_t index = 0; index < count && member->running; index++)
		if (members[index]->waits && count_common(&members[index]->mask, member->mask))
			return true;
	return member->waits;
}

uint64_t gang_tick(uint64_t steady_ns)
{
	return MAX(MIN(steady_ns / STEADY_PER_TICK, LONGEST_TICK), GANG_SHORTEST_TICK);
}

unsigned int gang_width_step(struct gang_width *width, unsigned int runnable, bool held)
{
	unsigned int *counts = width->runnable, most = 0, second = 0;

	/* A thread that sleeps until a held one wakes it is as busy as it was. */
	if (!held || runnable >= counts[0]) {
		memmove(counts + 1, counts, sizeof(width->runnable) - sizeof(*counts));
		counts[0] = runnable;
	}
	for (size_t index = 0; index < ARRAY_SIZE(width->runnable); index++) {
		second = MAX(second, MIN(most, counts[index]));
		most = MAX(most, counts[index]);
	}
	return runnable ? MAX(second, 1) : 0;
}
