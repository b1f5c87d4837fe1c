// SPDX-License-Identifier: MIT
/*
 * A fork waits until no transaction runs, so that the child sees none half done.
 *
 * Handlers that were registered before these run in between, and may transact or wait for a thread
 * that does. So no lock is held across the fork, and the gate stays shut only for a while.
 */
#include "lib/tm/fork.h"

#include <pthread.h>
#include <unistd.h>

#include "lib/tm/backend.h"
#include "lib/tm/clones.h"
#include "lib/tm/fence.h"
#include "lib/tm/gate.h"
#include "lib/tm/monitor.h"

__thread bool tm_forking;
static __thread bool shut_gate;
static __thread pid_t parent;

/* How many forks are under way, and in which process. A child inherits both until its handler. */
static uint32_t forks;
static pid_t forking_process;

static void before_fork(void)
{
	parent = getpid();
	store_relaxed(&forking_process, parent);
	/* The process before the count; pairs with tm_fork_catch_up(). */
	__atomic_fetch_add(&forks, 1, __ATOMIC_RELEASE);
	tm_forking = true;
	/* A transaction that forks is irrevocable, so it has already stopped the others. */
	shut_gate = !(tm_self && tm_self->depth) && tm_gate_shut_for_fork();
	if (tm_self)
		tm_monitor_alert(&tm_self->monitor);
}

static void after_fork_in_parent(void)
{
	tm_forking = false;
	__atomic_fetch_sub(&forks, 1, __ATOMIC_RELAXED);
	if (shut_gate)
		tm_gate_open_after_fork();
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
	tm_gate_reset(tm_self);
}

static void after_fork_in_child(void)
{
	forget_other_threads();
	if (tm_self)
		tm_monitor_detach(tm_self);
	tm_forking = false;
	/* The resets before the count; pairs with tm_fork_catch_up(). */
	store_release(&forks, 0);
}

void tm_fork_catch_up(void)
{
	uint32_t count;

	if (tm_forking) {
		if (getpid() != parent) {
			parent = getpid();
			forget_other_threads();
		}
		return;
	}
	/* A thread that such a handler has started must not have the resets done under it. */
	while ((count = load_acquire(&forks)) && getpid() != load_relaxed(&forking_process))
		tm_sleep(&forks, count, TM_NAP_NS);
}

/* After the client's, so that the child's handler finds the channel blank. */
__attribute__((constructor(102))) static void prepare_for_forks(void)
{
	pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}
