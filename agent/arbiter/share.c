// SPDX-License-Identifier: MIT
/*
 * Shares the cores among the parallel programs that are busy.
 *
 * Programs whose masks overlap compete for the union of those masks, their group. Its cores are
 * allocated one at a time: to the user who has fewest, and there to the program that gains most.
 * All other work in the group counts as one more user, who wants as many cores as it has been
 * using. A core that nobody gains from is allocated last, so that it goes to one who does.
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
 * struct cpu_group - CPUs, and the programs that compete for them
 * @members: oldest first, through sharing.next
 * @cpus: the union of their masks
 * @free: those not yet allocated
 * @order: all of them; those that the fewest members may use first, and then neighbours together
 * @count: how many
 * @foreign: how many other work wants
 */
struct cpu_group {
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

/* Moves the first of @rest, and all that overlap it directly or through others, into a group. */
static void gather(struct cpu_group *group, struct arbiter_client **rest,
		   const struct corelend_cpus *online)
{
	struct arbiter_client **last = &group->members;
	struct corelend_cpus before;

	group->cpus = cpus_intersection(&(*rest)->allowed, online);
	do {
		before = group->cpus;
		for (struct arbiter_client *other = *rest; other; other = other->sharing.next)
			if (cpus_overlap(&other->allowed, &group->cpus))
				group->cpus = cpus_union(&group->cpus, &other->allowed);
		group->cpus = cpus_intersection(&group->cpus, online);
	} while (!cpus_equal(&before, &group->cpus));
	while (*rest) {
		struct arbiter_client *other = *rest;

		if (last != &group->members && !cpus_overlap(&other->allowed, &group->cpus)) {
			rest = &other->sharing.next;
			continue;
		}
		*rest = other->sharing.next;
		*last = other;
		last = &other->sharing.next;
	}
	*last = NULL;
}

#define for_each_member(member, group)                                      \
	for (struct arbiter_client * (member) = (group)->members; (member); \
	     (member) = (member)->sharing.next)

static void order_cpus(struct cpu_group *group, const struct topology *topology)
{
	uint64_t keys[CORELEND_MAX_CPUS];

	group->count = 0;
	for_each_cpu_in(cpu, &group->cpus) {
		group->order[group->count++] = cpu;
		keys[cpu] = cpu;
	}
	for (unsigned int index = 0; index < topology->count; index++)
		keys[topology->compact[index]] = index;
	for_each_member(member, group)
		for_each_cpu_in(cpu, &group->cpus)
			keys[cpu] += CORELEND_MAX_CPUS * cpus_has(&member->allowed, cpu);
	cpus_sort(group->order, group->count, keys);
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

/* The oldest member carries the estimate from one window to the next. */
static void weigh_foreign_work(const struct arbiter *arbiter, struct cpu_group *group,
			       bool window_over)
{
	struct foreign_work foreign = group->members->sharing.foreign;
	double load = 0;

	for_each_cpu_in(cpu, &group->cpus)
		load += arbiter->cpus[cpu].load;
	for_each_member(member, group) {
		window_over &= member->sharing.load >= 0;
		load -= member->sharing.load;
	}
	if (window_over)
		follow_foreign_work(&foreign, load);
	group->foreign = foreign.cores;
	for_each_member(member, group)
		member->sharing.foreign = foreign;
}

/* Returns the next free CPU that the member may use, or CORELEND_MAX_CPUS. */
static unsigned int next_cpu(const struct cpu_group *group, struct arbiter_client *member)
{
	for (unsigned int *cursor = &member->sharing.cursor; *cursor < group->count; ++*cursor) {
		unsigned int cpu = group->order[*cursor];

		if (cpus_has(&group->free, cpu) && cpus_has(&member->allowed, cpu))
			return cpu;
	}
	return CORELEND_MAX_CPUS;
}

static void update_worth(struct arbiter_client *member)
{
	struct sharing *sharing = &member->sharing;

	sharing->worth = gain_of_next(&member->demand.gain, sharing->allocated) *
			 (sharing->allocated < member->grant.share ? INCUMBENCY : 1);
}

static bool comes_before(const struct arbiter_client *one, const struct arbiter_client *other)
{
	if (!one->sharing.worth != !other->sharing.worth)
		return one->sharing.worth;
	if (one->user->shared != other->user->shared)
		return one->user->shared < other->user->shared;
	if (one->sharing.worth != other->sharing.worth)
		return one->sharing.worth > other->sharing.worth;
	return one->sharing.allocated < other->sharing.allocated;
}

static struct arbiter_client *next_member(const struct cpu_group *group)
{
	struct arbiter_client *first = NULL;

	for_each_member(member, group)
		if (member->sharing.allocated < member->demand.threads &&
		    (!first || comes_before(member, first)) &&
		    (!member->sharing.allocated || can_afford(member)) &&
		    next_cpu(group, member) < CORELEND_MAX_CPUS)
			first = member;
	return first;
}

static void allocate(struct cpu_group *group)
{
	unsigned int foreign_allocated = 0;
	struct arbiter_client *member;

	group->free = group->cpus;
	for_each_member(each, group) {
		each->user->shared = each->sharing.allocated = each->sharing.cursor = 0;
		update_worth(each);
	}
	while ((member = next_member(group))) {
		cpus_remove(&group->free, next_cpu(group, member));
		if (foreign_allocated < group->foreign &&
		    (foreign_allocated < member->user->shared || !member->sharing.worth)) {
			foreign_allocated++;
			continue;
		}
		/* The first core was paid for beforehand, since the program runs without it too. */
		spend(member, member->sharing.allocated++ > 0);
		member->user->shared++;
		update_worth(member);
	}
}

static void publish_share(struct arbiter_client *member, bool contended, double overcommit,
			  uint64_t now_ns)
{
	struct sharing *sharing = &member->sharing;
	unsigned int share = MAX(sharing->allocated, 1);
	bool enforced;

	for_each_cgroup_quota(cgroup_quota, member) {
		contended |= cgroup_quota->sharers > 1;
		overcommit = fmax(overcommit,
				  (double)cgroup_quota->spent / cgroup_quota->quota.cpus);
	}
	enforced = share < member->demand.threads && (contended || member->demand.lockstep);
	if (!member->grant.share ||
	    (share <= member->grant.share && (enforced || !member->grant.enforced)) ||
	    member->grant.share > member->demand.threads)
		sharing->due_more_ns = 0;
	else
		sharing->due_more_ns = sharing->due_more_ns ?: now_ns;
	if (sharing->due_more_ns && now_ns - sharing->due_more_ns < GROWTH_DELAY)
		return;
	sharing->due_more_ns = 0;
	member->grant.share = share;
	member->grant.enforced = enforced;
	/* Threads do not get equal parts of a CPU: some share theirs with one more than others. */
	member->grant.assured = share / ceil(fmax(overcommit, 1));
}

/*
 * Allocating one at a time splits cores and caches between programs, so each now takes its own in
 * one go.
 */
static void publish_group(struct cpu_group *group, uint64_t now_ns)
{
	unsigned int threads = group->foreign;

	for_each_member(member, group)
		threads += MAX(member->sharing.allocated, 1);
	group->free = group->cpus;
	for_each_member(member, group) {
		publish_share(member, group->members->sharing.next,
			      (double)threads / MAX(group->count, 1), now_ns);
		member->grant.share_cpus = (struct corelend_cpus){ 0 };
		member->sharing.cursor = 0;
		for (unsigned int taken = 0, cpu;
		     taken < member->sharing.allocated &&
		     (cpu = next_cpu(group, member)) < CORELEND_MAX_CPUS;
		     taken++) {
			cpus_remove(&group->free, cpu);
			cpus_add(&member->grant.share_cpus, cpu);
		}
	}
}

void share_cores(struct arbiter *arbiter, const struct topology *topology, bool window_over,
		 uint64_t now_ns)
{
	struct arbiter_client *client, *busy = NULL, **last = &busy;
	struct cpu_group group;

	if (!find_busy(arbiter, window_over) && !window_over && !arbiter->reshare)
		return;
	arbiter->reshare = false;
	reset_quotas(arbiter, false);
	arbiter->shares = 0;
	TAILQ_FOREACH(client, &arbiter->clients, link) {
		spend(client, client->sharing.busy || client->demand.workers);
		if (!client->sharing.busy) {
			client->grant.share = 0;
			client->grant.enforced = false;
			continue;
		}
		for_each_cgroup_quota(cgroup_quota, client)
			cgroup_quota->sharers++;
		arbiter->shares++;
		*last = client;
		last = &client->sharing.next;
	}
	*last = NULL;
	while (busy) {
		gather(&group, &busy, &arbiter->online);
		order_cpus(&group, topology);
		weigh_foreign_work(arbiter, &group, window_over);
		allocate(&group);
		publish_group(&group, now_ns);
	}
}
