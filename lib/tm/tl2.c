// SPDX-License-Identifier: MIT
/*
 * Transactional Locking II. A transaction samples the clock when it begins, restarts if it reads
 * anything newer, and buffers its writes. To commit it locks their stripes, advances the clock,
 * validates its reads and writes back.
 *
 * Invariant: all that a transaction has read was current when it began.
 *
 * Dice, Shalev and Shavit, "Transactional Locking II", DISC 2006.
 */
#include "lib/tm/backend.h"
#include "lib/tm/orec.h"

static enum tm_access tl2_begin(struct tm_thread *self)
{
	return tm_orec_begin(self, tm_orec_now());
}

static uint64_t tl2_read(struct tm_thread *self, const void *address, unsigned int size)
{
	return tm_orec_read(self, address, size, false);
}

static bool tl2_commit(struct tm_thread *self)
{
	if (self->access == TM_BUFFERED)
		tm_orec_lock_write_set(self);
	return tm_orec_commit(self);
}

const struct tm_backend tm_tl2_backend = {
	.speculates = true,
	.buffers = true,
	.begin = tl2_begin,
	.read = tl2_read,
	.claim = tm_orec_lock,
	.commit = tl2_commit,
	.roll_back = tm_orec_roll_back,
};
