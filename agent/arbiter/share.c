// SPDX-License-Identifier: MIT
/*
 * Shares the cores among the parallel programs that are busy.
 *
 * Programs whose masks overlap compete for the union of those masks, their arena. Its cores are
 * dealt one at a time: to the user who has fewest, and there to the program that gains most. All
 * other work in the arena counts as one more user, who wants as many cores as it has been using.
 * A core that nobody gains from is dealt last, so that it goes to one who does.
 *
 * Invariant: a share is at least 1, and otherwise within the program's mask and quotas.
 *
 * A share shrinks at once, but grows only when it has been due for a while. With the incumbent's
 * advantage and the slack in the load, that keeps noise from moving it to and fro.
 */
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "agent/arbiter/internal.h"
#include "common/cpus.h"
#include "common/units.h"

/* A program that uses less, in cores, has no part in sharing. Half of it keeps one that has. */
#define BUSY_LOAD 0.25

/* A newcomer's load is first taken after three scheduler ticks, by which its CPU time moves. */
#define FIRST_MEASUREMENT (12 * MILLISECOND)

/* Other work wants a further core when it uses this much of it, and none when under half that. */
#define FOREIGN_SLACK 0.3

/* Its load must say so in this many windows running. */
#define FOREIGN_WINDOWS 2

/* Longer than the gap between one job of a script and the next. */
#define GROWTH_DELAY (150 * MILLISECOND)

/* A program keeps a core against one that seems to gain more from it, up to this factor. */
#define INCUMBENCY 1.25

/**
 * struct arena - CPUs, and the programs that compete for them
 * @members: oldest first, through sharing.next
 * @cpus: the union of their masks
 * @free: those not yet dealt
 * @order: all of them; those that the fewest members may use first, and then neighbours together
 * @count: how many
 * @foreign: how many other work wants
 */
struct arena {
	struct arbiter_client *members;
	struct corelend_cpus cpus, free;
	uint16_t order[CORELEND_MAX_CPUS];
	unsigned int count, foreign;
};

static bool measure_load(struct arbiter_client *client, bool window_over)
{
	struct sharing *sharing = &client->sharing;
	uint64_t elapsed_ns = client->clocked_ns - sharing->measured_ns;
	bool eager = sharing->load < 0 || !sharing->busy;

	if (!client->demand.threads) {
		sharing->measured_ns = 0;
		return false;
	}
	if (sharing->measured_ns && (elapsed_ns < FIRST_MEASUREMENT || !(eager || window_over)))
		return false;
	sharing->load = sharing->measured_ns ?
				(double)saturating_delta(sharing->cpu_ns, client->cpu_ns) /
					elapsed_ns :
				-1;
	sharing->cpu_ns = client->cpu_ns;
	sharing->measured_ns = client->clocked_ns;
	return true;
}

/* Returns whether anything that shares depend on has changed. */
static bool find_busy(struct arbiter *arbiter, bool window_over)
{
	unsigned int cpus = cpus_count(&arbiter->online), parallel = 0;
	double least_load = BUSY_LOAD, spare = cpus;
	struct arbiter_client *client;
	bool changed = false;

	TAILQ_FOREACH(client, &arbiter->clients, link)
		parallel += !!client->demand.threads;
	for_each_cpu_in(cpu, &arbiter->online)
		spare -= arbiter->cpus[cpu].load;
	/* In a crowd, a program may use little because it gets little. */
	if (spare < BUSY_LOAD && parallel > cpus)
		least_load *= (double)cpus / parallel;
	TAILQ_FOREACH(client, &arbiter->clients, link) {
		struct sharing *sharing = &client->sharing;
		bool busy = sharing->busy && client->demand.threads;

		if (measure_load(client, window_over))
			busy = sharing->load >= least_load / (busy ? 2 : 1) ||
			       (client->demand.lockstep && sharing->load < 0);
		changed |= busy != sharing->busy ||
			   (busy && (client->demand.threads != sharing->parallel ||
				     !cpus_equal(&client->allowed, &sharing->allowed)));
		sharing->busy = busy;
		sharing->parallel = client->demand.threads;
		if (busy)
			sharing->allowed = client->allowed;
	}
	return changed;
}

/* Moves the first of @rest, and all that overlap it directly or through others, into an arena. */
static void gather(struct arena *arena, struct arbiter_client **rest,
		   const struct corelend_cpus *online)
{
	struct arbiter_client **last = &arena->members;
	struct corelend_cpus before;

	arena->cpus = cpus_intersection(&(*rest)->allowed, online);
	do {
		before = arena->cpus;
		for (struct arbiter_client *other = *rest; other; other = other->sharing.next)
			if (cpus_overlap(&other->allowed, &arena->cpus))
				arena->cpus = cpus_union(&arena->cpus, &other->allowed);
		arena->cpus = cpus_intersection(&arena->cpus, online);
	} while (!cpus_equal(&before, &arena->cpus));
	while (*rest) {
		struct arbiter_client *other = *rest;

		if (last != &arena->members && !cpus_overlap(&other->allowed, &arena->cpus)) {
			rest = &other->sharing.next;
			continue;
		}
		*rest = other->sharing.next;
		*last = other;
		last = &other->sharing.next;
	}
	*last = NULL;
}

#define for_each_member(member, arena)                                      \
	for (struct arbiter_client * (member) = (arena)->members; (member); \
	     (member) = (member)->sharing.next)

static void order_cpus(struct arena *arena, const struct topology *topology)
{
	uint64_t keys[CORELEND_MAX_CPUS];

	arena->count = 0;
	for_each_cpu_in(cpu, &arena->cpus) {
		arena->order[arena->count++] = cpu;
		keys[cpu] = cpu;
	}
	for (unsigned int index = 0; index < topology->count; index++)
		keys[topology->compact[index]] = index;
	for_each_member(member, arena)
		for_each_cpu_in(cpu, &arena->cpus)
			keys[cpu] += CORELEND_MAX_CPUS * cpus_has(&member->allowed, cpu);
	cpus_sort(arena->order, arena->count, keys);
}

void follow_foreign_work(struct foreign_work *foreign, double load)
{
	if (load >= foreign->cores + FOREIGN_SLACK)
		foreign->trend = MAX(foreign->trend, 0) + 1;
	else if (foreign->cores && load < foreign->cores - 1 + FOREIGN_SLACK / 2)
		foreign->trend = MIN(foreign->trend, 0) - 1;
	else
		foreign->trend = 0;
	if (abs(foreign->trend) >= FOREIGN_WINDOWS)
		*foreign = (struct foreign_work){
			.cores = fmin(fmax(floor(load + 1 - FOREIGN_SLACK), 0), CORELEND_MAX_CPUS)
		};
}

/* The oldest member carries the verdict from one window to the next. */
static void weigh_foreign_work(const struct arbiter *arbiter, struct arena *arena, bool window_over)
{
	struct foreign_work foreign = arena->members->sharing.foreign;
	double load = 0;

	for_each_cpu_in(cpu, &arena->cpus)
		load += arbiter->cpus[cpu].load;
	for_each_member(member, arena) {
		window_over &= member->sharing.load >= 0;
		load -= member->sharing.load;
	}
	if (window_over)
		follow_foreign_work(&foreign, load);
	arena->foreign = foreign.cores;
	for_each_member(member, arena)
		member->sharing.foreign = foreign;
}

/* Returns the next free CPU that the member may use, or CORELEND_MAX_CPUS. */
static unsigned int next_cpu(const struct arena *arena, struct arbiter_client *member)
{
	for (unsigned int *cursor = &member->sharing.cursor; *cursor < arena->count; ++*cursor) {
		unsigned int cpu = arena->order[*cursor];

		if (cpus_has(&arena->free, cpu) && cpus_has(&member->allowed, cpu))
			return cpu;
	}
	return CORELEND_MAX_CPUS;
}

static void appraise(struct arbiter_client *member)
{
	struct sharing *sharing = &member->sharing;

	sharing->worth = gain_of_next(&member->demand.gain, sharing->dealt) *
			 (sharing->dealt < member->grant.share ? INCUMBENCY : 1);
}

static bool comes_before(const struct arbiter_client *one, const struct arbiter_client *other)
{
	if (!one->sharing.worth != !other->sharing.worth)
		return one->sharing.worth;
	if (one->user->shared != other->user->shared)
		return one->user->shared < other->user->shared;
	if (one->sharing.worth != other->sharing.worth)
		return one->sharing.worth > other->sharing.worth;
	return one->sharing.dealt < other->sharing.dealt;
}

static struct arbiter_client *next_member(const struct arena *arena)
{
	struct arbiter_client *first = NULL;

	for_each_member(member, arena)
		if (member->sharing.dealt < member->demand.threads &&
		    (!first || comes_before(member, first)) &&
		    (!member->sharing.dealt || can_afford(member)) &&
		    next_cpu(arena, member) < CORELEND_MAX_CPUS)
			first = member;
	return first;
}

static void deal(struct arena *arena)
{
	unsigned int foreign_dealt = 0;
	struct arbiter_client *member;

	arena->free = arena->cpus;
	for_each_member(each, arena) {
		each->user->shared = each->sharing.dealt = each->sharing.cursor = 0;
		appraise(each);
	}
	while ((member = next_member(arena))) {
		cpus_remove(&arena->free, next_cpu(arena, member));
		if (foreign_dealt < arena->foreign &&
		    (foreign_dealt < member->user->shared || !member->sharing.worth)) {
			foreign_dealt++;
			continue;
		}
		/* The first core was paid for beforehand, since the program runs without it too. */
		spend(member, member->sharing.dealt++ > 0);
		member->user->shared++;
		appraise(member);
	}
}

static void announce(struct arbiter_client *member, bool rivalled, double crowd, uint64_t now_ns)
{
	struct sharing *sharing = &member->sharing;
	unsigned int share = MAX(sharing->dealt, 1);
	bool bound;

	for_each_cgroup_quota(cgroup_quota, member)
	{
		rivalled |= cgroup_quota->sharers > 1;
		crowd = fmax(crowd, (double)cgroup_quota->spent / cgroup_quota->quota.cpus);
	}
	bound = share < member->demand.threads && (rivalled || member->demand.lockstep);
	if (!member->grant.share ||
	    (share <= member->grant.share && (bound || !member->grant.enforced)) ||
	    member->grant.share > member->demand.threads)
		sharing->due_more_ns = 0;
	else
		sharing->due_more_ns = sharing->due_more_ns ?: now_ns;
	if (sharing->due_more_ns && now_ns - sharing->due_more_ns < GROWTH_DELAY)
		return;
	sharing->due_more_ns = 0;
	member->grant.share = share;
	member->grant.enforced = bound;
	/* Threads do not get equal parts of a CPU: some share theirs with one more than others. */
	member->grant.assured = share / ceil(fmax(crowd, 1));
}

/* Dealing in turn splits cores and caches between programs, so each now takes its own in one go. */
static void settle_arena(struct arena *arena, uint64_t now_ns)
{
	unsigned int threads = arena->foreign;

	for_each_member(member, arena)
		threads += MAX(member->sharing.dealt, 1);
	arena->free = arena->cpus;
	for_each_member(member, arena) {
		announce(member, arena->members->sharing.next,
			 (double)threads / MAX(arena->count, 1), now_ns);
		member->grant.share_cpus = (struct corelend_cpus){ 0 };
		member->sharing.cursor = 0;
		for (unsigned int taken = 0, cpu;
		     taken < member->sharing.dealt &&
		     (cpu = next_cpu(arena, member)) < CORELEND_MAX_CPUS;
		     taken++) {
			cpus_remove(&arena->free, cpu);
			cpus_add(&member->grant.share_cpus, cpu);
		}
	}
}

void share_cores(struct arbiter *arbiter, const struct topology *topology, bool window_over,
		 uint64_t now_ns)
{
	struct arbiter_client *client, *busy = NULL, **last = &busy;
	struct arena arena;

	if (!find_busy(arbiter, window_over) && !window_over && !arbiter->reshare)
		return;
	arbiter->reshare = false;
	refill_cgroup_quotas(arbiter, false);
	arbiter->shares = 0;
	TAILQ_FOREACH(client, &arbiter->clients, link) {
		spend(client, client->sharing.busy || client->demand.workers);
		if (!client->sharing.busy) {
			client->grant.share = 0;
			client->grant.enforced = false;
			continue;
		}
		for_each_cgroup_quota(cgroup_quota, client) cgroup_quota->sharers++;
		arbiter->shares++;
		*last = client;
		last = &client->sharing.next;
	}
	*last = NULL;
	while (busy) {
		gather(&arena, &busy, &arbiter->online);
		order_cpus(&arena, topology);
		weigh_foreign_work(arbiter, &arena, window_over);
		deal(&arena);
		settle_arena(&arena, now_ns);
	}
}
