// SPDX-License-Identifier: MIT
/*
 * Admission control limits how many threads run transactions, and stops them all for a change of
 * configuration, an irrevocable transaction or a fork.
 *
 * The configuration has a number of concurrency slots, and a thread needs one. It keeps the slot
 * between transactions, along with a fast-path flag that lets it begin the next one without
 * touching shared memory. Neither is a lock: whoever holds the admission lock can clear the flag,
 * wait for the end of the one attempt that may have seen it, and take the slot. So a thread that
 * blocks, or never transacts again, holds nobody up.
 *
 * Threads without a slot queue in order. The first watches the slots and takes one whose owner
 * is idle or has used up its time slice. The others sleep.
 *
 * A thread that was idle when it lost its slot has been waiting for something else, and others may
 * be waiting for it in turn. So, like a task that wakes up, it takes a slot back at once.
 *
 * Invariant: a thread that is attempting a transaction has a slot, and one that runs alone has
 * the only slot or holds the admission lock.
 */
#include "lib/tm/admission.h"

#include <sys/param.h>

#include "lib/client/client.h"
#include "lib/tm/backend.h"
#include "lib/tm/fence.h"
#include "lib/tm/fork.h"
#include "lib/tm/periods.h"
#include "lib/tm/sampling.h"

/*
 * Every waiter gets a time slice within a round. While threads wake each other, one that has to
 * queue holds up the rest, so rounds are short. Otherwise they grow with the time since that was
 * seen: the next owner is likely to run on another core, which takes milliseconds to fill its caches.
 */
#define SHORTEST_ROUND_NS 8000000ULL
#define LONGEST_ROUND_NS 128000000ULL
#define LEAST_SLICES_PER_ROUND 4
#define SHORTEST_SLICE_NS 250000ULL

/*
 * How long the first waiter sleeps between looks at the slots, which is how long an idle one goes
 * unused. Each look may take an owner's core for a moment, so it grows as a share of the wait.
 */
#define FIRST_WATCH_NS 50000
#define LONGEST_WATCH_NS 400000
#define WATCH_GROWTH_DIVISOR 16

/* An owner that begins no transaction during this many pauses, a microsecond or two, is idle. */
#define IDLE_SPINS 64

/*
 * How many times a thread that was idle may take a slot at once. More than one, since another such
 * thread may interrupt it; few, since two busy threads would pass the slot to and fro.
 */
#define PREEMPTIONS 16

/* After this many since it was last idle, it may only have lost its CPU, and gets just one. */
#define BUSY_ATTEMPTS 1024

/* Where a yield is a sleep, polling samples in a row before it: about as long as the sleep. */
#define POLLS_BEFORE_SLEEP 4

/* How long an idle thread keeps a slot that nobody wants. */
#define MAINTENANCE_INTERVAL_NS 1000000

/* Everything is written under @lock. tm_admission_quiesce() reads the slots without it. */
static struct slot_table {
	struct tm_mutex lock;
	struct tm_thread *first_waiter, *last_waiter;
	uint32_t waiters;
	uint32_t admitted;
	uint64_t maintenance_ns;
	/* When an owner was last preempted. */
	uint64_t preempted_ns;
	/*
	 * Whether an owner was preempted since the last maintenance, and since the one before.
	 * While that goes on, fences of the owners' own cost less than a membarrier() each time.
	 */
	bool preempted_lately, wants_fences;
	/* The first waiter has seen an owner idle for the first time. */
	bool look_again;
	/* Forks that block admission, which end without the lock, and until when they may. */
	uint32_t forks;
	uint64_t blocked_until_ns;
	/* Threads that wait for those, counted without the lock. */
	uint32_t fork_sleepers;
	/* No slot from this one on is taken. */
	uint32_t slots_end;
	struct tm_thread *slots[TM_MOST_SLOTS];
} table;

/* Returns whether tm_fence_all_threads() must follow before the thread's epoch can be trusted. */
static bool clear_fast_path(struct tm_thread *thread)
{
	if (thread->presence.fast_path == TM_FAST_PATH_NONE)
		return false;
	/* The revocation before the look at the epoch; pairs with tm_epoch_open(). */
	__atomic_store_n(&thread->presence.fast_path, TM_FAST_PATH_NONE, __ATOMIC_SEQ_CST);
	return thread->presence.unfenced && thread != tm_self;
}

static void await_admitted(uint64_t time, uint64_t deadline_ns)
{
	uint32_t end = load_acquire(&table.slots_end);

	for (uint32_t slot = 0; slot < end; slot++) {
		/* Pairs with admit(), and with evict() after the owner's last attempt. */
		struct tm_thread *owner = load_acquire(&table.slots[slot]);

		if (owner)
			tm_epoch_await(owner, time, deadline_ns);
	}
}

void tm_admission_quiesce(const struct tm_thread *self)
{
	await_admitted(self->presence.snapshot, TM_NEVER);
}

static void stop_all(uint64_t deadline_ns)
{
	bool unfenced = false;

	for (uint32_t slot = 0; slot < table.slots_end; slot++) {
		if (table.slots[slot])
			unfenced |= clear_fast_path(table.slots[slot]);
	}
	if (unfenced)
		tm_fence_all_threads();
	await_admitted(TM_NEVER, deadline_ns);
}

static void admit(struct tm_thread *thread)
{
	uint32_t slot = 0;

	/* The one that is there may be running alone, after a fork even with its flag clear. */
	if (table.admitted == 1 &&
	    table.slots[table.slots_end - 1]->presence.fast_path != TM_FAST_PATH_SHARED)
		stop_all(TM_NEVER);
	while (table.slots[slot])
		slot++;
	thread->admission.slot = &table.slots[slot];
	thread->admission.admitted_ns = tm_now_ns();
	store_release(&table.slots[slot], thread);
	if (slot >= table.slots_end)
		store_release(&table.slots_end, slot + 1);
	store_relaxed(&table.admitted, table.admitted + 1);
}

static void evict(struct tm_thread *thread)
{
	if (clear_fast_path(thread))
		tm_fence_all_threads();
	tm_epoch_await(thread, TM_NEVER, TM_NEVER);
	store_release(thread->admission.slot, NULL);
	thread->admission.slot = NULL;
	store_relaxed(&table.admitted, table.admitted - 1);
	while (table.slots_end && !table.slots[table.slots_end - 1])
		store_release(&table.slots_end, table.slots_end - 1);
}

static void wake_waiter(struct tm_thread *thread)
{
	store_relaxed(&thread->admission.futex, thread->admission.futex + 1);
	if (thread != tm_self)
		tm_wake(&thread->admission.futex);
}

static void enqueue(struct tm_thread *thread)
{
	thread->admission.next = NULL;
	thread->admission.queued = true;
	if (table.first_waiter)
		table.last_waiter->admission.next = thread;
	else
		table.first_waiter = thread;
	table.last_waiter = thread;
	store_relaxed(&table.waiters, table.waiters + 1);
}

/* Hands the free slots to the waiters, and wakes the one that must watch next. */
static void fill_slots(void)
{
	struct tm_thread *watcher = table.first_waiter;

	while (table.first_waiter && table.admitted < tm_configuration.slots) {
		struct tm_thread *thread = table.first_waiter;

		table.first_waiter = thread->admission.next;
		store_relaxed(&table.waiters, table.waiters - 1);
		admit(thread);
		thread->admission.queued = false;
		thread->admission.waking = true;
		wake_waiter(thread);
	}
	if (table.first_waiter && table.first_waiter != watcher)
		wake_waiter(table.first_waiter);
}

static uint32_t refresh(void)
{
	struct corelend_decision decision;
	uint32_t sequence = corelend_client_decision(&decision);
	struct tm_configuration wanted;

	tm_period_update(&decision.knobs);
	wanted = tm_configure(&decision.knobs);
	if (!tm_same_configuration(&wanted, &tm_configuration)) {
		stop_all(TM_NEVER);
		/* The ends of those attempts before the count; pairs with tm_epoch_await(). */
		store_release(&tm_switches, tm_switches + 1);
		tm_configuration = wanted;
		while (table.admitted > wanted.slots)
			evict(table.slots[table.slots_end - 1]);
		fill_slots();
	}
	return sequence;
}

uint32_t tm_admission_refresh(void)
{
	uint32_t sequence;

	tm_mutex_lock(&table.lock);
	sequence = refresh();
	tm_mutex_unlock(&table.lock);
	return sequence;
}

/* Looks only twice, since each look takes the cache line from the owner. */
static bool is_idle(const struct tm_thread *owner)
{
	uint32_t epoch = load_relaxed(&owner->presence.epoch);

	if (epoch & 1)
		return false;
	for (int spin = 0; spin < IDLE_SPINS; spin++)
		tm_pause();
	return load_relaxed(&owner->presence.epoch) == epoch;
}

/* An owner that has merely some work between its transactions does not look idle twice running. */
static bool is_still_idle(struct tm_thread *owner)
{
	uint32_t epoch = load_relaxed(&owner->presence.epoch);
	bool still = epoch == owner->admission.watched_epoch;

	owner->admission.watched_epoch = epoch;
	table.look_again |= !still;
	return still;
}

static void note_idle(struct tm_thread *owner)
{
	uint32_t epoch = load_relaxed(&owner->presence.epoch);
	bool was_busy = (epoch - owner->admission.idle_epoch) / 2 >= BUSY_ATTEMPTS;

	owner->admission.preemptions = was_busy ? PREEMPTIONS - 1 : 0;
	owner->admission.idle_epoch = epoch;
}

/* Returns the time by which an owner must have been admitted to have used up its slice. */
static uint64_t slice_began_ns(void)
{
	uint64_t now_ns = tm_now_ns();
	uint64_t round_ns = MIN(MAX(now_ns - table.preempted_ns, SHORTEST_ROUND_NS),
				LONGEST_ROUND_NS);
	uint64_t slice_ns = MIN(round_ns * tm_configuration.slots / table.waiters,
				round_ns / LEAST_SLICES_PER_ROUND);

	return now_ns - MAX(slice_ns, SHORTEST_SLICE_NS);
}

/*
 * Returns an idle owner, or else the one that was admitted first, if that was by @admitted_by_ns.
 */
static struct tm_thread *find_slot_to_take(uint64_t admitted_by_ns, bool patient)
{
	struct tm_thread *found = NULL;

	for (uint32_t slot = 0; slot < table.slots_end; slot++) {
		struct tm_thread *owner = table.slots[slot];

		if (!owner || owner->admission.waking)
			continue;
		if (is_idle(owner) && (!patient || is_still_idle(owner))) {
			note_idle(owner);
			return owner;
		}
		if (owner->admission.admitted_ns <= admitted_by_ns) {
			admitted_by_ns = owner->admission.admitted_ns;
			found = owner;
		}
	}
	return found;
}

/* It inherits the time slice that it interrupts, so those in the queue wait no longer for it. */
static bool preempt(struct tm_thread *self)
{
	struct tm_thread *owner = table.slots[table.slots_end - 1];

	/* Seeing whether an owner is idle takes as long as a hand-off, so only when it matters. */
	if (table.admitted > 1 || owner->admission.waking ||
	    owner->admission.preemptions >= PREEMPTIONS / 2)
		owner = find_slot_to_take(TM_NEVER, false);
	if (!owner)
		return false;
	evict(owner);
	admit(self);
	table.preempted_ns = self->admission.admitted_ns;
	self->admission.admitted_ns = owner->admission.admitted_ns;
	self->admission.preemptions++;
	table.preempted_lately = true;
	table.wants_fences = true;
	return true;
}

static void sleep_in_queue(struct tm_thread *self, uint64_t timeout_ns)
{
	uint32_t futex = self->admission.futex;

	tm_mutex_unlock(&table.lock);
	tm_sleep(&self->admission.futex, futex, timeout_ns);
	tm_mutex_lock(&table.lock);
}

static void take_slot(struct tm_thread *self)
{
	uint64_t watch_ns = FIRST_WATCH_NS;

	while (self->admission.preemptions < PREEMPTIONS &&
	       table.admitted >= tm_configuration.slots && !preempt(self))
		sleep_in_queue(self, FIRST_WATCH_NS);
	while (!self->admission.slot) {
		struct tm_thread *owner = table.first_waiter == self ?
						  find_slot_to_take(slice_began_ns(), true) :
						  NULL;

		/* A new limit may take the slot away again before the thread has woken. */
		if (!self->admission.queued) {
			enqueue(self);
			fill_slots();
		} else if (owner) {
			evict(owner);
			fill_slots();
		} else if (table.first_waiter == self) {
			bool soon = table.look_again;

			table.look_again = false;
			sleep_in_queue(self, soon ? FIRST_WATCH_NS : watch_ns);
			watch_ns += watch_ns < LONGEST_WATCH_NS ? watch_ns / WATCH_GROWTH_DIVISOR :
								  0;
		} else {
			sleep_in_queue(self, TM_LONG_SLEEP_NS);
		}
	}
	/* Where transactions are slow, the next sample is too far off to notice an expiry. */
	tm_sampler_invalidate(&self->sampler);
}

static bool is_blocked(void)
{
	return load_relaxed(&table.forks) && !tm_forking && tm_now_ns() < table.blocked_until_ns;
}

static void sleep_while_blocked(void)
{
	uint32_t forks = load_relaxed(&table.forks);

	tm_mutex_unlock(&table.lock);
	__atomic_fetch_add(&table.fork_sleepers, 1, __ATOMIC_SEQ_CST);
	if (forks)
		tm_sleep(&table.forks, forks, TM_LONG_SLEEP_NS);
	__atomic_fetch_sub(&table.fork_sleepers, 1, __ATOMIC_RELAXED);
	tm_mutex_lock(&table.lock);
}

/* Returns with the admission lock held and the thread in a slot. */
static void lock_and_take_slot(struct tm_thread *self)
{
	tm_mutex_lock(&table.lock);
	for (;;) {
		if (!self->admission.slot)
			take_slot(self);
		if (self->admission.waking) {
			self->admission.waking = false;
			self->admission.admitted_ns = tm_now_ns();
		}
		if (!is_blocked())
			return;
		/* The slot is idle meanwhile, so a fork handler that transacts can take it. */
		sleep_while_blocked();
	}
}

static bool runs_alone(void)
{
	return tm_configuration.slots == 1 || (tm_configuration.untuned && table.admitted == 1);
}

enum tm_fast_path tm_admission_ask(struct tm_thread *self)
{
	enum tm_fast_path fast_path;
	bool speculates;

	tm_epoch_close(&self->presence);
	lock_and_take_slot(self);
	fast_path = runs_alone() ? TM_FAST_PATH_ALONE : TM_FAST_PATH_SHARED;
	speculates = fast_path == TM_FAST_PATH_SHARED && tm_configuration.backend->speculates;
	store_relaxed(&self->presence.fast_path, fast_path);
	/* Where nothing speculates no commit quiesces, and only this file looks at the epoch. */
	self->presence.unfenced = tm_fence_available() && !speculates && !table.wants_fences;
	/* The last snapshot may be by another back end's clock. */
	tm_set_snapshot(self, speculates ? 0 : TM_NEVER);
	/* Under the lock, so that every time slice has at least one attempt. */
	tm_epoch_open(&self->presence);
	tm_mutex_unlock(&table.lock);
	return fast_path;
}

void tm_admission_enter_serial(struct tm_thread *self)
{
	lock_and_take_slot(self);
	stop_all(TM_NEVER);
	tm_set_snapshot(self, TM_NEVER);
	tm_epoch_open(&self->presence);
}

void tm_admission_reopen(void)
{
	tm_mutex_unlock(&table.lock);
}

/* Commits then have fewer threads to wait for, and the last one left can run alone. */
static void evict_idle_threads(void)
{
	for (uint32_t slot = 0; slot < table.slots_end; slot++) {
		struct tm_thread *owner = table.slots[slot];
		uint32_t epoch;

		if (!owner || owner == tm_self || owner->admission.waking)
			continue;
		epoch = load_relaxed(&owner->presence.epoch);
		if (epoch == owner->admission.swept_epoch && !(epoch & 1)) {
			note_idle(owner);
			evict(owner);
		}
		owner->admission.swept_epoch = epoch;
	}
	fill_slots();
}

static void maintain_slots(uint64_t now_ns)
{
	table.maintenance_ns = now_ns + MAINTENANCE_INTERVAL_NS;
	evict_idle_threads();
	/* It then asks again, and gets a faster path. */
	if (table.wants_fences != table.preempted_lately ||
	    (runs_alone() && tm_self->presence.fast_path == TM_FAST_PATH_SHARED))
		clear_fast_path(tm_self);
	table.wants_fences = table.preempted_lately;
	table.preempted_lately = false;
}

void tm_admission_maintain(uint64_t now_ns)
{
	if (!tm_period_is_over(now_ns) || !tm_mutex_try(&table.lock))
		return;
	refresh();
	if (now_ns >= table.maintenance_ns)
		maintain_slots(now_ns);
	tm_mutex_unlock(&table.lock);
}

static void leave(struct tm_thread *self, uint32_t preemptions)
{
	if (!tm_mutex_try(&table.lock))
		return;
	self->admission.preemptions = preemptions;
	if (self->admission.slot) {
		evict(self);
		fill_slots();
	}
	tm_mutex_unlock(&table.lock);
}

/* The descriptor's next thread has been idle so far. */
void tm_admission_depart(struct tm_thread *self)
{
	leave(self, 0);
}

void tm_admission_give_way(struct tm_thread *self, uint32_t polls)
{
	if (load_relaxed(&table.waiters))
		leave(self, PREEMPTIONS);
	else if (load_relaxed(&table.admitted) > 1 &&
		 (tm_unrestricted || polls >= POLLS_BEFORE_SLEEP))
		tm_yield();
}

bool tm_admission_block_for_fork(void)
{
	uint64_t deadline_ns = tm_now_ns() + TM_FORK_PATIENCE_NS;

	if (!tm_mutex_lock_until(&table.lock, deadline_ns))
		return false;
	stop_all(deadline_ns);
	__atomic_fetch_add(&table.forks, 1, __ATOMIC_RELAXED);
	table.blocked_until_ns = tm_now_ns() + TM_FORK_PATIENCE_NS;
	tm_mutex_unlock(&table.lock);
	return true;
}

void tm_admission_unblock_after_fork(void)
{
	/* The count before the look at the sleepers; pairs with sleep_while_blocked(). */
	__atomic_fetch_sub(&table.forks, 1, __ATOMIC_SEQ_CST);
	/* A program with one thread may have forbidden itself futexes. */
	if (__atomic_load_n(&table.fork_sleepers, __ATOMIC_SEQ_CST))
		tm_wake(&table.forks);
}

void tm_admission_reset(struct tm_thread *self)
{
	table = (struct slot_table){ .lock.held = self && self->serial };
	tm_periods_reset();
	if (!self)
		return;
	self->admission = (struct tm_admission){ 0 };
	clear_fast_path(self);
	if (self->depth)
		admit(self);
}
