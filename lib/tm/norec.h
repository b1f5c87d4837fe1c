/* SPDX-License-Identifier: MIT */
/* The parts of NOrec that the barriers inline and that Hybrid NOrec builds on. */
#ifndef CORELEND_TM_NOREC_H
#define CORELEND_TM_NOREC_H

#include "lib/tm/access.h"

struct tm_value_read {
	const void *address;
	uint64_t value;
	size_t size;
};

/* Odd while a writer holds it. That writer's snapshot is the odd value. */
struct tm_sequence_lock {
	uint64_t sequence;
} cache_aligned;

extern struct tm_sequence_lock tm_norec_lock;

static inline bool tm_norec_holds_lock(const struct tm_thread *self)
{
	return self->presence.snapshot & 1;
}

/* The common case of a read. A new frame's values would not last until a validation. */
static always_inlined bool tm_norec_try_read(struct tm_thread *self, const void *address,
					     unsigned int size, uint64_t *value)
{
	struct tm_value_read *entry = (struct tm_value_read *)self->value_reads.next;

	*value = tm_subword_load(address, size);
	/* The data before the sequence; pairs with a writer's compare-and-swap of the sequence. */
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	if (unlikely(load_relaxed(&tm_norec_lock.sequence) != self->presence.snapshot ||
		     (char *)entry == self->value_reads.end || tm_in_new_frame(self, address)))
		return false;
	*entry = (struct tm_value_read){ address, *value, size };
	self->value_reads.next = (char *)(entry + 1);
	return true;
}

#endif
