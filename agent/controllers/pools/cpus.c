// SPDX-License-Identifier: MIT
#include "agent/controllers/pools/cpus.h"

#include <math.h>
#include <sys/param.h>
#include <unistd.h>

#include "common/cpus.h"
#include "common/process.h"
#include "common/units.h"

/* This much of a CPU, beyond the whole ones of a quota, pays for one more thread. */
#define USEFUL_FRACTION 0.2

/* Those that are using the CPUs, and so are at most a few for each. */
static LIST_HEAD(, pools_state) busy_clients;

void pools_set_busy(struct pools_state *pools, bool busy)
{
	if (busy && !pools->busy)
		LIST_INSERT_HEAD(&busy_clients, pools, busy_link);
	else if (!busy && pools->busy)
		LIST_REMOVE(pools, busy_link);
	pools->busy = busy;
}

/* The main thread's mask says little once threads are bound one to a CPU. */
static struct corelend_cpus find_mask(const struct pools_state *pools)
{
	struct corelend_cpus initial = pools->shared->cpus;
	struct corelend_cpus mask = pools->client->cpus->allowed, own;

	if (cpus_count(&mask) >= cpus_count(&initial))
		return mask;
	if (pools->flags & CORELEND_POOL_BOUND)
		return initial;
	for (size_t slot = 0; slot < pools->client->task_count; slot++)
		if (pools->client->tasks[slot].tid &&
		    !cpus_get_affinity(pools->client->tasks[slot].tid, &own))
			for_each_cpu_in(cpu, &own)
				cpus_add(&mask, cpu);
	return mask;
}

static void sample_times(struct pools_state *pools, struct available_cpus_sample *sample)
{
	struct corelend_cpus mask = find_mask(pools);
	uint64_t sampled_ns = 0, idle_ns = 0, own_ns;

	for_each_cpu_in(cpu, &mask) {
		sampled_ns = MAX(sampled_ns, pools->client->cpu_samples[cpu].time_ns);
		idle_ns += pools->client->cpu_samples[cpu].idle_ns;
	}
	pools->load_unknown = !sampled_ns && pools->client->arbiter->previous_ns;
	if (pools->load_unknown)
		sampled_ns = pools->client->arbiter->previous_ns;
	if (!cpus_equal(&mask, &pools->mask))
		pools->sampled_ns = 0;
	pools->mask = mask;
	own_ns = family_cpu_ns(&pools->family);
	if (!pools->family.members[0].pid ||
	    sampled_ns <= MAX(pools->client->joined_ns, pools->sampled_ns))
		return;
	if (pools->sampled_ns) {
		sample->elapsed_ns = sampled_ns - pools->sampled_ns;
		sample->own_ns = saturating_delta(pools->own_ns, own_ns);
		sample->idle_ns = saturating_delta(pools->idle_ns, idle_ns);
	}
	family_sample(&pools->family, sample->elapsed_ns);
	pools_set_busy(pools, pools->family.usage >= BUSY_USAGE);
	pools->sampled_ns = sampled_ns;
	pools->own_ns = own_ns;
	pools->idle_ns = idle_ns;
}

/*
 * Each process binds its first thread to the first place, whoever else is there. A child of one
 * that is bound has only that place to begin with.
 */
static bool is_bound(const struct pools_state *pools)
{
	return pools->flags & CORELEND_POOL_BOUND &&
	       cpus_count(&pools->client->mask) < cpus_count(&pools->client->arbiter->online);
}

/* Adds the CPUs that the others use to *@usage, and notes those that are bound to the same. */
static unsigned int count_sharers(struct pools_state *pools, double *usage)
{
	const struct pools_state *other;
	unsigned int sharers = 1;
	unsigned int stacked = is_bound(pools) ? family_busy_members(&pools->family) - 1 : 0;

	LIST_FOREACH(other, &busy_clients, busy_link) {
		if (other == pools || other->client->ended ||
		    !cpus_overlap(&pools->mask, &other->mask))
			continue;
		sharers++;
		*usage += other->family.usage;
		stacked += is_bound(pools) && is_bound(other) &&
			   cpus_overlap(&pools->client->mask, &other->client->mask);
	}
	pools->stacked = MAX(pools->stacked, pools->busy ? stacked : 0);
	return sharers;
}

bool pools_have_quota(const struct pools_state *pools)
{
	return pools->client->quota < cpus_count(&pools->mask);
}

static double quota_fraction(const struct pools_state *pools)
{
	const struct cgroup_quota *tightest = pools->client->cpus->cgroup_quotas[0];

	return tightest ? tightest->quota.fraction : 0;
}

/*
 * The arbiter's share of the CPUs is fair among clients and users, but it takes 300 ms to follow
 * other work, in which a spinning team could lose all of its time. So this measures them too.
 */
void pools_count_cpus(struct pools_state *pools, uint64_t now_ns)
{
	struct available_cpus_sample sample = { .age_ns = saturating_delta(pools->client->joined_ns,
									   now_ns) };
	unsigned int limit = MIN(pools->client->quota, arbiter_quota_left(pools->client->cpus));
	bool contended = pools->client->arbiter->shares > !!pools->client->cpus->grant.share;
	double fraction = quota_fraction(pools), others_usage = 0, quota = limit + fraction;
	unsigned int members;

	sample_times(pools, &sample);
	members = family_busy_members(&pools->family);
	sample.sharers = pools->sharers = count_sharers(pools, &others_usage);
	sample.ceiling = MAX(cpus_count(&pools->mask), 1);
	if (sample.age_ns < RUN_QUEUE_TIME_NS) {
		/* The agent is runnable too. */
		unsigned int own = MAX(MAX(pools->client->threads, pools->widest), 1) * members;
		uint64_t others = saturating_delta(1 + own, process_runnable());

		sample.vacant = saturating_delta(others, sysconf(_SC_NPROCESSORS_ONLN));
	}
	/* Then only its sharers and its limits count. */
	if (pools->load_unknown) {
		sample.elapsed_ns = 0;
		sample.vacant = sample.ceiling;
	}
	if (pools->permitted && fraction >= USEFUL_FRACTION)
		limit++;
	if (contended && pools->client->cpus->grant.enforced) {
		limit = MIN(limit, pools->client->cpus->grant.share);
		if (pools_have_quota(pools))
			quota = fmin(quota, pools->client->cpus->grant.share);
	}
	pools->free_cpus = available_cpus_update(&pools->available, &sample);
	pools->cpus = MAX(MIN(pools->free_cpus, limit) / members, 1);
	pools->free_cpus = MAX(pools->free_cpus / members, 1);
	pools->capacity = fmin(quota, fmax((double)sample.ceiling / sample.sharers,
					   sample.ceiling - others_usage));
	pools->ceiling = pools->ceiling ?: MIN(sample.ceiling, pools->client->quota);
}
