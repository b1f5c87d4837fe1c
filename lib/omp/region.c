// SPDX-License-Identifier: MIT
/*
 * Follows the agent's plan. A team's size is touched only if the thread that starts it has OpenMP's
 * dynamic flag set at that moment, and then stays within what libgomp could have given. libgomp
 * would cut the team further by the load average, so the flag is cleared while the team starts, and
 * set again in each thread before the program's code runs.
 */
#include "lib/omp/region.h"

#include <pthread.h>
#include <sched.h>
#include <sys/param.h>
#include <time.h>

#include "lib/client/client.h"
#include "lib/omp/libgomp.h"
#include "lib/omp/site.h"
#include "lib/omp/waiting.h"
#include "lib/base/clock.h"

#define load(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define store(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELAXED)
#define add(place, amount) __atomic_fetch_add(&(place), amount, __ATOMIC_RELAXED)

/* Loops that differ in length by a factor of two to this power are different sites. */
#define MAGNITUDE_BITS 2

/* Set at load. */
static uint32_t flags;
static struct corelend_cpus initial_cpus;

/* Written at every region, so apart from what the other threads read at every barrier. */
static struct {
	unsigned int at_work;
	enum corelend_team_arm arm;
} latest __attribute__((aligned(CORELEND_CACHE_LINE)));

/* The threads at work when a team of several last started. */
static unsigned int crowd;

/* libgomp keeps this thread a pool of workers; and those were left behind by a fork. */
static __thread bool has_pool, lost_pool;

/* This thread has started a region that was counted. */
static __thread bool starts_regions;

/* One more than the index of this thread's counter of waits; and how many threads have taken one. */
static __thread unsigned int wait_counter;
static unsigned int counting_threads;

/* The coarse clock is exact enough for a lease, and several times as quick. */
static bool plan_stands(const struct corelend_channel *channel)
{
	return corelend_decision_stands(&channel->decision_page,
					read_clock_ns(CLOCK_MONOTONIC_COARSE));
}

static struct corelend_channel *joined_channel(void)
{
	struct corelend_channel *channel = corelend_client_channel();

	if (!load(channel->teams.flags)) {
		channel->teams.cpus = initial_cpus;
		/* The mask before the flags; pairs with the agent's load of them. */
		__atomic_store_n(&channel->teams.flags, flags, __ATOMIC_RELEASE);
	}
	return channel;
}

static uint32_t find_rule(const struct corelend_team_plan *plan, uint32_t key)
{
	for (uint32_t step = 0; key && step < CORELEND_TEAM_RULES; step++) {
		uint64_t rule = load(plan->rules[(key + step) % CORELEND_TEAM_RULES]);

		if (!rule || rule >> 32 == key)
			return (uint32_t)rule;
	}
	return 0;
}

/* Each pair of slices has one for each side, in an order that no rhythm of the program follows. */
static enum corelend_team_arm find_arm(const struct corelend_team_plan *plan, uint64_t time_ns)
{
	uint64_t end_ns = load(plan->trial_end_ns), slice_ns = load(plan->slice_ns), slice, order;

	if (time_ns >= end_ns || !slice_ns)
		return CORELEND_ARM_STEADY;
	slice = (end_ns - time_ns) / slice_ns;
	order = (end_ns + slice / 2) * 0x9e3779b97f4a7c15ULL;
	return (slice ^ __builtin_parityll(order)) & 1 ? CORELEND_ARM_CHALLENGER :
							 CORELEND_ARM_INCUMBENT;
}

/* Returns the team's size, of which @others threads at work elsewhere have taken their part. */
static unsigned int choose_size(struct region *region, const struct corelend_team_plan *plan,
				struct corelend_team_site *site, unsigned int limit,
				unsigned int others)
{
	uint32_t rule = find_rule(plan, load(site->key));
	bool serial = rule & CORELEND_RULE_SERIAL;
	enum corelend_team_arm arm;

	region->began_ns = read_clock_ns(CLOCK_MONOTONIC);
	arm = find_arm(plan, region->began_ns);
	if (arm == CORELEND_ARM_CHALLENGER) {
		region->on_trial = load(plan->trial_threads) || rule & CORELEND_RULE_ON_TRIAL;
		limit = load(plan->trial_threads) ?: limit;
		serial ^= !!(rule & CORELEND_RULE_ON_TRIAL);
	}
	if (arm != CORELEND_ARM_STEADY)
		region->slice_ns = load(plan->slice_ns);
	/* The first region after a change pays for waking or starting threads, and is left out. */
	if (arm == load(latest.arm))
		region->tally = &site->tallies[arm];
	else
		store(latest.arm, arm);
	return serial || others >= limit ? 1 : limit - others;
}

static void run_member(void *context)
{
	const struct region *region = context;

	if (region->overrides)
		libgomp.set_dynamic(true);
	/* Shows the thread to the agent. */
	corelend_client_counts();
	region->asked.code(region->asked.data);
}

/* Repeats libgomp's reckoning, less the load average. */
static struct likeness describe_region(const struct region *region, unsigned int active_level)
{
	struct likeness likeness = { .code = region->asked.code, .requested = 1 };
	unsigned int usual, limit;

	if (region->asked.threads == 1 ||
	    active_level >= (unsigned int)libgomp.get_max_active_levels())
		return likeness;
	usual = libgomp.get_max_threads();
	limit = libgomp.get_thread_limit();
	likeness.requested = MIN(region->asked.threads ?: usual, limit);
	if (!libgomp.get_dynamic())
		return likeness;
	likeness.most = MIN(MIN(likeness.requested, usual), region->sections ?: UINT_MAX);
	if (region->iterations)
		likeness.magnitude = 1 + (63 - __builtin_clzl(region->iterations)) / MAGNITUDE_BITS;
	return likeness;
}

/* @room is what the plan's CPUs leave for this team, and @most what OpenMP permits. */
static void count_resized(struct corelend_team_site *site, const struct region *region,
			  unsigned int room, unsigned int most)
{
	add(site->resized, 1);
	if (region->given.threads == most || lost_pool)
		return;
	if (region->given.threads == room)
		add(site->resized_for[CORELEND_CAUSE_CPUS], 1);
	else
		add(site->resized_for[region->on_trial ? CORELEND_CAUSE_TRIAL :
							 CORELEND_CAUSE_CHOICE],
		    1);
}

static bool follow_load(const struct corelend_team_plan *plan, unsigned int cpus)
{
	unsigned int threads = load(crowd);

	return waiting_set(cpus && threads > cpus && threads > load(plan->spinners));
}

void region_begin(struct region *region)
{
	unsigned int active_level = libgomp.get_active_level();
	struct likeness likeness = describe_region(region, active_level);
	unsigned int threads = likeness.requested, cpus = 0, limit = 0, others;
	struct corelend_channel *channel;
	struct corelend_team_site *site;

	region->given = region->asked;
	/* A whole team may be doing this at once, and would fight over the counters. */
	if (active_level && threads == 1)
		return;
	starts_regions = true;
	channel = joined_channel();
	site = site_find(&channel->teams, &likeness);
	if (plan_stands(channel)) {
		cpus = load(channel->teams.plan.cpus);
		limit = load(channel->decision_page.decision.knobs.threads) ?: cpus;
		if (load(channel->teams.plan.unlimited))
			limit = UINT_MAX;
	}
	/* The thread that starts a nested team is counted already. */
	others = MAX(load(latest.at_work), !!active_level) - !!active_level;
	if (likeness.most && (limit || lost_pool)) {
		/* After a fork, a team of several would wait for ever for the parent's workers. */
		threads = limit == 1 || lost_pool ?
				  1 :
				  choose_size(region, &channel->teams.plan, site, limit, others);
		threads = MIN(threads, likeness.most);
		region->given.threads = threads;
		region->overrides = threads > 1;
		if (threads < likeness.requested)
			count_resized(site, region, cpus > others ? cpus - others : !!cpus,
				      likeness.most);
	}
	region->added = threads - !!active_level;
	add(latest.at_work, region->added);
	if (threads > 1) {
		has_pool = true;
		if (load(crowd) != others + threads)
			store(crowd, others + threads);
	}
	if (follow_load(&channel->teams.plan, cpus) && threads > 1)
		add(site->sleeping, 1);
	if (!add(site->regions, 1) || region->overrides) {
		region->given.code = run_member;
		region->given.data = region;
	}
	if (region->overrides)
		libgomp.set_dynamic(false);
}

void region_end(const struct region *region)
{
	if (region->overrides)
		libgomp.set_dynamic(true);
	if (region->added)
		add(latest.at_work, -region->added);
	if (region->tally) {
		uint64_t taken_ns = read_clock_ns(CLOCK_MONOTONIC) - region->began_ns;

		if (region->slice_ns && taken_ns > region->slice_ns)
			add(region->tally->long_ns, taken_ns);
		add(region->tally->ns, taken_ns);
		add(region->tally->regions, 1);
	}
}

static void count_wait(struct corelend_teams *teams)
{
	__u64 *count;

	if (!wait_counter)
		wait_counter = 1 + add(counting_threads, 1) % CORELEND_TEAM_WAIT_COUNTERS;
	count = &teams->waits[wait_counter - 1].count;
	store(*count, load(*count) + 1);
}

void region_at_wait(bool is_barrier)
{
	struct corelend_channel *channel = corelend_client_channel();
	unsigned int cpus = load(channel->teams.plan.cpus);

	/* A barrier counts once, whatever the team's size. */
	if (!is_barrier || starts_regions)
		count_wait(&channel->teams);
	/* Reading the clock is left to waits that go to the kernel anyway. */
	if (cpus && load(crowd) > cpus && !plan_stands(channel))
		cpus = 0;
	follow_load(&channel->teams.plan, cpus);
}

static void forget_parent(void)
{
	lost_pool = has_pool;
	/* Regions that this thread is inside will still take their threads off the count. */
	if (!libgomp.get_level())
		latest.at_work = 0;
	sites_forget();
	waiting_set(false);
}

bool regions_prepare(void)
{
	/* Before libgomp binds this thread to its first place. */
	sched_getaffinity(0, sizeof(initial_cpus), (cpu_set_t *)&initial_cpus);
	if (!libgomp_load())
		return false;
	flags = CORELEND_TEAMS_PRESENT | waiting_prepare() |
		(libgomp.get_proc_bind() ? CORELEND_TEAMS_BOUND : 0) |
		(libgomp.get_dynamic() ? CORELEND_TEAMS_DYNAMIC : 0);
	/* Now, so that the plan is there by the first region, and before any sandbox is. */
	return joined_channel()->header.magic && !pthread_atfork(NULL, NULL, forget_parent);
}
