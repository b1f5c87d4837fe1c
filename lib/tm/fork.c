// SPDX-License-Identifier: MIT
/*
 * A fork waits until no transaction runs, so that the child sees none half done.
 *
 * Where dlopen() brought the runtime, handlers that were registered earlier run in between. They
 * may transact or wait for a thread that does. So no lock is held across the fork, and admission is
 * blocked only for a while.
 */
#include "lib/tm/fork.h"

#include <pthread.h>

#include "lib/tm/admission.h"
#include "lib/tm/backend.h"
#include "lib/tm/clones.h"
#include "lib/tm/fence.h"
#include "lib/tm/sampling.h"

__thread bool tm_forking;
static __thread bool blocks_admission;
/* Its ID changes in the child, which shows that without a system call. */
static __thread pid_t forking_thread;

/* How many forks are under way. A child inherits the count until its handler. */
static uint32_t forks;

static void before_fork(void)
{
	forking_thread = corelend_thread_id();
	__atomic_fetch_add(&forks, 1, __ATOMIC_RELAXED);
	tm_forking = true;
	/* A transaction that forks is irrevocable, so it has already stopped the others. */
	blocks_admission = !(tm_self && tm_self->depth) && tm_admission_block_for_fork();
	if (tm_self)
		tm_sampler_invalidate(&tm_self->sampler);
}

static void after_fork_in_parent(void)
{
	tm_forking = false;
	__atomic_fetch_sub(&forks, 1, __ATOMIC_RELAXED);
	if (blocks_admission)
		tm_admission_unblock_after_fork();
}

static bool holds_global_lock(const struct tm_thread *self)
{
	return self && self->backend && (!self->backend->speculates || self->excludes_hardware);
}

static void forget_other_threads(void)
{
	tm_fence_register();
	tm_threads_reset();
	tm_clones_reset();
	tm_global_lock = (struct tm_mutex){ .held = holds_global_lock(tm_self) };
	tm_admission_reset(tm_self);
}

static void after_fork_in_child(void)
{
	forget_other_threads();
	if (tm_self)
		tm_sampler_detach(tm_self);
	tm_forking = false;
	/* The resets before the count; pairs with tm_fork_catch_up(). */
	store_release(&forks, 0);
}

void tm_fork_catch_up(void)
{
	uint64_t deadline_ns = 0;
	uint32_t count;

	if (tm_forking) {
		if (corelend_thread_id() != forking_thread) {
			forking_thread = corelend_thread_id();
			forget_other_threads();
		}
		return;
	}
	/*
	 * A thread that such a handler has started in the child must not have the resets done under
	 * it. A new thread cannot tell which process it is in, but in the parent it would wait too.
	 */
	while (!tm_self && (count = load_acquire(&forks))) {
		deadline_ns = deadline_ns ?: tm_now_ns() + TM_FORK_PATIENCE_NS;
		if (tm_now_ns() >= deadline_ns)
			return;
		tm_sleep(&forks, count, TM_NAP_NS);
	}
}

/* After the client's, so that the child's handler finds the channel blank. */
__attribute__((constructor(103))) static void prepare_for_forks(void)
{
	pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}
