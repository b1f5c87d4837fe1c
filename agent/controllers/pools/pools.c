// SPDX-License-Identifier: MIT
/* Feeds the room and the sizer from the channel and the machine, and publishes their answers. */
#include "agent/controllers/pools/pools.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "agent/alloc_pages.h"
#include "common/cpus.h"
#include "common/knobs.h"
#include "common/units.h"

/* A process is busy above this many CPUs, over about this long. A new one is taken to be. */
#define BUSY_USAGE 0.3
#define USAGE_MEMORY (50.0 * MILLISECOND)

/* Until this age, a first trial starts without waiting for a resting round. */
#define EAGER_AGE (500 * MILLISECOND)

/* This much of a CPU, beyond the whole ones of a quota, pays for one more thread. */
#define USEFUL_FRACTION 0.2

static void set_busy(struct teams *teams, bool busy)
{
	if (busy && !teams->busy)
		LIST_INSERT_HEAD(&teams->client->agent->busy_teams, teams, busy_link);
	else if (!busy && teams->busy)
		LIST_REMOVE(teams, busy_link);
	teams->busy = busy;
}

void teams_free(struct teams *teams)
{
	if (!teams)
		return;
	set_busy(teams, false);
	munmap(teams, sizeof(*teams));
}

static struct teams *find_teams(struct client *client)
{
	uint32_t flags;

	if (client->teams)
		return client->teams;
	client_read(client, teams.flags, &flags);
	if (!flags)
		return NULL;
	/* Pairs with the runtime's store, after that of its mask. */
	flags = __atomic_load_n(&client->handle.channel->teams.flags, __ATOMIC_ACQUIRE);
	client->teams = alloc_pages(sizeof(struct teams));
	if (!client->teams) {
		client_trouble(client, "the agent is out of memory");
		return NULL;
	}
	client->teams->client = client;
	client->teams->flags = flags;
	client->teams->usage = 1;
	set_busy(client->teams, true);
	if (flags & CORELEND_TEAMS_WAIT_HIDDEN)
		client_trouble(
			client,
			"its libgomp does not spin as GCC's does by default, so its waiting was left alone");
	return client->teams;
}

static void take_site(struct teams *teams, size_t index, const struct corelend_team_site *shared,
		      unsigned int *widest, bool *permitted)
{
	struct corelend_team_site before = teams->sites[index], *site = &teams->sites[index];
	uint64_t regions;

	*site = *shared;
	site->place[sizeof(site->place) - 1] = '\0';
	regions = saturating_delta(before.regions, site->regions);
	teams->regions += regions;
	teams->resized += saturating_delta(before.resized, site->resized);
	for (enum corelend_team_cause cause = 0; cause < CORELEND_CAUSE_COUNT; cause++)
		teams->resized_for[cause] += saturating_delta(before.resized_for[cause],
							      site->resized_for[cause]);
	teams->sleeping += saturating_delta(before.sleeping, site->sleeping);
	if (!regions)
		return;
	*widest = MAX(*widest, site->requested);
	*permitted |= site->most;
	if (site->most)
		teams->resizable += regions;
	else if (teams->cpus)
		teams->surplus_threads += (double)saturating_delta(before.sleeping,
								   site->sleeping) *
					  saturating_delta(teams->cpus, site->requested);
}

static void take_sites(struct teams *teams, const struct corelend_team_site *sites)
{
	const size_t overflow = CORELEND_TEAM_SITES - 1;
	unsigned int widest = 0;
	bool permitted = false;

	/* Pairs with the runtime's store of the key, after the rest. */
	while (teams->site_count < overflow &&
	       __atomic_load_n(&sites[teams->site_count].key, __ATOMIC_ACQUIRE))
		teams->site_count++;
	for (size_t index = 0; index < teams->site_count; index++)
		take_site(teams, index, &sites[index], &widest, &permitted);
	if (teams->site_count == overflow)
		take_site(teams, overflow, &sites[overflow], &widest, &permitted);
	if (widest) {
		teams->widest = widest;
		teams->permitted = permitted;
		teams->fewest_cpus = MIN(teams->fewest_cpus ?: teams->cpus, teams->cpus);
	}
}

/* The main thread's mask says little once threads are bound one to a CPU. */
static struct corelend_cpus find_mask(const struct client *client)
{
	struct corelend_cpus initial = client->handle.channel->teams.cpus;
	struct corelend_cpus mask = client->consumer.allowed, own;

	if (cpus_count(&mask) >= cpus_count(&initial))
		return mask;
	if (client->teams->flags & CORELEND_TEAMS_BOUND)
		return initial;
	for (size_t slot = 0; slot < client->task_count; slot++)
		if (client->tasks[slot].tid && !cpus_get_affinity(client->tasks[slot].tid, &own))
			for_each_cpu_in(cpu, &own)
				cpus_add(&mask, cpu);
	return mask;
}

static void sample_times(struct client *client, struct room_sample *sample)
{
	struct corelend_cpus mask = find_mask(client);
	uint64_t sampled_ns = 0, idle_ns = 0, own_ns;
	struct teams *teams = client->teams;

	for_each_cpu_in(cpu, &mask) {
		sampled_ns = MAX(sampled_ns, client->agent->cpus[cpu].time_ns);
		idle_ns += client->agent->cpus[cpu].idle_ns;
	}
	teams->load_unknown = !sampled_ns && client->agent->arbiter.previous_ns;
	if (teams->load_unknown)
		sampled_ns = client->agent->arbiter.previous_ns;
	if (!cpus_equal(&mask, &teams->mask))
		teams->sampled_ns = 0;
	teams->mask = mask;
	own_ns = process_cpu_ns(client->handle.pid);
	if (!own_ns || sampled_ns <= MAX(client->joined_ns, teams->sampled_ns))
		return;
	if (teams->sampled_ns) {
		sample->elapsed_ns = sampled_ns - teams->sampled_ns;
		sample->own_ns = saturating_delta(teams->own_ns, own_ns);
		sample->idle_ns = saturating_delta(teams->idle_ns, idle_ns);
		teams->usage += ((double)sample->own_ns / sample->elapsed_ns - teams->usage) *
				(1 - exp(sample->elapsed_ns / -USAGE_MEMORY));
		set_busy(teams, teams->usage >= BUSY_USAGE);
	}
	teams->sampled_ns = sampled_ns;
	teams->own_ns = own_ns;
	teams->idle_ns = idle_ns;
}

/* Adds the CPUs that the others use to *@usage. */
static unsigned int count_sharers(const struct teams *teams, double *usage)
{
	const struct teams *other;
	unsigned int sharers = 1;

	LIST_FOREACH(other, &teams->client->agent->busy_teams, busy_link) {
		if (other == teams || other->client->ended ||
		    !cpus_overlap(&teams->mask, &other->mask))
			continue;
		sharers++;
		*usage += other->usage;
	}
	return sharers;
}

static bool has_quota(const struct client *client)
{
	return client->quota < cpus_count(&client->teams->mask);
}

static double quota_fraction(const struct client *client)
{
	const struct cgroup_quota *tightest = client->consumer.cgroup_quotas[0];

	return tightest ? tightest->quota.fraction : 0;
}

/*
 * The arbiter's share is what is fair among clients and their users, but it takes 300 ms to follow
 * other work, in which a spinning team could lose all of its time. So the room is measured here too.
 */
static void find_room(struct client *client, uint64_t now_ns)
{
	struct room_sample sample = { .age_ns = saturating_delta(client->joined_ns, now_ns) };
	struct teams *teams = client->teams;
	unsigned int limit = MIN(client->quota, arbiter_quota_left(&client->consumer));
	bool rivalled = client->agent->arbiter.shares > !!client->consumer.share;
	double fraction = quota_fraction(client), others_usage = 0, quota = limit + fraction;

	sample_times(client, &sample);
	sample.sharers = teams->sharers = count_sharers(teams, &others_usage);
	sample.ceiling = MAX(cpus_count(&teams->mask), 1);
	if (sample.age_ns < ROOM_GLANCE_NS) {
		/* The agent is runnable too. */
		uint64_t others = saturating_delta(1 + MAX(client->shape.threads, 1),
						   process_runnable());

		sample.vacant = saturating_delta(others, sysconf(_SC_NPROCESSORS_ONLN));
	}
	/* Then only its sharers and its limits count. */
	if (teams->load_unknown) {
		sample.elapsed_ns = 0;
		sample.vacant = sample.ceiling;
	}
	if (teams->permitted && fraction >= USEFUL_FRACTION)
		limit++;
	if (rivalled && client->consumer.bound) {
		limit = MIN(limit, client->consumer.share);
		if (has_quota(client))
			quota = fmin(quota, client->consumer.share);
	}
	teams->free_cpus = room_step(&teams->room, &sample);
	teams->cpus = MIN(teams->free_cpus, limit);
	teams->capacity = fmin(quota, fmax((double)sample.ceiling / sample.sharers,
					   sample.ceiling - others_usage));
	teams->ceiling = teams->ceiling ?: MIN(sample.ceiling, client->quota);
}

/* Two threads stand for all: the first and the newest, which is one of a team. */
static uint64_t count_sleeps(const struct client *client)
{
	const pid_t threads[] = { client->handle.pid,
				  client->task_count ? client->tasks[client->task_count - 1].tid :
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
static bool is_short(const struct client *client)
{
	const struct teams *teams = client->teams;

	/* libgomp itself keeps a team that may be resized within the mask. */
	if (teams->permitted)
		return teams->cpus < MIN(teams->widest, cpus_count(&teams->mask)) &&
		       !knob_is_fixed(&client->settings, CORELEND_KNOB_THREADS);
	return teams->cpus < teams->widest &&
	       !(teams->flags & (CORELEND_TEAMS_WAIT_SET | CORELEND_TEAMS_WAIT_HIDDEN));
}

static void choose_waits(struct client *client, bool applies)
{
	const struct corelend_teams *shared = &client->handle.channel->teams;
	struct teams *teams = client->teams;
	struct waits_sample sample = { .totals.waits = teams->regions,
				       .capacity = teams->capacity,
				       .threads = MIN(MAX(teams->widest, client->shape.threads),
						      cpus_count(&teams->mask)),
				       .throttled = has_quota(client) };

	if (!applies || !is_short(client)) {
		teams->waits = (struct waits){ 0 };
		return;
	}
	for (size_t index = 0; index < CORELEND_TEAM_WAIT_COUNTERS; index++)
		sample.totals.waits += __atomic_load_n(&shared->waits[index].count,
						       __ATOMIC_RELAXED);
	sample.totals.cpu_ns = process_cpu_ns(client->handle.pid);
	sample.totals.ns = monotonic_ns();
	if (teams->busy && !teams->permitted &&
	    (teams->waits.verdict == WAITS_RARE || waits_are_undecided(&teams->waits)))
		sample.totals.sleeps = count_sleeps(client);
	sample.limits_usually_win = teams->permitted || teams->sharers > 1;
	waits_step(&teams->waits, &sample);
}

/* The tuner has the last word on the threads of a program that it can measure. */
static bool sizes_freely(const struct client *client)
{
	return !knob_is_fixed(&client->settings, CORELEND_KNOB_THREADS) &&
	       !client->totals.commits && !client->totals.progress;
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

void teams_decide(struct client *client, struct corelend_knobs *knobs, uint64_t now_ns)
{
	bool applies = !(client->settings.flags & CORELEND_RUN_DRY);
	struct corelend_teams *shared = &client->handle.channel->teams;
	struct teams *teams = find_teams(client);
	struct corelend_team_plan plan = { 0 };
	bool untuned, sizes;

	if (!teams)
		return;
	take_sites(teams, shared->sites);
	history_count_regions(&client->history, teams->regions);
	find_room(client, now_ns);
	choose_waits(client, applies);
	untuned = waits_are_untuned(&teams->waits);
	sizes = applies && !untuned && sizes_freely(client);
	/* The store is not opened for a program that it cannot help. */
	if (!teams->recalled && (teams->resizable || teams->flags & CORELEND_TEAMS_DYNAMIC)) {
		struct team_model remembered = { 0 };

		teams->recalled = memory_recall_teams(client, teams->ceiling, &remembered);
		if (teams->recalled)
			sizer_init(&teams->sizer, &remembered, now_ns, arc4random());
		else if (sizes)
			knobs->threads = teams->cpus;
	}
	if (teams->recalled)
		sizer_step(&teams->sizer, teams->sites, teams->site_count,
			   sizes && !teams_are_trying(client) ? teams->cpus : 0, now_ns);
	if (sizes && teams->recalled) {
		sizer_plan(&teams->sizer, &plan);
		knobs->threads = MIN(teams->cpus, teams->sizer.model.width ?: teams->cpus);
	}
	/* A team that cannot be resized has no trials, and needs a CPU for each of its threads. */
	if (client->team_threads)
		client->consumer.gain = teams->permitted ? teams->sizer.gain :
							   (struct gain_curve){ 0 };
	plan.cpus = applies && !untuned ? teams->cpus : 0;
	/* Spinning can do little harm for a few rounds while every thread has a CPU. */
	plan.spinners = waits_are_undecided(&teams->waits) ? teams->free_cpus : 0;
	plan.unlimited = applies && knob_is_fixed(&client->settings, CORELEND_KNOB_THREADS) &&
			 !knobs->threads;
	publish(&shared->plan, &plan);
}

bool teams_are_trying(const struct client *client)
{
	return client->teams && client->teams->waits.stage != WAITS_RESTING;
}

bool teams_are_busy(const struct client *client)
{
	const struct teams *teams = client->teams;

	/* A round takes a CPU from a team, so a steady program gets no more than it needs. */
	return teams && teams->busy &&
	       (teams->sizer.stage != SIZER_RESTING ||
		(teams->cpus > 1 && room_is_in_doubt(&teams->room)) ||
		client->sampled_ns - client->joined_ns < ROOM_GLANCE_NS ||
		(teams->permitted && teams->cpus > 1 && !teams->sizer.trials &&
		 client->sampled_ns - client->joined_ns < EAGER_AGE));
}

bool teams_have_settled(const struct client *client)
{
	const struct teams *teams = client->teams;

	/* What holds it back may be a task that the next glance no longer finds. */
	return teams && teams->room.most_vacant >= MIN(teams->room.believed, client->quota) &&
	       (teams->recalled || !(teams->flags & CORELEND_TEAMS_DYNAMIC)) &&
	       !client->counted_ns && !client->placed_ns;
}

void teams_conclude(struct client *client)
{
	struct teams *teams = find_teams(client);

	if (!teams)
		return;
	take_sites(teams, client->handle.channel->teams.sites);
	history_count_regions(&client->history, teams->regions);
	/* A short program may have done all that it did since its last round. */
	if (!client->totals.commits && !client->totals.progress && !client->totals.calls &&
	    !(client->settings.flags & CORELEND_RUN_DRY))
		teams_explain(client, client->reason, sizeof(client->reason));
	if (!teams->recalled)
		return;
	sizer_step(&teams->sizer, teams->sites, teams->site_count, teams->sizer.cpus,
		   monotonic_ns());
	sizer_conclude(&teams->sizer);
	if (teams->sizer.changed)
		memory_keep_teams(client, teams->ceiling, &teams->sizer.model);
}
