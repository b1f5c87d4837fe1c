// SPDX-License-Identifier: MIT
/*
 * OpenBLAS on threads of its own. Between calls they spin until the time-stamp counter has advanced
 * by a private variable, thread_timeout. It is known as the one that is compared just after an
 * "rdtsc", and that blas_thread_init() sets from the environment.
 *
 * Within a call its threads spin for each other without limit. Only gang scheduling helps there.
 */
#include <corelend/socket.h>
#include <sys/param.h>

#include "lib/client/text.h"
#include "lib/pools/code.h"
#include "lib/pools/plan.h"
#include "lib/pools/resize.h"
#include "lib/pools/waiting.h"

#define RDTSC_OPCODE "\x0f\x31"

/* In bytes: the wait loop from blas_thread_init(), that function's start, and the comparison. */
#define SERVER_DISTANCE 8192
#define INIT_LENGTH 1024
#define COMPARISON_DISTANCE 32

/* The default is 2^26 or 2^28, by version. The least that the library itself allows is 2^4. */
#define LEAST_DEFAULT_TIMEOUT (1U << 24)
#define LEAST_TIMEOUT (1U << 4)

static bool is_timeout(const struct pool *pool, struct range init, const uint32_t *variable)
{
	return !((uintptr_t)variable % sizeof(*variable)) &&
	       segment_around(pool->library, variable, PF_W).start && code_uses(init, variable) &&
	       *variable >= LEAST_DEFAULT_TIMEOUT && powerof2(*variable);
}

static uint32_t prepare_waiting(struct pool *pool, char **environment)
{
	const void *init = pool_symbol(pool, "blas_thread_init");
	struct range text = segment_around(pool->library, init, PF_X);
	struct range server = range_near(text, init, SERVER_DISTANCE, SERVER_DISTANCE);

	if (text_variable(environment, "OPENBLAS_THREAD_TIMEOUT") ||
	    text_variable(environment, "GOTO_THREAD_TIMEOUT"))
		return CORELEND_POOL_WAIT_SET;
	for (const uint8_t *rdtsc; (rdtsc = code_next_opcode(&server, RDTSC_OPCODE));) {
		struct range after = range_near(text, rdtsc, 0, COMPARISON_DISTANCE);

		for (uint32_t *variable; (variable = code_next_variable(&after));) {
			if (!is_timeout(pool, range_near(text, init, 0, INIT_LENGTH), variable))
				continue;
			if (pool->openblas.timeout && pool->openblas.timeout != variable)
				return CORELEND_POOL_WAIT_HIDDEN;
			pool->openblas.timeout = variable;
			pool->openblas.own_timeout = *variable;
		}
	}
	return pool->openblas.timeout ? 0 : CORELEND_POOL_WAIT_HIDDEN;
}

static bool prepare(struct pool *pool, char **environment)
{
	pool->openblas.threads = pool_symbol(pool, "blas_cpu_number");
	pool->flags = prepare_waiting(pool, environment);
	if (!pool->openblas.threads)
		return false;
	pool->first_threads = *pool->openblas.threads;
	if (!pool->library->imports(pool->library, "exec_blas_async"))
		return false;
	/*
	 * Its threads have been spinning since its constructor, and its first call may never come.
	 */
	if (!text_variable(environment, CORELEND_ENV_DRY_RUN) &&
	    !plan_channel()->header.waiting_pid)
		pool_set_spin(pool, SPIN_BRIEF);
	return true;
}

static void set_spin(struct pool *pool, enum spin spin)
{
	uint64_t own = pool->openblas.own_timeout;

	store_change(*pool->openblas.timeout,
		     spin == SPIN_OWN ? own : MIN(MAX(spin_ticks(spin), LEAST_TIMEOUT), own));
}

/*
 * A call reads the count once, at its start, and openblas_set_num_threads() does no more than this
 * for a count that has been used before. Any value that was not set here is the program's.
 */
static void resize(struct pool *pool)
{
	int threads = load(*pool->openblas.threads);

	if (threads != load(pool->openblas.threads_set))
		store(pool->usual_threads, threads);
	threads = MIN(load(pool->usual_threads), resize_limit());
	store_change(pool->openblas.threads_set, threads);
	store_change(*pool->openblas.threads, threads);
}

/* Nearly every call starts by taking a buffer, also one that then uses no thread. */
static bool on_buffer(struct pool *pool, struct call *call)
{
	if (resize_is_permitted()) {
		resize(pool);
		if (load(pool->openblas.threads_set) < (int)load(pool->usual_threads))
			count(plan_record(pool)->resized);
	}
	return false;
}

/* Even a count that equals the one set here is then the program's. */
static bool on_set_threads(struct pool *pool, struct call *call)
{
	store(pool->openblas.threads_set, 0);
	return false;
}

static bool on_start(struct pool *pool, struct call *call)
{
	struct corelend_channel *channel = plan_channel();
	struct corelend_pool *record = plan_record(pool);
	unsigned int threads = load(*pool->openblas.threads);

	count(record->regions);
	store_change(record->threads, threads);
	plan_count_wait(channel);
	pool_set_spin(pool, waiting_begin(pool, threads, threads,
					  plan_stands(channel) ? plan_cpus(channel) : 0)
				    .after);
	if (resize_is_permitted())
		resize(pool);
	return false;
}

static bool on_end(struct pool *pool, struct call *call)
{
	waiting_end(pool);
	return false;
}

static handler *find_handler(enum hook_symbol symbol)
{
	switch (symbol) {
	case HOOK_goto_set_num_threads:
		return on_set_threads;
	case HOOK_blas_memory_alloc:
		return on_buffer;
	case HOOK_exec_blas_async:
		return on_start;
	case HOOK_exec_blas_async_wait:
		return on_end;
	default:
		return NULL;
	}
}

const struct pool_ops openblas_ops = {
	.runtime = CORELEND_RUNTIME_OPENBLAS,
	.usual_spin = SPIN_LONG,
	.find_handler = find_handler,
	.prepare = prepare,
	.set_spin = set_spin,
};
