// SPDX-License-Identifier: MIT
/*
 * Follows the agent's plan. A team's size is touched only if resize.h permits that, or if the
 * thread that starts it has libgomp's dynamic flag set at that moment. It then stays within what
 * the library could have given. With that flag libgomp would cut the team further by the load
 * average, so the flag is cleared while the team starts, and set again in each thread before the
 * program's code runs.
 */
#include "lib/pools/region.h"

#include <sys/param.h>

#include "lib/base/clock.h"
#include "lib/client/client.h"
#include "lib/pools/plan.h"
#include "lib/pools/resize.h"
#include "lib/pools/site.h"

/* Loops that differ in length by a factor of two to this power are different sites. */
#define MAGNITUDE_BITS 2

/* Written at every region, so apart from what the other threads read at every barrier. */
static struct {
	unsigned int at_work;
	enum corelend_team_arm arm;
} latest __attribute__((aligned(CORELEND_CACHE_LINE)));

/* libgomp keeps this thread a pool of workers; and those were left behind by a fork. */
static __thread bool has_pool, lost_pool;

/* This thread has started a region that was counted. */
static __thread bool starts_regions;

/* This thread's part of the threads at work. */
static __thread unsigned int own_at_work;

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
	struct pool *pool = region->pool;
	enum spin after = region->spins.after;
	bool changes_spin = after != region->spins.within;

	if (region->overrides)
		pool->omp.set_dynamic(true);
	/* Shows the thread to the agent. */
	if (!plan_is_inherited())
		corelend_client_counts();
	region->asked.code(region->asked.data);
	if (changes_spin)
		pool_set_spin(pool, after);
}

/* libomp has a rule of its own for the flag, which goes by the present load. */
static bool is_dynamic(const struct pool *pool)
{
	return pool->ops == &libgomp_ops && pool->omp.get_dynamic();
}

/* Repeats the library's reckoning, less the load average. Sets *@told as resize_team() returns. */
static struct likeness describe_region(const struct region *region, unsigned int active_level,
				       unsigned int *told)
{
	const struct pool *pool = region->pool;
	struct likeness likeness = { .code = region->asked.code, .requested = 1 };
	unsigned int usual;

	if (region->asked.threads == 1 ||
	    active_level >= (unsigned int)pool->omp.get_max_active_levels())
		return likeness;
	if (!region->asked.threads && !is_dynamic(pool))
		*told = resize_team(pool, region->asked.code);
	usual = (*told ? load(pool->usual_threads) : 0) ?:
							  (unsigned int)pool->omp.get_max_threads();
	likeness.requested = MIN(region->asked.threads ?: usual,
				 (unsigned int)pool->omp.get_thread_limit());
	if (*told != RESIZE_ANY && !is_dynamic(pool))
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

/* Returns the size of a team that may be resized. The plan counts only if it @stands. */
static unsigned int resize(struct region *region, struct corelend_team_site *site,
			   const struct likeness *likeness, unsigned int others, bool stands)
{
	const struct corelend_channel *channel = plan_channel();
	unsigned int cpus = stands ? plan_cpus(channel) : 0, limit = 0, threads;

	if (stands && load(channel->teams.plan.threads) == UINT_MAX)
		limit = UINT_MAX;
	else if (stands)
		limit = load(channel->decision_page.decision.knobs.threads) ?: cpus;
	if (!limit && !lost_pool)
		return likeness->requested;
	/* After a fork, a team of several would wait for ever for the parent's workers. */
	threads = limit == 1 || lost_pool ?
			  1 :
			  choose_size(region, &channel->teams.plan, site, limit, others);
	region->given.threads = MIN(threads, likeness->most);
	region->overrides = region->given.threads > 1 && is_dynamic(region->pool);
	if (region->given.threads < likeness->requested)
		count_resized(site, region, cpus > others ? cpus - others : !!cpus, likeness->most);
	return region->given.threads;
}

static void choose_waiting(struct region *region, struct corelend_team_site *site,
			   unsigned int threads, unsigned int others, bool stands)
{
	const struct corelend_channel *channel = plan_channel();
	struct pool *pool = region->pool;

	if (threads > 1) {
		has_pool |= pool->ops == &libgomp_ops;
		region->spins = waiting_begin(pool, threads, others + threads,
					      stands ? plan_cpus(channel) : 0);
		if (region->spins.within == SPIN_NONE)
			add(site->sleeping, 1);
	} else {
		region->spins.within = region->spins.after = waiting_within(pool, channel);
	}
	pool_set_spin(pool, region->spins.within);
}

void region_begin(struct region *region)
{
	struct pool *pool = region->pool;
	unsigned int active_level = pool->omp.get_active_level(), told = 0;
	struct likeness likeness = describe_region(region, active_level, &told);
	unsigned int threads = likeness.requested, others;
	struct corelend_channel *channel;
	struct corelend_team_site *site;
	struct corelend_pool *record;
	bool stands, is_first;

	region->given = region->asked;
	/* A whole team may be doing this at once, and would fight over the counters. */
	if (active_level && threads == 1)
		return;
	starts_regions = true;
	channel = plan_channel();
	stands = plan_stands(channel);
	site = site_find(&channel->teams, plan_is_inherited() ? NULL : &likeness);
	/* The thread that starts a nested team is counted already. */
	others = MAX(load(latest.at_work), !!active_level) - !!active_level;
	if (likeness.most)
		threads = resize(region, site, &likeness, others, stands);
	else if (told)
		threads = region->given.threads = MIN(told, threads);
	if (told && !likeness.most && threads < likeness.requested)
		count_resized(site, region, threads, likeness.requested);
	region->added = threads - !!active_level;
	own_at_work += region->added;
	add(latest.at_work, region->added);
	record = plan_record(pool);
	count(record->regions);
	if (threads < likeness.requested)
		count(record->resized);
	if (threads > 1 || !load(record->threads))
		store_change(record->threads, threads);
	choose_waiting(region, site, threads, others, stands);
	is_first = !add(site->regions, 1);
	if (region->takes_member &&
	    (is_first || region->overrides || region->spins.after != region->spins.within)) {
		region->given.code = run_member;
		region->given.data = region;
	}
	if (region->overrides)
		pool->omp.set_dynamic(false);
}

void region_end(const struct region *region)
{
	if (region->overrides)
		region->pool->omp.set_dynamic(true);
	if (region->added) {
		own_at_work -= region->added;
		add(latest.at_work, -region->added);
		waiting_end(region->pool);
	}
	if (region->tally) {
		uint64_t taken_ns = read_clock_ns(CLOCK_MONOTONIC) - region->began_ns;

		if (region->slice_ns && taken_ns > region->slice_ns)
			add(region->tally->long_ns, taken_ns);
		add(region->tally->ns, taken_ns);
		add(region->tally->regions, 1);
	}
}

void region_at_wait(struct pool *pool, bool is_barrier)
{
	struct corelend_channel *channel = plan_channel();

	/* A barrier counts once, whatever the team's size. */
	if (!is_barrier || starts_regions)
		plan_count_wait(channel);
	pool_set_spin(pool, waiting_within(pool, channel));
}

void regions_forget(void)
{
	lost_pool = has_pool;
	/* Regions that this thread is inside will still take their threads off the count. */
	latest.at_work = own_at_work;
}
