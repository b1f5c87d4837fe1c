/* SPDX-License-Identifier: MIT */
/* Ownership records and their clock, which TL2, TinySTM and SwissTM share. */
#ifndef CORELEND_TM_OREC_H
#define CORELEND_TM_OREC_H

#include "lib/tm/subword.h"
#include "lib/tm/thread.h"

/* One record covers a stripe of 32 bytes, about a node of a linked structure. */
#define TM_STRIPE_BITS 5

/*
 * Every read looks at a record, so the table is one huge page: it then costs one entry of the TLB
 * and one page fault. With 300 reads beside 15 writes, under 2% of transactions conflict falsely.
 */
#define TM_ORECS (1 << 18)

/*
 * A record holds the time of the last write to its stripes, or this bit and its owner's address.
 * A locked record is thus newer than any snapshot.
 */
#define TM_OREC_LOCKED (1ULL << 63)

extern uint64_t *tm_orecs __attribute__((visibility("hidden")));

/* SwissTM's write lock beside each record: its holder, or NULL. */
extern struct tm_thread **tm_stripe_writers __attribute__((visibility("hidden")));

/* For each new thread, since another library's constructor may run before this one's. */
void tm_orecs_place(void);

/* For the library's constructor, since it may make a system call. */
void tm_orecs_init(void);

/* The high bits keep apart the threads' malloc() arenas, which are all aligned alike. */
static inline size_t tm_stripe_of(const void *address)
{
	return ((uintptr_t)address >> TM_STRIPE_BITS ^ (uintptr_t)address >> 20) % TM_ORECS;
}

struct tm_held_orec {
	uint64_t *orec;
	uint64_t version;
};

/*
 * The common case of tm_orec_read(), for the barriers to inline. One look at the record is enough,
 * because the data of every commit below the limit was in memory before the limit was set.
 */
static always_inlined bool tm_orec_try_read(struct tm_thread *self, const void *address,
					    unsigned int size, uint64_t *value)
{
	const uint64_t *orec = &tm_orecs[tm_stripe_of(address)];
	const uint64_t **entry = (const uint64_t **)self->version_reads.next;

	*value = tm_subword_load(address, size);
	/* The data before the record; pairs with a writer's compare-and-swap of the record. */
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	if (unlikely(load_relaxed(orec) >= load_relaxed(&self->version_limit) ||
		     (char *)entry == self->version_reads.end))
		return false;
	*entry = orec;
	self->version_reads.next = (char *)(entry + 1);
	return true;
}

uint64_t tm_orec_now(void);

/* @snapshot is any time from the thread's settled version to the present. */
static inline enum tm_access tm_orec_begin(struct tm_thread *self, uint64_t snapshot)
{
	tm_set_snapshot(self, snapshot);
	store_relaxed(&self->version_limit, self->settled_version + 1);
	self->answered_size = 0;
	return TM_BY_VERSION;
}

/* Data that is newer than the snapshot moves the snapshot on if @extend, or else is a conflict. */
uint64_t tm_orec_read(struct tm_thread *self, const void *address, unsigned int size, bool extend);
void tm_orec_lock(struct tm_thread *self, const void *address);
void tm_orec_lock_write_set(struct tm_thread *self);

/* With every written stripe locked: validates, writes back and unlocks. As a back end's commit. */
bool tm_orec_commit(struct tm_thread *self);
void tm_orec_roll_back(struct tm_thread *self);

#endif
