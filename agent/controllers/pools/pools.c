// SPDX-License-Identifier: MIT
/* Runs the learners of common/learn/openmp/ for each client, and publishes their plan. */
#include "agent/controllers/pools/pools.h"

#include <corelend/channel.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "agent/controllers/pools/counts.h"
#include "agent/controllers/pools/cpus.h"
#include "agent/controllers/pools/report.h"
#include "agent/controllers/pools/state.h"
#include "common/cpus.h"
#include "common/knobs.h"
#include "common/process.h"
#include "common/units.h"
#include "common/clock.h"

/* Until this age, a first trial starts without waiting for a resting round. */
#define EAGER_AGE (500 * MILLISECOND)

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

static bool pools_probe(void *state, const struct client_view *client,
			const struct section *section)
{
	struct pools_state *pools = state;
	uint32_t present;

	if (!section)
		return false;
	section_read(section, offsetof(struct corelend_teams, present), &present, sizeof(present));
	if (!present)
		return false;
	/* Pairs with the runtime's store, after that of its mask. */
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	pools->client = client;
	pools->shared = section->memory;
	family_init(&pools->family, client->pid);
	pools->stored = (struct store_entry){ .client = client->store,
					      .type = &model_type,
					      .on_load = on_model_load };
	pools_set_busy(pools, true);
	return true;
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
	/* In its turns it has a CPU for each thread. */
	if (pools->client->takes_turns)
		return false;
	/* libgomp itself keeps a team that may be resized within the mask. */
	if (pools->permitted)
		return pools->cpus < MIN(pools->widest, cpus_count(&pools->mask)) &&
		       !knob_is_fixed(&pools->client->settings, CORELEND_KNOB_THREADS);
	return pools->cpus < pools->widest && pools->lead &&
	       !(pools->lead->flags & CORELEND_POOL_WAIT_KEPT);
}

static void choose_waits(struct pools_state *pools, bool applies)
{
	const struct corelend_teams *shared = pools->shared;
	struct wait_policy_sample sample = {
		.totals.waits = pools->regions,
		.capacity = pools->capacity,
		.threads = MIN(MAX(pools->widest, pools->client->threads) *
				       family_busy_members(&pools->family),
			       cpus_count(&pools->mask)),
		.throttled = pools_have_quota(pools)
	};

	if (!applies || !is_short(pools)) {
		pools->wait_policy = (struct wait_policy){ 0 };
		return;
	}
	for (size_t index = 0; index < CORELEND_TEAM_WAIT_COUNTERS; index++)
		sample.totals.waits += __atomic_load_n(&shared->waits[index].count,
						       __ATOMIC_RELAXED);
	sample.totals.cpu_ns = family_cpu_ns(&pools->family);
	sample.totals.ns = monotonic_ns();
	if (pools->busy && !pools->permitted &&
	    (pools->wait_policy.verdict == WAIT_POLICY_RARE ||
	     wait_policy_is_undecided(&pools->wait_policy)))
		sample.totals.sleeps = count_sleeps(pools);
	sample.limits_usually_win = pools->permitted || pools->sharers > 1 ||
				    family_busy_members(&pools->family) > 1;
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
	PUBLISH(threads);
	PUBLISH(fork_count);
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
	pools_take_counts(pools);
	pools_count_cpus(pools, now_ns);
	choose_waits(pools, applies);
	untuned = wait_policy_is_untuned(&pools->wait_policy);
	sizes = applies && !untuned && !fixed && !claimed;
	/* The store is not opened for a program that it cannot help. */
	if (!pools->loaded && (pools->resizable || pools->flags & CORELEND_POOL_DYNAMIC)) {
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
	if (pools->client->takes_turns)
		plan.spinners = pools->widest;
	if (applies)
		plan.threads = pools->imposed_threads ?: fixed ? UINT32_MAX : pools->cpus;
	plan.fork_count = pools->family.fork_count;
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
	       (pools->loaded || !(pools->flags & CORELEND_POOL_DYNAMIC)) && !client->counted_ns &&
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

	pools_take_counts(pools);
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

	pools_set_busy(pools, false);
	store_discard(&pools->stored);
}

const struct controller_ops pools_controller = {
	.name = "thread pool",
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
