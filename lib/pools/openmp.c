// SPDX-License-Identifier: MIT
#include "lib/pools/openmp.h"

#include <stdlib.h>

#include "lib/pools/region.h"
#include "lib/pools/resize.h"

/* What follows the team's own arguments. A function that runs the whole region then has flags. */
enum shape {
	SHAPE_PLAIN,
	SHAPE_SECTIONS, /* count */
	SHAPE_LOOP, /* start, end, step */
	SHAPE_CHUNKED_LOOP, /* start, end, step, chunk */
};

static enum shape find_shape(enum hook_symbol symbol)
{
	switch (symbol) {
	case HOOK_GOMP_parallel_sections:
	case HOOK_GOMP_parallel_sections_start:
		return SHAPE_SECTIONS;
	case HOOK_GOMP_parallel_loop_runtime ... HOOK_GOMP_parallel_loop_maybe_nonmonotonic_runtime:
	case HOOK_GOMP_parallel_loop_runtime_start:
		return SHAPE_LOOP;
	case HOOK_GOMP_parallel_loop_static ... HOOK_GOMP_parallel_loop_nonmonotonic_guided:
	case HOOK_GOMP_parallel_loop_static_start ... HOOK_GOMP_parallel_loop_guided_start:
		return SHAPE_CHUNKED_LOOP;
	default:
		return SHAPE_PLAIN;
	}
}

/* Before GCC 4.9 one call starts the team, the caller does its part, and another call ends it. */
struct open_region {
	struct region region;
	int level;
	struct open_region *outer;
};

static __thread struct open_region *innermost;

#define FIND(function) (pool->omp.function = pool_symbol(pool, "omp_" #function))

bool openmp_prepare(struct pool *pool)
{
	return FIND(get_active_level) && FIND(get_dynamic) && FIND(get_level) &&
	       FIND(get_max_active_levels) && FIND(get_max_threads) && FIND(get_proc_bind) &&
	       FIND(get_team_size) && FIND(get_thread_limit) && FIND(set_dynamic) &&
	       FIND(set_num_threads);
}

static unsigned long count_iterations(long start, long end, long step)
{
	if (step > 0 && end > start)
		return ((unsigned long)end - start - 1) / step + 1;
	if (step < 0 && end < start)
		return ((unsigned long)start - end - 1) / -(unsigned long)step + 1;
	return 0;
}

/* Returns the function's shape. */
static enum shape begin(struct pool *pool, struct call *call, struct region *region)
{
	enum hook_symbol symbol = call->redirect - pool->library->redirects;
	uintptr_t *arguments = call->arguments;
	enum shape shape = find_shape(symbol);

	*region = (struct region){
		.pool = pool,
		.asked = { (void *)arguments[0], (void *)arguments[1], arguments[2] },
		.takes_member = true,
	};
	if (symbol == HOOK_GOMP_parallel_reductions)
		region->reductions = *(void **)region->asked.data;
	if (shape == SHAPE_SECTIONS)
		region->sections = arguments[3];
	else if (shape != SHAPE_PLAIN)
		region->iterations = count_iterations(arguments[3], arguments[4], arguments[5]);
	region_begin(region);
	arguments[0] = (uintptr_t)region->given.code;
	arguments[1] = (uintptr_t)region->given.data;
	arguments[2] = region->given.threads;
	return shape;
}

static bool on_region(struct pool *pool, struct call *call)
{
	struct region region;
	enum shape shape = begin(pool, call, &region);

	call_original(call, (shape >= SHAPE_LOOP) + (shape == SHAPE_CHUNKED_LOOP));
	region_end(&region);
	return true;
}

/* Without memory for the region, the team starts as the program asked. */
static bool on_open(struct pool *pool, struct call *call)
{
	struct open_region *open = malloc(sizeof(*open));

	if (!open)
		return false;
	open->level = pool->omp.get_level() + 1;
	open->outer = innermost;
	innermost = open;
	call_original(call, begin(pool, call, &open->region) == SHAPE_CHUNKED_LOOP);
	if (open->region.overrides)
		pool->omp.set_dynamic(true);
	return true;
}

static bool on_close(struct pool *pool, struct call *call)
{
	struct open_region *open = innermost;

	if (!open || open->region.pool != pool || open->level != pool->omp.get_level())
		return false;
	call_original(call, 0);
	innermost = open->outer;
	region_end(&open->region);
	free(open);
	return true;
}

static bool on_barrier(struct pool *pool, struct call *call)
{
	region_at_wait(pool, true);
	return false;
}

static bool on_lone_wait(struct pool *pool, struct call *call)
{
	region_at_wait(pool, false);
	return false;
}

/* Locks are left out of the waits, since most are taken at once. */
handler *openmp_find_handler(enum hook_symbol symbol)
{
	switch (symbol) {
	case HOOK_GOMP_parallel ... HOOK_GOMP_parallel_reductions:
		return on_region;
	case HOOK_GOMP_parallel_start ... HOOK_GOMP_parallel_loop_runtime_start:
		return on_open;
	case HOOK_GOMP_parallel_end:
		return on_close;
	case HOOK_GOMP_barrier ... HOOK_GOMP_sections_end_cancel:
	case HOOK___kmpc_barrier:
		return on_barrier;
	case HOOK_GOMP_taskwait ... HOOK_GOMP_ordered_start:
	case HOOK___kmpc_omp_taskwait:
		return on_lone_wait;
	case HOOK_omp_get_max_threads ... HOOK_omp_get_max_threads_:
		return resize_on_get_threads;
	case HOOK_omp_set_num_threads ... HOOK_omp_set_num_threads_8_:
		return resize_on_set_threads;
	default:
		return NULL;
	}
}
