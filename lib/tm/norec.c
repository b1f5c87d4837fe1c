// SPDX-License-Identifier: MIT
/*
 * NOrec: one sequence lock and no ownership records. A transaction logs the values that it reads
 * and buffers its writes. Whenever the sequence has moved, it checks that memory still holds
 * those values. It holds the lock to write back.
 *
 * Invariant: all that a transaction has read was in memory while the sequence was its snapshot.
 *
 * Dalessandro, Spear and Scott, "NOrec: streamlining STM by abolishing ownership records",
 * PPoPP 2010.
 */
#include "lib/tm/norec.h"

#include "lib/tm/backend.h"
#include "lib/tm/transaction.h"

struct tm_sequence_lock tm_norec_lock;

static enum tm_access norec_begin(struct tm_thread *self)
{
	/* The sequence before the data; pairs with unlock(). If it is odd, a read will notice. */
	tm_set_snapshot(self, load_acquire(&tm_norec_lock.sequence) & ~1ULL);
	self->saw_recent = self->presence.snapshot != self->settled_sequence;
	return TM_BY_VALUE;
}

static bool values_stand(const struct tm_thread *self)
{
	const struct tm_value_read *read;

	tm_vector_for_each(read, &self->value_reads) {
		if (tm_subword_load(read->address, read->size) != read->value)
			return false;
	}
	return true;
}

/* Moves the snapshot to the present. A writer that keeps the lock for long is a conflict too. */
static void validate(struct tm_thread *self)
{
	for (int spin = 0; spin < TM_SPINS; spin++) {
		/* The sequence before the data; pairs with unlock(). */
		uint64_t sequence = load_acquire(&tm_norec_lock.sequence);

		if (sequence & 1) {
			tm_pause();
			continue;
		}
		if (!values_stand(self))
			break;
		/* The data before the sequence; pairs with norec_claim(). */
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
		if (load_relaxed(&tm_norec_lock.sequence) == sequence) {
			tm_set_snapshot(self, sequence);
			self->saw_recent = true;
			return;
		}
	}
	tm_restart(self);
}

static uint64_t norec_read(struct tm_thread *self, const void *address, unsigned int size)
{
	uint64_t value;

	while (!tm_norec_try_read(self, address, size, &value)) {
		if (tm_vector_full(&self->value_reads))
			tm_make_room(self, &self->value_reads, sizeof(struct tm_value_read));
		else
			validate(self);
	}
	return value;
}

static void norec_claim(struct tm_thread *self, const void *address)
{
	if (tm_norec_holds_lock(self))
		return;
	while (!compare_and_swap(&tm_norec_lock.sequence, self->presence.snapshot,
				 self->presence.snapshot + 1))
		validate(self);
	tm_set_snapshot(self, self->presence.snapshot + 1);
}

static void unlock(struct tm_thread *self)
{
	if (!tm_norec_holds_lock(self))
		return;
	tm_set_snapshot(self, self->presence.snapshot + 1);
	/* The data before the even sequence; pairs with the loads in norec_begin(), validate(). */
	store_release(&tm_norec_lock.sequence, self->presence.snapshot);
}

/* NOrec's readers never use a stale value, but one may load from memory that is being unmapped. */
static bool norec_commit(struct tm_thread *self)
{
	if (self->access == TM_BUFFERED) {
		norec_claim(self, NULL);
		tm_write_set_apply(&self->writes);
	}
	unlock(self);
	if (self->presence.snapshot == self->settled_sequence)
		return false;
	self->settled_sequence = self->presence.snapshot;
	return true;
}

const struct tm_backend tm_norec_backend = {
	.speculates = true,
	.buffers = true,
	.begin = norec_begin,
	.read = norec_read,
	.claim = norec_claim,
	.commit = norec_commit,
	.roll_back = unlock,
};
