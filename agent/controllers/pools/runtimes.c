// SPDX-License-Identifier: MIT
#include "agent/controllers/pools/runtimes.h"

#include <stdio.h>
#include <string.h>

#include "common/to_json.h"

#define ACTION_SIZE 400

/* @variable makes the runtime's idle threads sleep, and changes no result. */
static const struct {
	const char *name, *variable;
} runtimes[CORELEND_RUNTIME_COUNT] = {
	[CORELEND_RUNTIME_LIBGOMP] = { "libgomp", "OMP_WAIT_POLICY=passive" },
	[CORELEND_RUNTIME_LIBOMP] = { "libomp", "KMP_BLOCKTIME=0" },
	[CORELEND_RUNTIME_OPENBLAS] = { "OpenBLAS", "OPENBLAS_THREAD_TIMEOUT=4" },
};

const char *runtime_name(enum corelend_runtime runtime)
{
	return runtimes[runtime].name;
}

static void add_clause(char action[ACTION_SIZE], const char *clause)
{
	size_t used = strlen(action);

	snprintf(action + used, ACTION_SIZE - used, "%s%s", used ? "; " : "", clause);
}

static void add_count(char action[ACTION_SIZE], const char *what, unsigned long long count,
		      const char *why)
{
	char clause[ACTION_SIZE / 4];

	snprintf(clause, sizeof(clause), "%s %llu time%s%s", what, count, count == 1 ? "" : "s",
		 why);
	if (count)
		add_clause(action, clause);
}

/* Returns NULL if corelend could tune how it waits. */
static const char *why_untuned(const struct pools_state *pools, const struct corelend_pool *pool)
{
	if (pool->flags & CORELEND_POOL_WAIT_SET)
		return "its waiting was left as the environment or the program set it";
	if (pool->flags & CORELEND_POOL_UNSEEN)
		return "not reached, since it lacks a function that corelend needs, or was linked with -Bsymbolic";
	if (pool->flags & CORELEND_POOL_WAIT_HIDDEN)
		return pool->runtime == CORELEND_RUNTIME_LIBOMP ?
			       "its waiting was not tuned, since its blocktime is not the usual 200 ms" :
			       "its waiting was not tuned, since corelend cannot find its spin count";
	return is_dry_run(pools->client) ? "nothing was changed in this dry run" : NULL;
}

static void describe_action(const struct pools_state *pools, const struct corelend_pool *pool,
			    char action[ACTION_SIZE])
{
	const char *untuned = why_untuned(pools, pool);

	if (untuned) {
		add_clause(action, untuned);
	} else {
		add_count(action, "slept", pool->sleeping, " for lack of CPUs");
		add_count(action, "made way for another pool", pool->alternating, "");
		add_count(action, "stopped spinning", pool->pausing, " before a pause");
	}
	add_count(action, "was given fewer threads", pool->resized, "");
	if (!*action && pool->threads < 2)
		add_clause(action, "used no second thread");
	else if (!*action && !pool->regions)
		add_clause(action, "made no threaded call, and its idle threads were put to sleep");
	else if (!*action)
		add_clause(action, "was left to spin while it had work");
	if (pools->client->settings.knobs.resize && pool->flags & CORELEND_POOL_SIZED &&
	    !pool->resized)
		add_clause(action, "was not resized, since the program sets its own thread count");
}

static json_t *pool_to_json(const struct pools_state *pools, const struct corelend_pool *pool)
{
	bool is_reached = !(pool->flags & (CORELEND_POOL_UNSEEN | CORELEND_POOL_WAIT_HIDDEN));
	bool needs_variable = !is_reached && !(pool->flags & CORELEND_POOL_WAIT_SET) &&
			      pool->threads != 1;
	char action[ACTION_SIZE] = "";

	describe_action(pools, pool, action);
	return json_pack("{s:s, s:o, s:I, s:I, s:I, s:I, s:b, s:s, s:s?, s:i}", "runtime",
			 runtime_name(pool->runtime), "library", text_to_json(pool->library),
			 "threads", (json_int_t)pool->threads, "regions", (json_int_t)pool->regions,
			 "sleeping_regions", (json_int_t)pool->sleeping, "resized",
			 (json_int_t)pool->resized, "reached", is_reached, "action", action,
			 "variable", needs_variable ? runtimes[pool->runtime].variable : NULL,
			 "stacked", pool->flags & CORELEND_POOL_BOUND ? pools->stacked : 0);
}

json_t *runtimes_to_json(const struct pools_state *pools)
{
	json_t *array = json_array();

	for (size_t index = 0; pools && index < CORELEND_POOLS; index++)
		if (pools->records[index].runtime)
			json_array_append_new(array, pool_to_json(pools, &pools->records[index]));
	return array;
}
