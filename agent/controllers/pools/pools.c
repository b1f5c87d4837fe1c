// SPDX-License-Identifier: MIT
/* Runs the learners of common/learn/openmp/ for each client, and publishes their plan. */
#include "agent/controllers/pools/pools.h"

#include <corelend/channel.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "agent/controllers/pools/report.h"
#include "agent/controllers/pools/state.h"
#include "common/cpus.h"
#include "common/knobs.h"
#include "common/process.h"
#include "common/units.h"
#include "common/clock.h"

/* A process is busy above this many CPUs, over about this long. A new one is taken to be. */
#define BUSY_USAGE 0.3
#define USAGE_MEMORY (50.0 * MILLISECOND)

/* Until this age, a first trial starts without waiting for a resting round. */
#define EAGER_AGE (500 * MILLISECOND)

/* This much of a CPU, beyond the whole ones of a quota, pays for one more thread. */
#define USEFUL_FRACTION 0.2

/* Those that are using the CPUs, and so are at most a few for each. */
static LIST_HEAD(, pools_state) busy_clients;

/* A program has one model for each number of @cpus that it has been allowed. */
struct stored_model {
	unsigned int cpus;
	struct team_model model;
};

static bool read_model(struct store *store, const struct workload_key *key, void *data)
{
	struct stored_model *stored = data;

	return store_get_teams(store, key, stored->cpus, &stored->model);
}

static bool write_model(struct store *store, const struct workload_key *key, const void *data)
{
	const struct stored_model *stored = data;

	return store_put_teams(store, key, stored->cpus, &stored->model);
}

static const struct store_type model_type = {
	.size = sizeof(struct stored_model),
	.read = read_model,
	.write = write_model,
};

static void on_model_load(struct store_entry *entry)
{
	const struct pools_state *pools = container_of(entry, struct pools_state, stored);

	pools->client->wake(pools->client);
}

/* Starts the team size learner from the stored model, or without it if the store is slow. */
static void load_model(struct pools_state *pools, uint64_t now_ns)
{
	struct stored_model empty = { .cpus = pools->ceiling };
	const struct stored_model *stored;

	if (!pools->stored.data)
		store_load(&pools->stored, &empty);
	stored = pools->stored.data;
	if (!stored && !store_has_timed_out(&pools->stored, now_ns))
		return;
	team_size_init(&pools->team_size, stored ? &stored->model : &empty.model, now_ns,
		       arc4random());
	store_discard(&pools->stored);
	pools->loaded = true;
}

static void set_busy(struct pools_state *pools, bool busy)
{
	if (busy && !pools->busy)
		LIST_INSERT_HEAD(&busy_clients, pools, busy_link);
	else if (!busy && pools->busy)
		LIST_REMOVE(pools, busy_link);
	pools->busy = busy;
}

static bool pools_probe(void *state, const struct client_view *client,
			const struct section *section)
{
	struct pools_state *pools = state;
	uint32_t flags;

	if (!section)
		return false;
	section_read(section, offsetof(struct corelend_teams, flags), &flags, sizeof(flags));
	if (!flags)
		return false;
	pools->client = client;
	pools->shared = section->memory;
	/* Pairs with the runtime's store, after that of its mask. */
	pools->flags = __atomic_load_n(&pools->shared->flags, __ATOMIC_ACQUIRE);
	pools->usage = 1;
	pools->stored = (struct store_entry){ .client = client->store,
					      .type = &model_type,
					      .on_load = on_model_load };
	set_busy(pools, true);
	if (pools->flags & CORELEND_TEAMS_WAIT_HIDDEN)
		client->warn(
			client,
			"corelend cannot find the spin count in its libgomp, so how its threads wait was not tuned");
	return true;
}

static void take_site(struct pools_state *pools, size_t index,
		      const struct corelend_team_site *shared, unsigned int *widest,
		      bool *permitted)
{
	struct corelend_team_site before = pools->sites[index], *site = &pools->sites[index];
	uint64_t regions;

	*site = *shared;
	site->place[sizeof(site->place) - 1] = '\0';
	regions = saturating_delta(before.regions, site->regions);
	pools->regions += regions;
	pools->resized += saturating_delta(before.resized, site->resized);
	for (enum corelend_team_cause cause = 0; cause < CORELEND_CAUSE_COUNT; cause++)
		pools->resized_for[cause] += saturating_delta(before.resized_for[cause],
							      site->resized_for[cause]);
	pools->sleeping += saturating_delta(before.sleeping, site->sleeping);
	if (!regions)
		return;
	*widest = MAX(*widest, site->requested);
	*permitted |= site->most;
	if (site->most)
		pools->resizable += regions;
	else if (pools->cpus)
		pools->surplus_threads += (double)saturating_delta(before.sleeping,
								   site->sleeping) *
					  saturating_delta(pools->cpus, site->requested);
}

static void take_sites(struct pools_state *pools, const struct corelend_team_site *sites)
{
	const size_t overflow = CORELEND_TEAM_SITES - 1;
	unsigned int widest = 0;
	bool permitted = false;

	/* Pairs with the runtime's store of the key, after the rest. */
	while (pools->site_count < overflow &&
	       __atomic_load_n(&sites[pools->site_count].key, __ATOMIC_ACQUIRE))
		pools->site_count++;
	for (size_t index = 0; index < pools->site_count; index++)
		take_site(pools, index, &sites[index], &widest, &permitted);
	if (pools->site_count == overflow)
		take_site(pools, overflow, &sites[overflow], &widest, &permitted);
	if (widest) {
		pools->widest = widest;
		pools->permitted = permitted;
		pools->fewest_cpus = MIN(pools->fewest_cpus ?: pools->cpus, pools->cpus);
	}
}

/* The main thread's mask says little once threads are bound one to a CPU. */
static struct corelend_cpus find_mask(const struct pools_state *pools)
{
	struct corelend_cpus initial = pools->shared->cpus;
	struct corelend_cpus mask = pools->client->cpus->allowed, own;

	if (cpus_count(&mask) >= cpus_count(&initial))
		return mask;
	if (pools->flags & CORELEND_TEAMS_BOUND)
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
	own_ns = process_cpu_ns(pools->client->pid);
	if (!own_ns || sampled_ns <= MAX(pools->client->joined_ns, pools->sampled_ns))
		return;
	if (pools->sampled_ns) {
		sample->elapsed_ns = sampled_ns - pools->sampled_ns;
		sample->own_ns = saturating_delta(pools->own_ns, own_ns);
		sample->idle_ns = saturating_delta(pools->idle_ns, idle_ns);
		pools->usage += ((double)sample->own_ns / sample->elapsed_ns - pools->usage) *
				(1 - exp(sample->elapsed_ns / -USAGE_MEMORY));
		set_busy(pools, pools->usage >= BUSY_USAGE);
	}
	pools->sampled_ns = sampled_ns;
	pools->own_ns = own_ns;
	pools->idle_ns = idle_ns;
}

/* Adds the CPUs that the others use to *@usage. */
static unsigned int count_sharers(const struct pools_state *pools, double *usage)
{
	const struct pools_state *other;
	unsigned int sharers = 1;

	LIST_FOREACH(other, &busy_clients, busy_link) {
		if (other == pools || other->client->ended ||
		    !cpus_overlap(&pools->mask, &other->mask))
			continue;
		sharers++;
		*usage += other->usage;
	}
	return sharers;
}

static bool has_quota(const struct pools_state *pools)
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
static void count_cpus(struct pools_state *pools, uint64_t now_ns)
{
	struct available_cpus_sample sample = { .age_ns = saturating_delta(pools->client->joined_ns,
									   now_ns) };
	unsigned int limit = MIN(pools->client->quota, arbiter_quota_left(pools->client->cpus));
	bool contended = pools->client->arbiter->shares > !!pools->client->cpus->grant.share;
	double fraction = quota_fraction(pools), others_usage = 0, quota = limit + fraction;

	sample_times(pools, &sample);
	sample.sharers = pools->sharers = count_sharers(pools, &others_usage);
	sample.ceiling = MAX(cpus_count(&pools->mask), 1);
	if (sample.age_ns < RUN_QUEUE_TIME_NS) {
		/* The agent is runnable too. */
		uint64_t others = saturating_delta(1 + MAX(pools->client->threads, 1),
						   process_runnable());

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
		if (has_quota(pools))
			quota = fmin(quota, pools->client->cpus->grant.share);
	}
	pools->free_cpus = available_cpus_update(&pools->available, &sample);
	pools->cpus = MIN(pools->free_cpus, limit);
	pools->capacity = fmin(quota, fmax((double)sample.ceiling / sample.sharers,
					   sample.ceiling - others_usage));
	pools->ceiling = pools->ceiling ?: MIN(sample.ceiling, pools->client->quota);
}

/* Two threads stand for all: the first and the newest, which is one of a team. */
static uint64_t count_sleeps(const struct pools_state *pools)
{
	const pid_t threads[] = { pools->client->pid,
				  pools->client->task_count ?
					  pools->client->tasks[pools->client->task_count - 1].tid :
					  0 };
	uint64_t sleeps = 0;

	for (size_t index = 0; index < ARRAY_SIZE(threads); index++) {
		unsigned long switches;

		if (process_status_numbers(threads[index], "voluntary_ctxt_switches", &switches, 1))
			sleeps += switches;
	}
	return sleeps;
}

/* Whether being limited to its CPUs changes anything for the process. */
static bool is_short(const struct pools_state *pools)
{

	/* libgomp itself keeps a team that may be resized within the mask. */
	if (pools->permitted)
		return pools->cpus < MIN(pools->widest, cpus_count(&pools->mask)) &&
		       !knob_is_fixed(&pools->client->settings, CORELEND_KNOB_THREADS);
	return pools->cpus < pools->widest &&
	       !(pools->flags & (CORELEND_TEAMS_WAIT_SET | CORELEND_TEAMS_WAIT_HIDDEN));
}

static void choose_waits(struct pools_state *pools, bool applies)
{
	const struct corelend_teams *shared = pools->shared;
	struct wait_policy_sample sample = { .totals.waits = pools->regions,
					     .capacity = pools->capacity,
					     .threads =
						     MIN(MAX(pools->widest, pools->client->threads),
							 cpus_count(&pools->mask)),
					     .throttled = has_quota(pools) };

	if (!applies || !is_short(pools)) {
		pools->wait_policy = (struct wait_policy){ 0 };
		return;
	}
	for (size_t index = 0; index < CORELEND_TEAM_WAIT_COUNTERS; index++)
		sample.totals.waits += __atomic_load_n(&shared->waits[index].count,
						       __ATOMIC_RELAXED);
	sample.totals.cpu_ns = process_cpu_ns(pools->client->pid);
	sample.totals.ns = monotonic_ns();
	if (pools->busy && !pools->permitted &&
	    (pools->wait_policy.verdict == WAIT_POLICY_RARE ||
	     wait_policy_is_undecided(&pools->wait_policy)))
		sample.totals.sleeps = count_sleeps(pools);
	sample.limits_usually_win = pools->permitted || pools->sharers > 1;
	wait_policy_step(&pools->wait_policy, &sample);
}

/* Only a change, since every region reads these lines. */
#define PUBLISH(member)                                                                    \
	do {                                                                               \
		if (__atomic_load_n(&shared->member, __ATOMIC_RELAXED) != plan->member)    \
			__atomic_store_n(&shared->member, plan->member, __ATOMIC_RELAXED); \
	} while (0)

static void publish(struct corelend_team_plan *shared, const struct corelend_team_plan *plan)
{
	for (size_t index = 0; index < CORELEND_TEAM_RULES; index++)
		PUBLISH(rules[index]);
	PUBLISH(cpus);
	PUBLISH(spinners);
	PUBLISH(unlimited);
	PUBLISH(trial_threads);
	PUBLISH(slice_ns);
	PUBLISH(trial_end_ns);
}

static void pools_demand(void *state, struct cpu_demand *demand, uint64_t now_ns)
{
	const struct pools_state *pools = state;

	if (!pools->widest)
		return;
	demand->threads = pools->widest;
	demand->lockstep = true;
	/* A team that cannot be resized has no trials, and needs a CPU for each of its threads. */
	demand->gain = pools->permitted ? pools->team_size.gain : (struct gain_curve){ 0 };
}

static bool is_trying_waits(const struct pools_state *pools)
{
	return pools->wait_policy.stage != WAIT_POLICY_RESTING;
}

static void pools_decide(void *state, const struct cpu_grant *grant, struct proposal *proposal,
			 uint64_t now_ns)
{
	struct pools_state *pools = state;
	struct corelend_knobs *knobs = &proposal->knobs;
	bool fixed = knob_is_fixed(&pools->client->settings, CORELEND_KNOB_THREADS);
	bool claimed = proposal->claimed & 1U << CORELEND_KNOB_THREADS;
	bool applies = !is_dry_run(pools->client), untuned, sizes;
	struct corelend_team_plan plan = { 0 };

	pools->imposed_threads = knobs->threads;
	take_sites(pools, pools->shared->sites);
	count_cpus(pools, now_ns);
	choose_waits(pools, applies);
	untuned = wait_policy_is_untuned(&pools->wait_policy);
	sizes = applies && !untuned && !fixed && !claimed;
	/* The store is not opened for a program that it cannot help. */
	if (!pools->loaded && (pools->resizable || pools->flags & CORELEND_TEAMS_DYNAMIC)) {
		load_model(pools, now_ns);
		if (!pools->loaded && sizes)
			knobs->threads = pools->cpus;
	}
	if (pools->loaded)
		team_size_step(&pools->team_size, pools->sites, pools->site_count,
			       sizes && !is_trying_waits(pools) ? pools->cpus : 0, now_ns);
	if (sizes && pools->loaded) {
		team_size_plan(&pools->team_size, &plan);
		knobs->threads = MIN(pools->cpus, pools->team_size.model.width ?: pools->cpus);
		proposal->claimed |= 1U << CORELEND_KNOB_THREADS;
	}
	plan.cpus = applies && !untuned ? pools->cpus : 0;
	/* Spinning can do little harm for a few rounds while every thread has a CPU. */
	plan.spinners = wait_policy_is_undecided(&pools->wait_policy) ? pools->free_cpus : 0;
	plan.unlimited = applies && fixed && !knobs->threads;
	publish(&pools->shared->plan, &plan);
}

static enum sample_rate pools_sample_rate(const void *state)
{
	const struct pools_state *pools = state;
	uint64_t age_ns = pools->client->sampled_ns - pools->client->joined_ns;

	if (is_trying_waits(pools))
		return SAMPLE_TRIAL;
	/* A round takes a CPU from a team, so a steady program gets no more than it needs. */
	if (pools->busy && (pools->team_size.stage != TEAM_SIZE_RESTING ||
			    (pools->cpus > 1 && available_cpus_may_fall(&pools->available)) ||
			    age_ns < RUN_QUEUE_TIME_NS ||
			    (pools->permitted && pools->cpus > 1 && !pools->team_size.trials &&
			     age_ns < EAGER_AGE)))
		return SAMPLE_MEASURING;
	return SAMPLE_IDLE;
}

static bool pools_has_settled(const void *state)
{
	const struct pools_state *pools = state;
	const struct client_view *client = pools->client;

	/* What holds it back may be a task that has left the run queue by the next round. */
	return pools->available.most_vacant >= MIN(pools->available.estimate, client->quota) &&
	       (pools->loaded || !(pools->flags & CORELEND_TEAMS_DYNAMIC)) && !client->counted_ns &&
	       !client->placed_ns;
}

static void pools_stats(const void *state, struct controller_stats *stats)
{
	const struct pools_state *pools = state;

	if (pools->resizable)
		stats->knobs |= 1U << CORELEND_KNOB_THREADS;
	stats->regions += pools->regions;
}

static void pools_finish(void *state)
{
	struct pools_state *pools = state;

	take_sites(pools, pools->shared->sites);
	if (!pools->loaded)
		return;
	team_size_step(&pools->team_size, pools->sites, pools->site_count, pools->team_size.cpus,
		       monotonic_ns());
	team_size_conclude(&pools->team_size);
	if (pools->team_size.changed)
		store_save(&pools->stored,
			   &(struct stored_model){ .cpus = pools->ceiling,
						   .model = pools->team_size.model });
}

static void pools_release(void *state)
{
	struct pools_state *pools = state;

	set_busy(pools, false);
	store_discard(&pools->stored);
}

const struct controller_ops pools_controller = {
	.name = "OpenMP",
	.state_size = sizeof(struct pools_state),
	.section = { CORELEND_SECTION_TEAMS, CORELEND_TEAMS_VERSION,
		     sizeof(struct corelend_teams) },
	.probe = pools_probe,
	.demand = pools_demand,
	.decide = pools_decide,
	.explain = pools_explain,
	.sample_rate = pools_sample_rate,
	.has_settled = pools_has_settled,
	.stats = pools_stats,
	.report = pools_report,
	.finish = pools_finish,
	.release = pools_release,
};
