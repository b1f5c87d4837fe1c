// SPDX-License-Identifier: MIT
#include "lib/pools/resize.h"

#include <dlfcn.h>
#include <sys/param.h>

#include "lib/pools/plan.h"

/* When more modules than this ask, the count of each stays as it is. */
#define MODULES 32

/**
 * struct answers - what omp_get_max_threads() has returned in one pool
 * @latest: to anyone; a module that has not asked may have been told by one that has
 * @modules: entries are claimed in order, and never freed
 * @modules.map: the module that asked
 * @modules.threads: the least that it was told
 * @modules.is_fixed: it has started a team of that size, and may rely on it from now on
 */
static struct answers {
	unsigned int latest;
	struct answer {
		const struct link_map *map;
		unsigned int threads;
		bool is_fixed;
	} modules[MODULES];
} all_answers[HOOK_LIBRARIES];

static bool permitted;

bool resize_is_permitted(void)
{
	if (!load(permitted) && load(plan_channel()->decision_page.decision.knobs.resize))
		store(permitted, true);
	return load(permitted);
}

unsigned int resize_limit(void)
{
	const struct corelend_channel *channel = plan_channel();
	const struct corelend_knobs *knobs = &channel->decision_page.decision.knobs;

	if (!plan_stands(channel) || !load(knobs->resize))
		return UINT_MAX;
	return load(channel->teams.plan.threads) ?: load(knobs->threads) ?: UINT_MAX;
}

static struct answer *find_answer(struct answers *answers, void *code)
{
	struct dl_find_object object;

	if (_dl_find_object(code, &object))
		return NULL;
	for (struct answer *answer = answers->modules; answer < answers->modules + MODULES;
	     answer++) {
		if (!load(answer->map))
			__sync_bool_compare_and_swap(&answer->map, NULL, object.dlfo_link_map);
		if (load(answer->map) == object.dlfo_link_map)
			return answer;
	}
	return NULL;
}

static bool may_resize(const struct pool *pool)
{
	return resize_is_permitted() && !(load(pool->flags) & CORELEND_POOL_SIZED);
}

unsigned int resize_team(const struct pool *pool, void *code)
{
	struct answers *answers = &all_answers[pool->library->index];
	struct answer *answer;

	if (!may_resize(pool) || pool->omp.get_level())
		return 0;
	if (!load(pool->usual_threads))
		return RESIZE_ANY;
	answer = find_answer(answers, code);
	if (!answer)
		return load(answers->latest);
	if (!load(answer->threads))
		store(answer->threads, load(answers->latest));
	store_change(answer->is_fixed, true);
	return load(answer->threads);
}

/* Inside a region the answer must agree with the team that is at work. */
static unsigned int choose_answer(struct pool *pool, const struct answer *answer,
				  unsigned int latest)
{
	unsigned int usual = load(pool->usual_threads), threads;

	if (pool->omp.get_level() > 1 || !answer)
		return latest ?: usual;
	if (pool->omp.get_level())
		return load(answer->threads) ?:
			       latest	     ?:
					       MIN((unsigned int)pool->omp.get_team_size(1), usual);
	threads = load(answer->is_fixed) ? load(answer->threads) : MIN(usual, resize_limit());
	/* For regions that start by a way that is not watched. */
	pool->omp.set_num_threads(threads);
	return threads;
}

bool resize_on_get_threads(struct pool *pool, struct call *call)
{
	struct answers *answers = &all_answers[pool->library->index];
	struct answer *answer;

	/* The program now knows the count, and that may be before the agent's first decision. */
	if (!may_resize(pool) || pool->omp.get_dynamic()) {
		if (!load(pool->usual_threads))
			plan_flag(pool, CORELEND_POOL_SIZED);
		return false;
	}
	if (!load(pool->usual_threads)) {
		*answers = (struct answers){ 0 };
		store(pool->usual_threads, pool->omp.get_max_threads());
	}
	answer = find_answer(answers, call->caller);
	call->result = choose_answer(pool, answer, load(answers->latest));
	if (answer)
		store(answer->threads, MIN(load(answer->threads) ?: UINT_MAX, call->result));
	store(answers->latest, call->result);
	if (call->result < load(pool->usual_threads))
		count(plan_record(pool)->resized);
	return true;
}

bool resize_on_set_threads(struct pool *pool, struct call *call)
{
	plan_flag(pool, CORELEND_POOL_SIZED);
	return false;
}
