// SPDX-License-Identifier: MIT
#include "lib/pools/plan.h"

#include <sched.h>
#include <string.h>
#include <sys/param.h>

#include "lib/base/clock.h"
#include "lib/client/client.h"

static struct corelend_cpus initial_cpus;

/* NULL in the child of a fork until it has work, so that one which calls exec costs nothing. */
static struct corelend_channel *channel;
static struct corelend_channel *inherited;

/* Grows in the child of each fork, whose pools must then find their records again. */
static unsigned int forks;

/* For the pools that the channel has no room for. */
static struct corelend_pool unreported;

/* One more than the index of this thread's counter of waits. */
static __thread unsigned int wait_counter;

static struct corelend_channel *open_channel(void)
{
	struct corelend_channel *opened = inherited ?: corelend_client_channel();
	struct corelend_teams *teams = &opened->teams;

	if (inherited)
		store(teams->forks[add(teams->fork_count, 1) % CORELEND_TEAM_FORKS],
		      corelend_thread_id());
	else
		teams->cpus = initial_cpus;
	/* The mask before the flag; pairs with the agent's load of it. */
	__atomic_store_n(&teams->present, 1, __ATOMIC_RELEASE);
	store(channel, opened);
	return opened;
}

struct corelend_channel *plan_channel(void)
{
	return load(channel) ?: open_channel();
}

bool plan_is_inherited(void)
{
	return inherited;
}

bool plan_join(char **environment)
{
	if (!corelend_client_may_join())
		return false;
	corelend_client_start(environment);
	if (!corelend_client_channel()->header.magic)
		return false;
	sched_getaffinity(0, sizeof(initial_cpus), (cpu_set_t *)&initial_cpus);
	return plan_channel();
}

bool plan_is_available(void)
{
	return plan_channel()->header.magic;
}

void plan_forget(void)
{
	if (corelend_client_may_join())
		inherited = NULL;
	else
		inherited = channel ?: inherited;
	channel = NULL;
	forks++;
	wait_counter = 0;
}

/* The coarse clock is exact enough for a lease, and several times as quick. */
bool plan_stands(const struct corelend_channel *shared)
{
	return corelend_decision_stands(&shared->decision_page,
					read_clock_ns(CLOCK_MONOTONIC_COARSE));
}

unsigned int plan_cpus(const struct corelend_channel *shared)
{
	const struct corelend_teams *teams = &shared->teams;
	unsigned int cpus = load(teams->plan.cpus);
	/* Workers that have started together cannot wait for the agent's next round. */
	unsigned int new_forks = load(teams->fork_count) - load(teams->plan.fork_count);

	return cpus && new_forks > 1 ? MAX(cpus / new_forks, 1) : cpus;
}

/* Forks that share the channel may each load a library, and a process may load one again. */
static struct corelend_pool *find_record(const struct pool *pool)
{
	struct corelend_pool *records = plan_channel()->teams.pools, *record;
	const char *path = pool->library->map->l_name;
	size_t length = strlen(path), kept = MIN(length, sizeof(record->library) - 1);

	path += length - kept;
	for (record = records; record < records + CORELEND_POOLS; record++) {
		if (__sync_bool_compare_and_swap(&record->is_taken, 0, 1)) {
			memcpy(record->library, path, kept);
			record->threads = pool->first_threads;
			record->flags = load(pool->flags);
			/*
			 * The rest before the runtime; pairs with the loads here and in the agent.
			 */
			__atomic_store_n(&record->runtime, pool->ops->runtime, __ATOMIC_RELEASE);
			return record;
		}
		if (__atomic_load_n(&record->runtime, __ATOMIC_ACQUIRE) == pool->ops->runtime &&
		    !strncmp(record->library, path, sizeof(record->library)))
			return record;
	}
	return &unreported;
}

struct corelend_pool *plan_record(struct pool *pool)
{
	if (!load(pool->record) || load(pool->record_forks) != forks) {
		store(pool->record, find_record(pool));
		store(pool->record_forks, forks);
	}
	return load(pool->record);
}

void plan_flag(struct pool *pool, uint32_t flags)
{
	if (~load(pool->flags) & flags)
		store(plan_record(pool)->flags,
		      __atomic_or_fetch(&pool->flags, flags, __ATOMIC_RELAXED));
}

void plan_set_cpus(const struct corelend_cpus *cpus)
{
	initial_cpus = *cpus;
	plan_channel()->teams.cpus = *cpus;
}

void plan_count_wait(struct corelend_channel *shared)
{
	struct corelend_teams *teams = &shared->teams;

	if (!wait_counter)
		wait_counter = 1 + add(teams->counting_threads, 1) % CORELEND_TEAM_WAIT_COUNTERS;
	count(teams->waits[wait_counter - 1].count);
}
