// SPDX-License-Identifier: MIT
#include "lib/speculate/parent/affinity.h"

#include <string.h>

#include "lib/base/arch_x86_64.h"

/*
 * How long an unexplained mask must last to be someone's choice, and how long an overloaded machine
 * may take to pass a changed cpuset on to its threads.
 */
#define SHORTEST_CHOICE_NS (500 * MILLISECOND)
#define LONGEST_CHANGE_NS (60 * SECOND)

/* Linux refuses a mask if the cpuset shrinks during the call. */
#define MOST_TRIES 4

#define WORDS (CORELEND_MAX_CPUS / 64)

static const struct corelend_cpus everything = { .words = { [0 ... WORDS - 1] = UINT64_MAX } };

static bool are_equal(const struct corelend_cpus *one, const struct corelend_cpus *other)
{
	return !memcmp(one, other, sizeof(*one));
}

static bool set_mask(pid_t pid, const struct corelend_cpus *cpus)
{
	for (int tries = 0; tries < MOST_TRIES; tries++)
		if (!SYSCALL(sched_setaffinity, pid, sizeof(*cpus), cpus))
			return true;
	return false;
}

static bool get_mask(pid_t pid, struct corelend_cpus *cpus)
{
	*cpus = (struct corelend_cpus){ 0 };
	return SYSCALL(sched_getaffinity, pid, sizeof(*cpus), cpus) > 0;
}

bool affinity_pin(pid_t worker, int cpu)
{
	struct corelend_cpus cpus = { 0 };

	cpus.words[cpu / 64] = 1ULL << cpu % 64;
	return set_mask(worker, &cpus);
}

/* False if the program no longer has @mask. */
static bool find_cpuset(struct corelend_cpus *cpuset, const struct corelend_cpus *mask,
			pid_t worker, int cpu)
{
	bool found = set_mask(worker, &everything) && get_mask(worker, cpuset);
	struct corelend_cpus again;

	return affinity_pin(worker, cpu) && found && get_mask(0, &again) && are_equal(&again, mask);
}

static bool stems_from(const struct corelend_cpus *mask, const struct corelend_cpus *requested,
		       const struct corelend_cpus *cpuset)
{
	for (size_t word = 0; word < WORDS; word++)
		if (mask->words[word] != (requested->words[word] & cpuset->words[word]))
			return false;
	return true;
}

static bool overlap(const struct corelend_cpus *one, const struct corelend_cpus *other)
{
	return !stems_from(&(struct corelend_cpus){ 0 }, one, other);
}

static bool has_lasted(struct affinity *affinity, const struct corelend_cpus *mask, uint64_t now_ns)
{
	if (!affinity->unexplained_ns || !are_equal(mask, &affinity->unexplained)) {
		affinity->unexplained = *mask;
		affinity->unexplained_ns = now_ns;
	}
	return now_ns - affinity->unexplained_ns >= SHORTEST_CHOICE_NS &&
	       (!affinity->changed_ns || now_ns - affinity->changed_ns >= LONGEST_CHANGE_NS ||
		are_equal(mask, &affinity->cpuset));
}

bool affinity_learn(struct affinity *affinity, const struct corelend_cpus *mask, pid_t worker,
		    int cpu, uint64_t now_ns)
{
	struct corelend_cpus cpuset;

	if (!affinity->known || !are_equal(mask, &affinity->mask)) {
		if (!find_cpuset(&cpuset, mask, worker, cpu))
			return false;
		if (affinity->known && !are_equal(&cpuset, &affinity->cpuset))
			affinity->changed_ns = now_ns;
		affinity->cpuset = cpuset;
		/* It has lost all of its own CPUs for now, and could not ask for them again. */
		if (affinity->known && !overlap(&affinity->requested, &cpuset) &&
		    are_equal(mask, &cpuset))
			return false;
		if (!stems_from(mask, &affinity->requested, &cpuset)) {
			/* There is nothing to compare the first mask with. */
			if (affinity->known && !has_lasted(affinity, mask, now_ns))
				return false;
			affinity->requested = are_equal(mask, &cpuset) ? everything : *mask;
		}
	}
	affinity->known = true;
	affinity->mask = *mask;
	affinity->unexplained_ns = 0;
	return true;
}

void affinity_move(const struct affinity *affinity, const struct corelend_cpus *cpus)
{
	SYSCALL(sched_setaffinity, 0, sizeof(*cpus), cpus);
	set_mask(0, &affinity->requested);
}
