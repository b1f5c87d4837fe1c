// SPDX-License-Identifier: MIT
/*
 * LLVM's libomp and Intel's libiomp5, which is the same code. A thread spins for its "blocktime",
 * in milliseconds, which a team takes from the thread that starts it.
 *
 * The library reads its environment at its first use and not at load, so it must not be called
 * before the program calls it.
 */
#include <stdlib.h>

#include "lib/pools/openmp.h"
#include "lib/pools/plan.h"
#include "lib/pools/region.h"

static const int blocktimes[SPIN_COUNT] = {
	[SPIN_OWN] = 200,
	[SPIN_LONG] = 4,
	[SPIN_BRIEF] = 1,
	[SPIN_NONE] = 0,
};

/* __kmpc_fork_call(location, count, code, ...) has this many arguments before its variable ones. */
#define FORK_ARGUMENTS 3

/* The num_threads clause of this thread's next region, or 0. */
static __thread unsigned int pushed_threads;

#define ORIGINAL(pool, symbol) ((pool)->library->redirects[HOOK_##symbol].original)

static int get_blocktime(const struct pool *pool)
{
	return ((int (*)(void))ORIGINAL(pool, kmp_get_blocktime))();
}

static bool prepare(struct pool *pool, char **environment)
{
	pool->libomp.get_thread_number = pool_symbol(pool, "__kmpc_global_thread_num");
	return openmp_prepare(pool) && pool->libomp.get_thread_number &&
	       ORIGINAL(pool, __kmpc_push_num_threads) && ORIGINAL(pool, kmp_get_blocktime) &&
	       ORIGINAL(pool, kmp_set_blocktime);
}

/* At the first region. The blocktime is another on hybrid processors. */
static void start(struct pool *pool)
{
	uint32_t flags = CORELEND_POOL_STARTED |
			 (pool->omp.get_proc_bind() ? CORELEND_POOL_BOUND : 0);

	if (getenv("KMP_BLOCKTIME") || getenv("OMP_WAIT_POLICY") || getenv("KMP_LIBRARY"))
		flags |= CORELEND_POOL_WAIT_SET;
	else if (get_blocktime(pool) != blocktimes[SPIN_OWN])
		flags |= CORELEND_POOL_WAIT_HIDDEN;
	plan_flag(pool, flags);
}

static void set_spin(struct pool *pool, enum spin spin)
{
	if (!(load(pool->flags) & CORELEND_POOL_STARTED))
		start(pool);
	if (load(pool->flags) & CORELEND_POOL_WAIT_KEPT)
		return;
	/* With more threads than CPUs, the library answers 0 for a blocktime that was never set. */
	if (spin == SPIN_NONE || get_blocktime(pool) != blocktimes[spin])
		((void (*)(int))ORIGINAL(pool, kmp_set_blocktime))(blocktimes[spin]);
}

static bool on_set_blocktime(struct pool *pool, struct call *call)
{
	plan_flag(pool, CORELEND_POOL_WAIT_SET);
	return false;
}

static bool on_get_blocktime(struct pool *pool, struct call *call)
{
	call->result = blocktimes[SPIN_OWN];
	return (load(pool->flags) & (CORELEND_POOL_STARTED | CORELEND_POOL_WAIT_KEPT)) ==
	       CORELEND_POOL_STARTED;
}

static bool on_push_threads(struct pool *pool, struct call *call)
{
	pushed_threads = call->arguments[2];
	return false;
}

static bool on_serial_region(struct pool *pool, struct call *call)
{
	pushed_threads = 0;
	return false;
}

static bool on_fork(struct pool *pool, struct call *call)
{
	void (*push_threads)(void *, int, int) = ORIGINAL(pool, __kmpc_push_num_threads);
	void *location = (void *)call->arguments[0];
	size_t arguments = FORK_ARGUMENTS + (unsigned int)call->arguments[1];
	struct region region = { .pool = pool,
				 .asked = { (void *)call->arguments[2], NULL, pushed_threads } };

	pushed_threads = 0;
	region_begin(&region);
	if (region.given.threads != region.asked.threads)
		push_threads(location, pool->libomp.get_thread_number(location),
			     region.given.threads);
	/*
	 * The code's arguments vary, so nothing can run between it and the wait at its end. The
	 * shortest blocktime but 0 would burn most of a pause. A barrier puts that right.
	 */
	if (region.spins.after != region.spins.within)
		pool_set_spin(pool, SPIN_NONE);
	call_original(call, arguments > REGISTER_ARGUMENTS ? arguments - REGISTER_ARGUMENTS : 0);
	region_end(&region);
	return true;
}

static handler *find_handler(enum hook_symbol symbol)
{
	switch (symbol) {
	case HOOK___kmpc_fork_call:
		return on_fork;
	case HOOK___kmpc_push_num_threads:
		return on_push_threads;
	case HOOK___kmpc_serialized_parallel:
		return on_serial_region;
	case HOOK_kmp_get_blocktime:
	case HOOK_kmp_get_blocktime_:
		return on_get_blocktime;
	case HOOK_kmp_set_blocktime:
	case HOOK_kmp_set_blocktime_:
		return on_set_blocktime;
	default:
		return openmp_find_handler(symbol);
	}
}

const struct pool_ops libomp_ops = {
	.runtime = CORELEND_RUNTIME_LIBOMP,
	.usual_spin = SPIN_LONG,
	.find_handler = find_handler,
	.prepare = prepare,
	.set_spin = set_spin,
};
