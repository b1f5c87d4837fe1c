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

#include "agent/arbiter/internal.h"
#include "common/cpus.h"
#include "common/units.h"

/* With fewer idle cores than users, each keeps one for this long: a hundred starts of a worker. */
#define LOAN_SLICE (2 * SECOND)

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
 * @occupied_cores: by topology.core, those on which a client's own thread runs
 * @workers: by topology.core, how many of its CPUs are lent
 * @most_lent: the most that one user had at the start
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
	struct arbiter_client *holder = arbiter->cpus[cpu].holder;

	cpus_remove(&holder->grant.lent, cpu);
	holder->user->lent--;
	holder->grant.reclaimed = why;
	arbiter->cpus[cpu].holder = NULL;
	arbiter->loans--;
}

static void begin_loan(struct lending *lending, unsigned int cpu, struct arbiter_client *client)
{
	struct arbiter_cpu *state = &lending->arbiter->cpus[cpu];

	if (state->holder) {
		spend(state->holder, -1);
		end_loan(lending->arbiter, cpu,
			 "its CPU was lent to another program, for fairness");
	} else {
		lending->workers[lending->topology->core[cpu]]++;
	}
	cpus_remove(&lending->free, cpu);
	cpus_add(&client->grant.lent, cpu);
	spend(client, 1);
	client->user->lent++;
	client->user->served_ns = lending->now_ns;
	client->grant.reclaimed = NULL;
	state->holder = client;
	state->lent_ns = lending->now_ns;
	lending->arbiter->loans++;
}

/*
 * The scheduler may leave a newcomer on the program's core, taking the lent one for busy. Then only
 * the program's own waits show that a core is wanted.
 */
static unsigned int workers_allowed(const struct arbiter_client *client)
{
	return client->crowding.relieved ? client->demand.workers : 0;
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
	struct arbiter_client *client;

	reset_quotas(arbiter, true);
	TAILQ_FOREACH(client, &arbiter->clients, link) {
		client->user->most_lent = 0;
		if (client->grant.share)
			spend(client, fmin(client->grant.share, ceil(fabs(client->sharing.load))));
		else
			spend(client, !!client->demand.workers);
	}
}

static const char *why_reclaim(const struct lending *lending, const struct arbiter_client *client,
			       unsigned int cpu, unsigned int kept)
{
	const struct arbiter *arbiter = lending->arbiter;

	if (!cpus_has(&arbiter->online, cpu))
		return "its CPU went offline";
	if (!cpus_has(&client->allowed, cpu))
		return "its affinity no longer allows that CPU";
	if (cpus_has(&arbiter->barred, cpu) ||
	    (arbiter->most_per_user && client->user->lent > arbiter->most_per_user))
		return "agent.conf (never_lend or lent_cpus_per_user) no longer allows the loan";
	if (!cpus_has(&lending->lendable, cpu))
		return "other work wants the CPU that it had";
	if (kept >= workers_allowed(client) || client->dry)
		return "it no longer needs that many workers";
	return can_afford(client) ? NULL : "its cgroup's CPU quota is used up";
}

static void review_loan(struct lending *lending, struct arbiter_client *client)
{
	unsigned int kept = 0;

	for_each_cpu_in(cpu, &client->grant.lent) {
		const char *why = why_reclaim(lending, client, cpu, kept);

		if (lending->arbiter->cpus[cpu].holder != client) {
			cpus_remove(&client->grant.lent, cpu);
		} else if (why) {
			end_loan(lending->arbiter, cpu, why);
		} else {
			kept++;
			spend(client, 1);
			cpus_remove(&lending->free, cpu);
			lending->workers[lending->topology->core[cpu]]++;
		}
	}
	client->user->most_lent = MAX(client->user->most_lent, kept);
}

static bool is_within_limits(const struct arbiter *arbiter, const struct arbiter_client *client)
{
	return can_afford(client) &&
	       (!arbiter->most_per_user || client->user->lent < arbiter->most_per_user);
}

/* Whether the client could pay for a core, were @holder to give one up. */
static bool could_afford(const struct arbiter_client *client, const struct arbiter_client *holder)
{
	bool affordable;

	spend(holder, -1);
	affordable = can_afford(client);
	spend(holder, 1);
	return affordable;
}

static bool may_take(const struct lending *lending, const struct arbiter_client *client,
		     unsigned int cpu)
{
	const struct arbiter *arbiter = lending->arbiter;
	const struct arbiter_client *holder = arbiter->cpus[cpu].holder;
	const struct arbiter_user *user = client->user;

	if (!holder)
		return cpus_has(&lending->free, cpu) && is_within_limits(arbiter, client);
	if (client->dry || !could_afford(client, holder))
		return false;
	if (holder->user == user)
		return cpus_count(&holder->grant.lent) >= cpus_count(&client->grant.lent) + 2;
	return holder->user->lent >= user->lent + 2 ||
	       (!user->lent && lending->now_ns - arbiter->cpus[cpu].lent_ns >= LOAN_SLICE);
}

static unsigned int drawbacks(const struct lending *lending, const struct arbiter_client *client,
			      unsigned int cpu)
{
	const struct topology *topology = lending->topology;
	bool held = lending->arbiter->cpus[cpu].holder;
	unsigned int home = client->home % CORELEND_MAX_CPUS;

	return DRAWBACK_HELD * held +
	       DRAWBACK_PROGRAMS_SIBLING * cpus_has(&lending->occupied_cores, topology->core[cpu]) +
	       DRAWBACK_WORKERS_SIBLING * (lending->workers[topology->core[cpu]] > held) +
	       DRAWBACK_OTHER_NODE * (topology->node[cpu] != topology->node[home]) +
	       DRAWBACK_SLOWER_KIND * topology->kind[cpu] +
	       DRAWBACK_OTHER_CACHE * (topology->cache[cpu] != topology->cache[home]);
}

/* Returns CORELEND_MAX_CPUS if it can have none. */
static unsigned int choose_cpu(const struct lending *lending, const struct arbiter_client *client)
{
	const struct arbiter_user *user = client->user;
	/* In a steady state this spares a look at every held CPU for every client. */
	bool may_gain_from_others = !user->lent || lending->most_lent >= user->lent + 2 ||
				    user->most_lent >= cpus_count(&client->grant.lent) + 2;
	struct corelend_cpus candidates = cpus_intersection(
		may_gain_from_others ? &lending->lendable : &lending->free, &client->allowed);
	unsigned int best = CORELEND_MAX_CPUS, fewest = UINT_MAX;

	for_each_cpu_in(cpu, &candidates) {
		unsigned int count = drawbacks(lending, client, cpu);

		if (count < fewest && may_take(lending, client, cpu)) {
			best = cpu;
			fewest = count;
		}
	}
	return best;
}

static bool has_priority(const struct arbiter_client *one, const struct arbiter_client *other)
{
	if (one->user->lent != other->user->lent)
		return one->user->lent < other->user->lent;
	if (one->user != other->user)
		return one->user->served_ns < other->user->served_ns;
	return cpus_count(&one->grant.lent) < cpus_count(&other->grant.lent);
}

static bool can_take_more(const struct lending *lending, const struct arbiter_client *client)
{
	return cpus_count(&client->grant.lent) < workers_allowed(client) &&
	       choose_cpu(lending, client) < CORELEND_MAX_CPUS;
}

/* @waiting is a list through sharing.next, from which a client drops once it can have no more. */
static void lend_to_waiting(struct lending *lending, struct arbiter_client *waiting)
{
	while (waiting && lending->arbiter->loans + cpus_count(&lending->free)) {
		struct arbiter_client **first = &waiting, *client;
		unsigned int cpu;

		for (struct arbiter_client **next = &waiting; *next; next = &(*next)->sharing.next)
			if (has_priority(*next, *first))
				first = next;
		client = *first;
		cpu = cpus_count(&client->grant.lent) < workers_allowed(client) ?
			      choose_cpu(lending, client) :
			      CORELEND_MAX_CPUS;
		if (cpu < CORELEND_MAX_CPUS) {
			begin_loan(lending, cpu, client);
			continue;
		}
		/* All at once, or a thousand that wait for one core would each cost a search. */
		for (struct arbiter_client **next = &waiting; *next;) {
			if (can_take_more(lending, *next))
				next = &(*next)->sharing.next;
			else
				*next = (*next)->sharing.next;
		}
	}
}

/* A dry run is told what it would get, of what nobody else has, and holds nothing. */
static void lend_dry(struct lending *lending, struct arbiter_client *client)
{
	while (can_take_more(lending, client)) {
		unsigned int cpu = choose_cpu(lending, client);

		cpus_add(&client->grant.lent, cpu);
		cpus_remove(&lending->free, cpu);
	}
}

void lend_cores(struct arbiter *arbiter, const struct topology *topology, uint64_t now_ns)
{
	struct lending lending = { .arbiter = arbiter, .topology = topology, .now_ns = now_ns };
	struct arbiter_client *client, *waiting = NULL, **last = &waiting;

	find_lendable(&lending);
	spend_on_programs(arbiter);
	TAILQ_FOREACH(client, &arbiter->clients, link) {
		review_loan(&lending, client);
		lending.most_lent = MAX(lending.most_lent, client->user->lent);
	}
	TAILQ_FOREACH(client, &arbiter->clients, link) {
		if (!client->dry && can_take_more(&lending, client)) {
			*last = client;
			last = &client->sharing.next;
		}
	}
	*last = NULL;
	lend_to_waiting(&lending, waiting);
	TAILQ_FOREACH(client, &arbiter->clients, link)
		if (client->dry)
			lend_dry(&lending, client);
}

const char *arbiter_why_no_loan(const struct arbiter *arbiter, const struct arbiter_client *client)
{
	struct corelend_cpus idle = cpus_intersection(&arbiter->idle, &client->allowed);
	struct corelend_cpus permitted = cpus_without(&idle, &arbiter->barred);

	if (!cpus_count(&idle)) {
		for_each_cpu_in(cpu, &client->allowed)
			if (arbiter->cpus[cpu].unproven && cpu != client->home)
				return "its CPUs have not been watched for long enough to find one idle";
		return "none of its CPUs is idle";
	}
	if (!can_afford(client))
		return "its cgroup's CPU quota is used up";
	if (!cpus_count(&permitted) || !is_within_limits(arbiter, client))
		return "agent.conf (never_lend or lent_cpus_per_user) allows it no idle CPU";
	for_each_cpu_in(cpu, &permitted)
		if (arbiter->cpus[cpu].holder)
			return "the idle CPUs are lent to other programs";
	return "each idle CPU shares its core with other work";
}
