// SPDX-License-Identifier: MIT
#include "agent/controllers/pools/counts.h"

#include <sys/param.h>

#include "common/units.h"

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
	/* A program that was told of fewer threads asks for fewer. */
	*widest = MAX(*widest, site->most || site->resized == before.resized ? site->requested : 1);
	*permitted |= site->most;
	if (site->most)
		pools->resizable += regions;
	else if (pools->cpus)
		pools->surplus_threads += (double)saturating_delta(before.sleeping,
								   site->sleeping) *
					  saturating_delta(pools->cpus, site->requested);
}

static void take_record(struct pools_state *pools, size_t index, unsigned int *widest)
{
	const struct corelend_pool *shared = &pools->shared->pools[index];
	struct corelend_pool *record = &pools->records[index];
	/* Pairs with the runtime's store of it, after the rest. */
	uint32_t runtime = __atomic_load_n(&shared->runtime, __ATOMIC_ACQUIRE);
	uint64_t regions = record->regions;

	if (!runtime || runtime >= CORELEND_RUNTIME_COUNT)
		return;
	*record = *shared;
	record->runtime = runtime;
	record->library[sizeof(record->library) - 1] = '\0';
	pools->flags |= record->flags;
	if (record->regions == regions)
		return;
	/* The pool that can be tuned speaks for the process, if there is one. */
	if (!pools->lead || pools->lead->flags & CORELEND_POOL_WAIT_KEPT ||
	    (!(record->flags & CORELEND_POOL_WAIT_KEPT) && record->regions > pools->lead->regions))
		pools->lead = record;
	/* These have no sites of their own. */
	if (runtime == CORELEND_RUNTIME_OPENBLAS || pools->family.fork_count)
		*widest = MAX(*widest, record->threads);
}

void pools_take_counts(struct pools_state *pools)
{
	const struct corelend_team_site *sites = pools->shared->sites;
	const size_t overflow = CORELEND_TEAM_SITES - 1;
	unsigned int widest = 0;
	bool permitted = false;

	family_update(&pools->family, pools->shared);
	/* Pairs with the runtime's store of the key, after the rest. */
	while (pools->site_count < overflow &&
	       __atomic_load_n(&sites[pools->site_count].key, __ATOMIC_ACQUIRE))
		pools->site_count++;
	for (size_t index = 0; index < pools->site_count; index++)
		take_site(pools, index, &sites[index], &widest, &permitted);
	if (pools->site_count == overflow || pools->family.fork_count)
		take_site(pools, overflow, &sites[overflow], &widest, &permitted);
	for (size_t index = 0; index < CORELEND_POOLS; index++)
		take_record(pools, index, &widest);
	if (widest) {
		pools->widest = widest;
		pools->permitted = permitted;
		pools->fewest_cpus = MIN(pools->fewest_cpus ?: pools->cpus, pools->cpus);
	}
}
