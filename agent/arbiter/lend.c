// SPDX-License-Identifier: MIT
/*
 * Lends idle cores and takes them back.
 *
 * Invariant: a core has at most one holder, is one that the holder may use and its quotas pay for,
 * and neither it nor an SMT sibling is wanted by other work.
 *
 * Cores are divided max-min fairly among users, and then among each user's clients. A core changes
 * hands only if that makes one of those divisions strictly more even, so a round always ends.
 */
#include <limits.h>
#include <math.h>
#include <sys/param.h>

#include "agent/arbiter/parts.h"
#include "agent/cpus.h"
#include "agent/units.h"

/* With fewer idle cores than users, each keeps one for this long: a hundred starts of a worker. */
#define TURN (2 * SECOND)

/* What speaks against a CPU. Each outweighs all those after it. */
enum drawback {
	DRAWBACK_HELD = 1 << 13,
	DRAWBACK_PROGRAMS_SIBLING = 1 << 12,
	DRAWBACK_WORKERS_SIBLING = 1 << 11,
	DRAWBACK_OTHER_NODE = 1 << 10, /* a worker reads the program's memory all the time */
	DRAWBACK_SLOWER_KIND = 1 << 1, /* for each kind that is faster, of up to 256 */
	DRAWBACK_OTHER_CACHE = 1,
};

/**
 * struct lending - one round's
 * @arbiter: whose
 * @topology: of the machine
 * @now_ns: when
 * @lendable: the CPUs that may have a holder
 * @free: those of them that have none
 * @occupied_cores: by topology.core, those on which a borrower's own thread runs
 * @workers: by topology.core, how many of its CPUs are lent
 * @most_lent: the most that one party had at the start
 */
struct lending {
	struct arbiter *arbiter;
	const struct topology *topology;
	uint64_t now_ns;
	struct corelend_cpus lendable, free, occupied_cores;
	uint8_t workers[CORELEND_MAX_CPUS];
	unsigned int most_lent;
};

void end_loan(struct arbiter *arbiter, unsigned int cpu, const char *why)
{
	struct borrower *holder = arbiter->cpus[cpu].holder;

	cpus_remove(&holder->lent, cpu);
	holder->party->lent--;
	holder->reclaimed = why;
	arbiter->cpus[cpu].holder = NULL;
	arbiter->loans--;
}

static void begin_loan(struct lending *lending, unsigned int cpu, struct borrower *borrower)
{
	struct arbiter_cpu *state = &lending->arbiter->cpus[cpu];

	if (state->holder) {
		spend(state->holder, -1);
		end_loan(lending->arbiter, cpu, "it was another program's turn");
	} else {
		lending->workers[lending->topology->core[cpu]]++;
	}
	cpus_remove(&lending->free, cpu);
	cpus_add(&borrower->lent, cpu);
	spend(borrower, 1);
	borrower->party->lent++;
	borrower->party->served_ns = lending->now_ns;
	borrower->reclaimed = NULL;
	state->holder = borrower;
	state->lent_ns = lending->now_ns;
	lending->arbiter->loans++;
}

/*
 * The scheduler may leave a newcomer on the program's core, taking the lent one for busy. Then only
 * the program's own waits show that a core is wanted.
 */
static unsigned int entitlement(const struct borrower *borrower)
{
	return borrower->crowding.relieved ? borrower->wanted : 0;
}

static void find_lendable(struct lending *lending)
{
	const struct arbiter *arbiter = lending->arbiter;
	const uint16_t *core = lending->topology->core;
	struct corelend_cpus wanted_cores = { 0 };

	for_each_cpu_in(cpu, &arbiter->online) {
		if (cpus_has(&arbiter->wanted, cpu))
			cpus_add(&wanted_cores, core[cpu]);
		else if (!cpus_has(&arbiter->idle, cpu))
			cpus_add(&lending->occupied_cores, core[cpu]);
	}
	for_each_cpu_in(cpu, &arbiter->idle)
		if (!cpus_has(&wanted_cores, core[cpu]) && !cpus_has(&arbiter->barred, cpu))
			cpus_add(&lending->lendable, cpu);
	lending->free = lending->lendable;
}

/* Programs' own threads come first in a quota, and workers get what they leave. */
static void spend_on_programs(struct arbiter *arbiter)
{
	struct borrower *borrower;

	refill_purses(arbiter, true);
	TAILQ_FOREACH(borrower, &arbiter->borrowers, link) {
		borrower->party->most_lent = 0;
		if (borrower->share)
			spend(borrower, fmin(borrower->share, ceil(fabs(borrower->sharing.load))));
		else
			spend(borrower, !!borrower->wanted);
	}
}

static const char *why_reclaim(const struct lending *lending, const struct borrower *borrower,
			       unsigned int cpu, unsigned int kept)
{
	const struct arbiter *arbiter = lending->arbiter;

	if (!cpus_has(&arbiter->online, cpu))
		return "its CPU went offline";
	if (!cpus_has(&borrower->allowed, cpu))
		return "its affinity no longer allows that CPU";
	if (cpus_has(&arbiter->barred, cpu) ||
	    (arbiter->most_per_party && borrower->party->lent > arbiter->most_per_party))
		return "the agent's settings no longer allow the loan";
	if (!cpus_has(&lending->lendable, cpu))
		return "other work wants the CPU that it had";
	if (kept >= entitlement(borrower) || borrower->dry)
		return "it cannot use as many";
	return can_afford(borrower) ? NULL : "its cgroup's quota is spent";
}

static void review_loan(struct lending *lending, struct borrower *borrower)
{
	unsigned int kept = 0;

	for_each_cpu_in(cpu, &borrower->lent) {
		const char *why = why_reclaim(lending, borrower, cpu, kept);

		if (lending->arbiter->cpus[cpu].holder != borrower) {
			cpus_remove(&borrower->lent, cpu);
		} else if (why) {
			end_loan(lending->arbiter, cpu, why);
		} else {
			kept++;
			spend(borrower, 1);
			cpus_remove(&lending->free, cpu);
			lending->workers[lending->topology->core[cpu]]++;
		}
	}
	borrower->party->most_lent = MAX(borrower->party->most_lent, kept);
}

static bool has_room(const struct arbiter *arbiter, const struct borrower *borrower)
{
	return can_afford(borrower) &&
	       (!arbiter->most_per_party || borrower->party->lent < arbiter->most_per_party);
}

/* Whether the borrower could pay for a core, were @holder to give one up. */
static bool could_afford(const struct borrower *borrower, const struct borrower *holder)
{
	bool affordable;

	spend(holder, -1);
	affordable = can_afford(borrower);
	spend(holder, 1);
	return affordable;
}

static bool may_take(const struct lending *lending, const struct borrower *borrower,
		     unsigned int cpu)
{
	const struct arbiter *arbiter = lending->arbiter;
	const struct borrower *holder = arbiter->cpus[cpu].holder;
	const struct party *party = borrower->party;

	if (!holder)
		return cpus_has(&lending->free, cpu) && has_room(arbiter, borrower);
	if (borrower->dry || !could_afford(borrower, holder))
		return false;
	if (holder->party == party)
		return cpus_count(&holder->lent) >= cpus_count(&borrower->lent) + 2;
	return holder->party->lent >= party->lent + 2 ||
	       (!party->lent && lending->now_ns - arbiter->cpus[cpu].lent_ns >= TURN);
}

static unsigned int drawbacks(const struct lending *lending, const struct borrower *borrower,
			      unsigned int cpu)
{
	const struct topology *topology = lending->topology;
	bool held = lending->arbiter->cpus[cpu].holder;
	unsigned int home = borrower->home % CORELEND_MAX_CPUS;

	return DRAWBACK_HELD * held +
	       DRAWBACK_PROGRAMS_SIBLING * cpus_has(&lending->occupied_cores, topology->core[cpu]) +
	       DRAWBACK_WORKERS_SIBLING * (lending->workers[topology->core[cpu]] > held) +
	       DRAWBACK_OTHER_NODE * (topology->node[cpu] != topology->node[home]) +
	       DRAWBACK_SLOWER_KIND * topology->kind[cpu] +
	       DRAWBACK_OTHER_CACHE * (topology->cache[cpu] != topology->cache[home]);
}

/* Returns CORELEND_MAX_CPUS if it can have none. */
static unsigned int choose_cpu(const struct lending *lending, const struct borrower *borrower)
{
	const struct party *party = borrower->party;
	/* In a steady state this spares a look at every held CPU for every borrower. */
	bool may_gain_from_others = !party->lent || lending->most_lent >= party->lent + 2 ||
				    party->most_lent >= cpus_count(&borrower->lent) + 2;
	struct corelend_cpus candidates = cpus_intersection(
		may_gain_from_others ? &lending->lendable : &lending->free, &borrower->allowed);
	unsigned int best = CORELEND_MAX_CPUS, fewest = UINT_MAX;

	for_each_cpu_in(cpu, &candidates) {
		unsigned int count = drawbacks(lending, borrower, cpu);

		if (count < fewest && may_take(lending, borrower, cpu)) {
			best = cpu;
			fewest = count;
		}
	}
	return best;
}

static bool is_needier(const struct borrower *one, const struct borrower *other)
{
	if (one->party->lent != other->party->lent)
		return one->party->lent < other->party->lent;
	if (one->party != other->party)
		return one->party->served_ns < other->party->served_ns;
	return cpus_count(&one->lent) < cpus_count(&other->lent);
}

static bool is_hungry(const struct lending *lending, const struct borrower *borrower)
{
	return cpus_count(&borrower->lent) < entitlement(borrower) &&
	       choose_cpu(lending, borrower) < CORELEND_MAX_CPUS;
}

/* @hungry is a list through sharing.next, from which a borrower drops once it can have no more. */
static void feed(struct lending *lending, struct borrower *hungry)
{
	while (hungry && lending->arbiter->loans + cpus_count(&lending->free)) {
		struct borrower **neediest = &hungry, *borrower;
		unsigned int cpu;

		for (struct borrower **next = &hungry; *next; next = &(*next)->sharing.next)
			if (is_needier(*next, *neediest))
				neediest = next;
		borrower = *neediest;
		cpu = cpus_count(&borrower->lent) < entitlement(borrower) ?
			      choose_cpu(lending, borrower) :
			      CORELEND_MAX_CPUS;
		if (cpu < CORELEND_MAX_CPUS) {
			begin_loan(lending, cpu, borrower);
			continue;
		}
		/* All at once, or a thousand that wait for one core would each cost a search. */
		for (struct borrower **next = &hungry; *next;) {
			if (is_hungry(lending, *next))
				next = &(*next)->sharing.next;
			else
				*next = (*next)->sharing.next;
		}
	}
}

/* A dry run is told what it would get, of what nobody else has, and holds nothing. */
static void pretend(struct lending *lending, struct borrower *borrower)
{
	while (is_hungry(lending, borrower)) {
		unsigned int cpu = choose_cpu(lending, borrower);

		cpus_add(&borrower->lent, cpu);
		cpus_remove(&lending->free, cpu);
	}
}

void lend_cores(struct arbiter *arbiter, const struct topology *topology, uint64_t now_ns)
{
	struct lending lending = { .arbiter = arbiter, .topology = topology, .now_ns = now_ns };
	struct borrower *borrower, *hungry = NULL, **last = &hungry;

	find_lendable(&lending);
	spend_on_programs(arbiter);
	TAILQ_FOREACH(borrower, &arbiter->borrowers, link) {
		review_loan(&lending, borrower);
		lending.most_lent = MAX(lending.most_lent, borrower->party->lent);
	}
	TAILQ_FOREACH(borrower, &arbiter->borrowers, link) {
		if (!borrower->dry && is_hungry(&lending, borrower)) {
			*last = borrower;
			last = &borrower->sharing.next;
		}
	}
	*last = NULL;
	feed(&lending, hungry);
	TAILQ_FOREACH(borrower, &arbiter->borrowers, link)
		if (borrower->dry)
			pretend(&lending, borrower);
}

const char *arbiter_why_no_loan(const struct arbiter *arbiter, const struct borrower *borrower)
{
	struct corelend_cpus idle = cpus_intersection(&arbiter->idle, &borrower->allowed);
	struct corelend_cpus permitted = cpus_without(&idle, &arbiter->barred);

	if (!cpus_count(&idle)) {
		for_each_cpu_in(cpu, &borrower->allowed)
			if (arbiter->cpus[cpu].unproven && cpu != borrower->home)
				return "its CPUs have not been watched for long enough to find one idle";
		return "none of its CPUs is idle";
	}
	if (!can_afford(borrower))
		return "its cgroup's quota is spent";
	if (!cpus_count(&permitted) || !has_room(arbiter, borrower))
		return "the agent's settings do not allow it an idle one";
	for_each_cpu_in(cpu, &permitted)
		if (arbiter->cpus[cpu].holder)
			return "the idle ones are lent to other programs";
	return "each idle CPU shares its core with other work";
}
