// SPDX-License-Identifier: MIT
/* Takes each library from the loader hook, and sends its calls to the handlers of its kind. */
#include "lib/pools/pool.h"

#include <pthread.h>

#include "lib/pools/plan.h"
#include "lib/pools/region.h"
#include "lib/pools/site.h"
#include "lib/pools/waiting.h"

static const struct pool_ops *const kinds[HOOK_KIND_COUNT] = {
	[HOOK_LIBOMP] = &libomp_ops,
	[HOOK_LIBGOMP] = &libgomp_ops,
	[HOOK_OPENBLAS] = &openblas_ops,
};

/* A pool is touched only in calls of its library, which therefore cannot have been unloaded. */
static struct pool pools[HOOK_LIBRARIES];

bool call_dispatch(struct call *call)
{
	const struct hook_library *library = call->redirect->library;
	struct pool *pool = &pools[library->index];

	return pool->handlers[call->redirect - library->redirects](pool, call);
}

static void forget_parent(void)
{
	plan_forget();
	sites_forget();
	regions_forget();
}

static bool start_runtime(char **environment)
{
	static bool tried, started;

	if (!tried) {
		tried = true;
		started = plan_join(environment) && !pthread_atfork(NULL, NULL, forget_parent);
		if (started)
			waiting_calibrate();
	}
	return started;
}

/* With no agent nothing is redirected, and a call costs one jump more than it would. */
__attribute__((visibility("default"))) void corelend_pools_add(struct hook_library *library,
							       char **environment)
{
	struct pool *pool = &pools[library->index];

	if (!start_runtime(environment) || !plan_is_available())
		return;
	*pool = (struct pool){ .ops = kinds[library->kind], .library = library };
	if (!pool->ops->prepare(pool, environment))
		pool->flags |= CORELEND_POOL_UNSEEN;
	plan_record(pool);
	if (pool->flags & CORELEND_POOL_UNSEEN)
		return;
	for (enum hook_symbol symbol = 0; symbol < HOOK_SYMBOL_COUNT; symbol++) {
		pool->handlers[symbol] = pool->ops->find_handler(symbol);
		/* The pool before the target; x86 keeps the thunk's loads in order. */
		if (pool->handlers[symbol])
			__atomic_store_n(&library->redirects[symbol].target, (void *)call_entry,
					 __ATOMIC_RELEASE);
	}
}
