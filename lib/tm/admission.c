// SPDX-License-Identifier: MIT
/*
 * The gate limits how many threads run transactions, and stops them all for a change of
 * configuration, an irrevocable transaction or a fork.
 *
 * A thread needs one of the configuration's seats. It keeps the seat between transactions, along
 * with a permit that lets it begin the next one without touching shared memory. Neither is a
 * lock: whoever holds the gate's lock can revoke a permit, wait for the end of the one attempt
 * that may have seen it, and take the seat. So a thread that blocks, or never transacts again,
 * holds nobody up.
 *
 * Threads without a seat queue in order. The first watches the seats and takes one whose owner
 * is idle or has had its turn. The others sleep.
 *
 * A thread that was idle when it lost its seat has been waiting for something else, and others may
 * be waiting for it in turn. So, like a task that wakes up, it takes a seat back at once.
 *
 * Invariant: a thread that is attempting a transaction has a seat, and one that runs alone has
 * the only seat or holds the gate's lock.
 */
#include "lib/tm/admission.h"

#include "lib/client/client.h"
#include "lib/tm/backend.h"
#include "lib/tm/fence.h"
#include "lib/tm/fork.h"
#include "lib/tm/sampling.h"

/* Every waiter gets a turn within about this long, which is less than the agent's trials last. */
#define ROUND_NS 8000000ULL

/* A turn repays the move of the data to another core's cache, but is not felt as a stall. */
#define SHORTEST_TURN_NS 250000ULL
#define LONGEST_TURN_NS 2000000ULL

/*
 * How long the first waiter sleeps between looks at the seats, which is how long an idle one goes
 * unused. It starts short and doubles, because each look may take an owner's core for a moment.
 */
#define FIRST_WATCH_NS 50000
#define LONGEST_WATCH_NS 400000

/* An owner that begins no transaction during this many pauses, a microsecond or two, is idle. */
#define IDLE_SPINS 64

/*
 * How many times a thread that was idle may take a seat at once. More than one, since another such
 * thread may interrupt it; few, since two busy threads would pass the seat to and fro.
 */
#define PREEMPTIONS 16

/* After this many since it was last idle, it may only have lost its CPU, and gets just one. */
#define BUSY_ATTEMPTS 1024

/* Where a yield is a sleep, polling samples in a row before it: about as long as the sleep. */
#define POLLS_BEFORE_SLEEP 4

/* How often expiry is checked, and how long an idle thread keeps a seat that nobody wants. */
#define MAINTENANCE_INTERVAL_NS 1000000

/* Everything is written under @lock. tm_admission_quiesce() reads the seats without it. */
static struct gate {
	struct tm_mutex lock;
	struct tm_thread *first_waiter, *last_waiter;
	uint32_t waiters;
	uint32_t seated;
	uint64_t maintenance_ns;
	/*
	 * Whether a seat was taken out of turn since the last maintenance, and since the one before.
	 * While that goes on, fences of the owners' own cost less than a membarrier() each time.
	 */
	bool preempted_lately, wants_fences;
	/* Forks that keep the gate shut, which leave without the lock, and until when they may. */
	uint32_t forks;
	uint64_t shut_until_ns;
	/* Threads that wait for those, counted without the lock. */
	uint32_t fork_sleepers;
	/* No seat from this one on is taken. */
	uint32_t seats_end;
	struct tm_thread *seats[TM_MOST_SEATS];
} gate;

/* Returns whether tm_fence_all_threads() must follow before the thread's epoch can be trusted. */
static bool revoke_permit(struct tm_thread *thread)
{
	if (thread->presence.permit == TM_PERMIT_NONE)
		return false;
	/* The revocation before the look at the epoch; pairs with tm_epoch_open(). */
	__atomic_store_n(&thread->presence.permit, TM_PERMIT_NONE, __ATOMIC_SEQ_CST);
	return thread->presence.unfenced && thread != tm_self;
}

static void await_seated(uint64_t time, uint64_t deadline_ns)
{
	uint32_t end = load_acquire(&gate.seats_end);

	for (uint32_t seat = 0; seat < end; seat++) {
		/* Pairs with seat_thread(), and with unseat() after the owner's last attempt. */
		struct tm_thread *owner = load_acquire(&gate.seats[seat]);

		if (owner)
			tm_epoch_await(owner, time, deadline_ns);
	}
}

void tm_admission_quiesce(const struct tm_thread *self)
{
	await_seated(self->snapshot, TM_NEVER);
}

static void stop_all(uint64_t deadline_ns)
{
	bool unfenced = false;

	for (uint32_t seat = 0; seat < gate.seats_end; seat++) {
		if (gate.seats[seat])
			unfenced |= revoke_permit(gate.seats[seat]);
	}
	if (unfenced)
		tm_fence_all_threads();
	await_seated(TM_NEVER, deadline_ns);
}

static void seat_thread(struct tm_thread *thread)
{
	uint32_t seat = 0;

	/* The one that is there may be running alone, after a fork even without a permit. */
	if (gate.seated == 1 && gate.seats[gate.seats_end - 1]->presence.permit != TM_PERMIT_SHARED)
		stop_all(TM_NEVER);
	while (gate.seats[seat])
		seat++;
	thread->admission.seat = &gate.seats[seat];
	thread->admission.seated_ns = tm_now_ns();
	store_release(&gate.seats[seat], thread);
	if (seat >= gate.seats_end)
		store_release(&gate.seats_end, seat + 1);
	store_relaxed(&gate.seated, gate.seated + 1);
}

static void unseat(struct tm_thread *thread)
{
	if (revoke_permit(thread))
		tm_fence_all_threads();
	tm_epoch_await(thread, TM_NEVER, TM_NEVER);
	store_release(thread->admission.seat, NULL);
	thread->admission.seat = NULL;
	store_relaxed(&gate.seated, gate.seated - 1);
	while (gate.seats_end && !gate.seats[gate.seats_end - 1])
		store_release(&gate.seats_end, gate.seats_end - 1);
}

static void ring(struct tm_thread *thread)
{
	store_relaxed(&thread->admission.bell, thread->admission.bell + 1);
	if (thread != tm_self)
		tm_wake(&thread->admission.bell);
}

static void enqueue(struct tm_thread *thread)
{
	thread->admission.next = NULL;
	thread->admission.queued = true;
	if (gate.first_waiter)
		gate.last_waiter->admission.next = thread;
	else
		gate.first_waiter = thread;
	gate.last_waiter = thread;
	store_relaxed(&gate.waiters, gate.waiters + 1);
}

/* Hands the free seats to the waiters, and wakes the one that must watch next. */
static void fill_seats(void)
{
	struct tm_thread *watcher = gate.first_waiter;

	while (gate.first_waiter && gate.seated < tm_configuration.seats) {
		struct tm_thread *thread = gate.first_waiter;

		gate.first_waiter = thread->admission.next;
		store_relaxed(&gate.waiters, gate.waiters - 1);
		seat_thread(thread);
		thread->admission.queued = false;
		thread->admission.waking = true;
		ring(thread);
	}
	if (gate.first_waiter && gate.first_waiter != watcher)
		ring(gate.first_waiter);
}

static uint32_t refresh(void)
{
	struct corelend_decision decision;
	uint32_t sequence = corelend_client_decision(&decision);
	struct tm_configuration wanted = tm_configure(&decision.knobs);

	if (!tm_same_configuration(&wanted, &tm_configuration)) {
		stop_all(TM_NEVER);
		/* The ends of those attempts before the count; pairs with tm_epoch_await(). */
		store_release(&tm_switches, tm_switches + 1);
		tm_configuration = wanted;
		while (gate.seated > wanted.seats)
			unseat(gate.seats[gate.seats_end - 1]);
		fill_seats();
	}
	return sequence;
}

uint32_t tm_admission_refresh(void)
{
	uint32_t sequence;

	tm_mutex_lock(&gate.lock);
	sequence = refresh();
	tm_mutex_unlock(&gate.lock);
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

static void note_idle(struct tm_thread *owner)
{
	uint32_t epoch = load_relaxed(&owner->presence.epoch);
	bool was_busy = (epoch - owner->admission.idle_epoch) / 2 >= BUSY_ATTEMPTS;

	owner->admission.preemptions = was_busy ? PREEMPTIONS - 1 : 0;
	owner->admission.idle_epoch = epoch;
}

static uint64_t turn_ns(void)
{
	uint64_t share_ns = ROUND_NS * tm_configuration.seats / gate.waiters;

	if (share_ns < SHORTEST_TURN_NS)
		return SHORTEST_TURN_NS;
	return share_ns < LONGEST_TURN_NS ? share_ns : LONGEST_TURN_NS;
}

/* Returns an idle owner, or else the one that was seated first, if that was by @seated_by_ns. */
static struct tm_thread *find_seat_to_take(uint64_t seated_by_ns)
{
	struct tm_thread *found = NULL;

	for (uint32_t seat = 0; seat < gate.seats_end; seat++) {
		struct tm_thread *owner = gate.seats[seat];

		if (!owner || owner->admission.waking)
			continue;
		if (is_idle(owner)) {
			note_idle(owner);
			return owner;
		}
		if (owner->admission.seated_ns <= seated_by_ns) {
			seated_by_ns = owner->admission.seated_ns;
			found = owner;
		}
	}
	return found;
}

/* The turn that it interrupts goes on, so those in the queue wait no longer than they would have. */
static bool preempt(struct tm_thread *self)
{
	struct tm_thread *owner = gate.seats[gate.seats_end - 1];

	/* Seeing whether an owner is idle takes as long as a hand-off, so only when it matters. */
	if (gate.seated > 1 || owner->admission.waking ||
	    owner->admission.preemptions >= PREEMPTIONS / 2)
		owner = find_seat_to_take(TM_NEVER);
	if (!owner)
		return false;
	unseat(owner);
	seat_thread(self);
	self->admission.seated_ns = owner->admission.seated_ns;
	self->admission.preemptions++;
	gate.preempted_lately = true;
	gate.wants_fences = true;
	return true;
}

static void sleep_in_queue(struct tm_thread *self, uint64_t timeout_ns)
{
	uint32_t bell = self->admission.bell;

	tm_mutex_unlock(&gate.lock);
	tm_sleep(&self->admission.bell, bell, timeout_ns);
	tm_mutex_lock(&gate.lock);
}

static void take_seat(struct tm_thread *self)
{
	uint64_t watch_ns = FIRST_WATCH_NS;

	while (self->admission.preemptions < PREEMPTIONS && gate.seated >= tm_configuration.seats &&
	       !preempt(self))
		sleep_in_queue(self, FIRST_WATCH_NS);
	while (!self->admission.seat) {
		struct tm_thread *owner = gate.first_waiter == self ?
						  find_seat_to_take(tm_now_ns() - turn_ns()) :
						  NULL;

		/* A new limit may take the seat away again before the thread has woken. */
		if (!self->admission.queued) {
			enqueue(self);
			fill_seats();
		} else if (owner) {
			unseat(owner);
			fill_seats();
		} else if (gate.first_waiter == self) {
			sleep_in_queue(self, watch_ns);
			watch_ns *= watch_ns < LONGEST_WATCH_NS ? 2 : 1;
		} else {
			sleep_in_queue(self, TM_LONG_SLEEP_NS);
		}
	}
	/* Where transactions are slow, the next sample is too far off to notice an expiry. */
	tm_monitor_alert(&self->monitor);
}

static bool is_shut(void)
{
	return load_relaxed(&gate.forks) && !tm_forking && tm_now_ns() < gate.shut_until_ns;
}

static void sleep_while_shut(void)
{
	uint32_t forks = load_relaxed(&gate.forks);

	tm_mutex_unlock(&gate.lock);
	__atomic_fetch_add(&gate.fork_sleepers, 1, __ATOMIC_SEQ_CST);
	if (forks)
		tm_sleep(&gate.forks, forks, TM_LONG_SLEEP_NS);
	__atomic_fetch_sub(&gate.fork_sleepers, 1, __ATOMIC_RELAXED);
	tm_mutex_lock(&gate.lock);
}

/* Returns with the gate locked and the thread in a seat. */
static void lock_and_take_seat(struct tm_thread *self)
{
	tm_mutex_lock(&gate.lock);
	for (;;) {
		if (!self->admission.seat)
			take_seat(self);
		if (self->admission.waking) {
			self->admission.waking = false;
			self->admission.seated_ns = tm_now_ns();
		}
		if (!is_shut())
			return;
		/* The seat is idle meanwhile, so a fork handler that transacts can take it. */
		sleep_while_shut();
	}
}

static bool runs_alone(void)
{
	return tm_configuration.seats == 1 || (tm_configuration.untuned && gate.seated == 1);
}

enum tm_permit tm_admission_ask(struct tm_thread *self)
{
	enum tm_permit permit;
	bool speculates;

	tm_epoch_close(&self->presence);
	lock_and_take_seat(self);
	permit = runs_alone() ? TM_PERMIT_ALONE : TM_PERMIT_SHARED;
	speculates = permit == TM_PERMIT_SHARED && tm_configuration.backend->speculates;
	store_relaxed(&self->presence.permit, permit);
	/* Where nothing speculates no commit quiesces, and only the gate looks at the epoch. */
	self->presence.unfenced = tm_fence_available() && !speculates && !gate.wants_fences;
	/* The last snapshot may be by another back end's clock. */
	tm_set_snapshot(self, speculates ? 0 : TM_NEVER);
	/* Under the lock, so that every turn has at least one attempt. */
	tm_epoch_open(&self->presence);
	tm_mutex_unlock(&gate.lock);
	return permit;
}

void tm_admission_enter_serial(struct tm_thread *self)
{
	lock_and_take_seat(self);
	stop_all(TM_NEVER);
	tm_set_snapshot(self, TM_NEVER);
	tm_epoch_open(&self->presence);
}

void tm_admission_reopen(void)
{
	tm_mutex_unlock(&gate.lock);
}

/* Commits then have fewer threads to wait for, and the last one left can run alone. */
static void unseat_idle_threads(void)
{
	for (uint32_t seat = 0; seat < gate.seats_end; seat++) {
		struct tm_thread *owner = gate.seats[seat];
		uint32_t epoch;

		if (!owner || owner == tm_self || owner->admission.waking)
			continue;
		epoch = load_relaxed(&owner->presence.epoch);
		if (epoch == owner->admission.swept_epoch && !(epoch & 1)) {
			note_idle(owner);
			unseat(owner);
		}
		owner->admission.swept_epoch = epoch;
	}
	fill_seats();
}

void tm_admission_maintain(uint64_t now_ns)
{
	if (now_ns < load_relaxed(&gate.maintenance_ns) || !tm_mutex_try(&gate.lock))
		return;
	store_relaxed(&gate.maintenance_ns, now_ns + MAINTENANCE_INTERVAL_NS);
	refresh();
	unseat_idle_threads();
	/* It then asks again, and gets a faster permit. */
	if (gate.wants_fences != gate.preempted_lately ||
	    (runs_alone() && tm_self->presence.permit == TM_PERMIT_SHARED))
		revoke_permit(tm_self);
	gate.wants_fences = gate.preempted_lately;
	gate.preempted_lately = false;
	tm_mutex_unlock(&gate.lock);
}

static void leave(struct tm_thread *self, uint32_t preemptions)
{
	if (!tm_mutex_try(&gate.lock))
		return;
	self->admission.preemptions = preemptions;
	if (self->admission.seat) {
		unseat(self);
		fill_seats();
	}
	tm_mutex_unlock(&gate.lock);
}

/* The descriptor's next thread has been idle so far. */
void tm_admission_depart(struct tm_thread *self)
{
	leave(self, 0);
}

void tm_admission_give_way(struct tm_thread *self, uint32_t polls)
{
	if (load_relaxed(&gate.waiters))
		leave(self, PREEMPTIONS);
	else if (load_relaxed(&gate.seated) > 1 && (tm_unrestricted || polls >= POLLS_BEFORE_SLEEP))
		tm_yield();
}

bool tm_admission_shut_for_fork(void)
{
	uint64_t deadline_ns = tm_now_ns() + TM_FORK_PATIENCE_NS;

	if (!tm_mutex_lock_until(&gate.lock, deadline_ns))
		return false;
	stop_all(deadline_ns);
	__atomic_fetch_add(&gate.forks, 1, __ATOMIC_RELAXED);
	gate.shut_until_ns = tm_now_ns() + TM_FORK_PATIENCE_NS;
	tm_mutex_unlock(&gate.lock);
	return true;
}

void tm_admission_open_after_fork(void)
{
	/* The count before the look at the sleepers; pairs with sleep_while_shut(). */
	__atomic_fetch_sub(&gate.forks, 1, __ATOMIC_SEQ_CST);
	/* A program with one thread may have forbidden itself futexes. */
	if (__atomic_load_n(&gate.fork_sleepers, __ATOMIC_SEQ_CST))
		tm_wake(&gate.forks);
}

void tm_admission_reset(struct tm_thread *self)
{
	gate = (struct gate){ .lock.held = self && self->serial };
	if (!self)
		return;
	self->admission = (struct tm_admission){ 0 };
	revoke_permit(self);
	if (self->depth)
		seat_thread(self);
}
