// SPDX-License-Identifier: MIT
/*
 * SwissTM. Each stripe has a write lock beside its ownership record. A writer takes the write
 * lock at once, so that two writers conflict early, but buffers its data and locks the record
 * only to commit, so that readers go on meanwhile.
 *
 * The contention manager has two phases. A transaction with few writes gives way. One with more
 * draws a number, which it keeps over restarts, and from then on beats all that are younger.
 *
 * Invariant: only the holder of a stripe's write lock locks its record.
 *
 * Dragojevic, Guerraoui and Kapalka, "Stretching transactional memory", PLDI 2009.
 */
#include "lib/tm/backend.h"
#include "lib/tm/orec.h"
#include "lib/tm/transaction.h"

/* Write locks that take a transaction into the second phase; the paper's value. */
#define GREEDY_WRITES 10

static struct {
	uint64_t last;
} cache_aligned births;

static enum tm_access swisstm_begin(struct tm_thread *self)
{
	if (!self->restarts)
		store_relaxed(&self->contention.birth, 0);
	store_relaxed(&self->contention.doomed, false);
	return tm_orec_begin(self, self->settled_version);
}

static void restart_if_doomed(struct tm_thread *self)
{
	if (load_relaxed(&self->contention.doomed))
		tm_restart(self);
}

static uint64_t swisstm_read(struct tm_thread *self, const void *address, unsigned int size)
{
	restart_if_doomed(self);
	return tm_orec_read(self, address, size, true);
}

/* Returns if @self wins. Should @owner have moved on, it suffers at worst a needless restart. */
static void contend(struct tm_thread *self, struct tm_thread *owner)
{
	uint64_t birth = self->contention.birth;
	uint64_t owner_birth = load_relaxed(&owner->contention.birth);

	if (!birth || (owner_birth && owner_birth < birth))
		tm_restart(self);
	store_relaxed(&owner->contention.doomed, true);
}

static void swisstm_announce(struct tm_thread *self, const void *address)
{
	struct tm_thread **lock = &tm_stripe_writers[tm_stripe_of(address)];

	for (int spin = 0;; spin++) {
		struct tm_thread *owner = load_relaxed(lock);

		restart_if_doomed(self);
		if (owner == self)
			return;
		if (!owner && compare_and_swap(lock, NULL, self))
			break;
		if (spin == TM_SPINS)
			tm_restart(self);
		if (owner)
			contend(self, owner);
		tm_pause();
	}
	*(struct tm_thread ***)tm_vector_push(&self->write_locks, sizeof(void *)) = lock;
	if (!self->contention.birth &&
	    tm_vector_size(&self->write_locks) == GREEDY_WRITES * sizeof(void *))
		store_relaxed(&self->contention.birth,
			      __atomic_add_fetch(&births.last, 1, __ATOMIC_RELAXED));
}

static void swisstm_claim(struct tm_thread *self, const void *address)
{
	swisstm_announce(self, address);
	tm_orec_lock(self, address);
}

static void release_write_locks(struct tm_thread *self)
{
	struct tm_thread **const *lock;

	/* The record's release before the write lock's; pairs with swisstm_announce(). */
	tm_vector_for_each(lock, &self->write_locks)
		store_release(*lock, NULL);
	tm_vector_clear(&self->write_locks);
}

static bool swisstm_commit(struct tm_thread *self)
{
	bool quiesce;

	if (self->access == TM_BUFFERED)
		tm_orec_lock_write_set(self);
	quiesce = tm_orec_commit(self);
	release_write_locks(self);
	return quiesce;
}

static void swisstm_roll_back(struct tm_thread *self)
{
	tm_orec_roll_back(self);
	release_write_locks(self);
}

const struct tm_backend tm_swisstm_backend = {
	.speculates = true,
	.buffers = true,
	.answers = true,
	.begin = swisstm_begin,
	.read = swisstm_read,
	.announce = swisstm_announce,
	.claim = swisstm_claim,
	.commit = swisstm_commit,
	.roll_back = swisstm_roll_back,
};
