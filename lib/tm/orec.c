// SPDX-License-Identifier: MIT
/*
 * Invariant: every record in a transaction's read set was no newer than its snapshot when it was
 * read, and so was every record that it has locked when it took the lock. The reads are
 * therefore still valid exactly when each record is its own or is no newer than the snapshot.
 */
#include "lib/tm/orec.h"

#include <corelend/system_call.h>
#include <sys/mman.h>

#include "lib/tm/access.h"
#include "lib/tm/backend.h"
#include "lib/tm/transaction.h"

/* Pauses spent on a locked record: time for a commit to finish, but not a whole transaction. */
#define LOCK_SPINS 32

/* Between two answers to waiters, the reads grow by at least this part. */
#define ANSWER_GROWTH_DIVISOR 4

#define TABLE_SIZE (TM_ORECS * sizeof(uint64_t))

/* For two tables, and to align them: not every loader aligns a library to a huge page. */
static char table_room[3 * TABLE_SIZE];
uint64_t *tm_orecs;
struct tm_thread **tm_stripe_writers;

static struct {
	uint64_t time;
} cache_aligned version_clock;

void tm_orecs_place(void)
{
	uint64_t *orecs = (uint64_t *)(table_room + -(uintptr_t)table_room % TABLE_SIZE);

	/* Pairs with the store below, so that both tables are seen. */
	if (load_acquire(&tm_orecs))
		return;
	store_relaxed(&tm_stripe_writers, (struct tm_thread **)(orecs + TM_ORECS));
	store_release(&tm_orecs, orecs);
}

void tm_orecs_init(void)
{
	tm_orecs_place();
	if (tm_unrestricted)
		CORELEND_SYSCALL(madvise, (long)tm_orecs, 2 * TABLE_SIZE, MADV_HUGEPAGE);
}

uint64_t tm_orec_now(void)
{
	/* A writer's locks are visible to whoever sees its time; pairs with tick(). */
	return load_acquire(&version_clock.time);
}

static uint64_t tick(void)
{
	return __atomic_add_fetch(&version_clock.time, 1, __ATOMIC_SEQ_CST);
}

static uint64_t locked_by(const struct tm_thread *self)
{
	return TM_OREC_LOCKED | (uintptr_t)self;
}

static void validate(struct tm_thread *self)
{
	const uint64_t *const *orec;

	tm_vector_for_each(orec, &self->version_reads) {
		uint64_t version = load_relaxed(*orec);

		if (unlikely(version > self->presence.snapshot) && version != locked_by(self))
			tm_restart(self);
	}
}

static void extend_snapshot(struct tm_thread *self)
{
	uint64_t now = tm_orec_now();

	validate(self);
	tm_set_snapshot(self, now);
}

/*
 * A thread that has committed need not wait for an attempt whose reads are valid after that commit.
 * Showing that takes time in proportion to the reads, so a long transaction does so ever more seldom.
 */
static void answer_waiter(struct tm_thread *self)
{
	size_t size = tm_vector_size(&self->version_reads);

	store_relaxed(&self->version_limit, self->settled_version + 1);
	if (!self->backend->answers ||
	    size < self->answered_size + self->answered_size / ANSWER_GROWTH_DIVISOR)
		return;
	self->answered_size = size;
	extend_snapshot(self);
}

/* Returns the record once no other thread holds it. */
static uint64_t await_unlocked(struct tm_thread *self, const uint64_t *orec)
{
	for (int spin = 0; spin < LOCK_SPINS; spin++) {
		/* The record before the data; pairs with unlock_all(). */
		uint64_t version = load_acquire(orec);

		if (!(version & TM_OREC_LOCKED) || version == locked_by(self))
			return version;
		tm_pause();
	}
	tm_restart(self);
}

uint64_t tm_orec_read(struct tm_thread *self, const void *address, unsigned int size, bool extend)
{
	const uint64_t *orec = &tm_orecs[tm_stripe_of(address)];
	uint64_t version, value;

	if (tm_vector_full(&self->version_reads))
		tm_make_room(self, &self->version_reads, sizeof(orec));
	if (!load_relaxed(&self->version_limit))
		answer_waiter(self);
	do {
		version = await_unlocked(self, orec);
		if (version == locked_by(self)) {
			/* The lock hides the data's age, which matters to a cancel. */
			self->saw_recent |= self->presence.snapshot != self->settled_version;
			return tm_subword_load(address, size);
		}
		if (version > self->presence.snapshot) {
			if (!extend)
				tm_restart(self);
			extend_snapshot(self);
		}
		value = tm_subword_load(address, size);
		/* The data before the record; pairs with a writer's compare-and-swap of it. */
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
	} while (version != load_relaxed(orec));
	if (version > self->settled_version) {
		self->saw_recent = true;
		/* A buffering writer takes its time from the clock before it writes back. */
		if (!self->backend->buffers)
			store_relaxed(&self->version_limit, self->presence.snapshot + 1);
	}
	*(const uint64_t **)tm_vector_push(&self->version_reads, sizeof(orec)) = orec;
	return value;
}

void tm_orec_lock(struct tm_thread *self, const void *address)
{
	uint64_t *orec = &tm_orecs[tm_stripe_of(address)];

	for (;;) {
		uint64_t version = await_unlocked(self, orec);

		if (version == locked_by(self))
			return;
		if (version > self->presence.snapshot) {
			extend_snapshot(self);
		} else if (compare_and_swap(orec, version, locked_by(self))) {
			struct tm_held_orec *held = tm_vector_push(&self->orec_locks,
								   sizeof(*held));

			*held = (struct tm_held_orec){ orec, version };
			return;
		}
	}
}

void tm_orec_lock_write_set(struct tm_thread *self)
{
	const struct tm_write *write;

	tm_vector_for_each(write, &self->writes.log)
		tm_orec_lock(self, write->word);
}

/* A @version of 0 gives each record the one that it had. */
static void unlock_all(struct tm_thread *self, uint64_t version)
{
	const struct tm_held_orec *held;

	/* The data before the record; pairs with a reader's first load of the record. */
	tm_vector_for_each(held, &self->orec_locks)
		store_release(held->orec, version ?: held->version);
	tm_vector_clear(&self->orec_locks);
}

bool tm_orec_commit(struct tm_thread *self)
{
	uint64_t time;

	/* A true result makes the caller wait out the older attempts, which settles the time. */
	if (tm_vector_empty(&self->orec_locks)) {
		if (self->saw_recent)
			self->settled_version = self->presence.snapshot;
		return self->saw_recent;
	}
	time = tick();
	if (time != self->presence.snapshot + 1)
		validate(self);
	if (self->access == TM_BUFFERED)
		tm_write_set_apply(&self->writes);
	unlock_all(self, time);
	tm_set_snapshot(self, time);
	self->settled_version = time;
	return true;
}

void tm_orec_roll_back(struct tm_thread *self)
{
	/* A reader may have loaded an undone value between two looks at the record. */
	unlock_all(self, self->wrote_in_place ? tick() : 0);
}
