// SPDX-License-Identifier: MIT
/*
 * TinySTM in its write-through form. A transaction locks a stripe when it first writes there and
 * writes in place, with an undo log. When it meets data that is newer than its snapshot, it
 * validates what it has read and extends the snapshot to the present.
 *
 * Invariant: all that a transaction has read was current at its snapshot.
 *
 * Felber, Fetzer and Riegel, "Dynamic performance tuning of word-based software transactional
 * memory", PPoPP 2008.
 */
#include "lib/tm/backend.h"
#include "lib/tm/orec.h"

/* An old snapshot is extended if need be, so most transactions never read the shared clock. */
static enum tm_access tinystm_begin(struct tm_thread *self)
{
	return tm_orec_begin(self, self->settled_version);
}

static uint64_t tinystm_read(struct tm_thread *self, const void *address, unsigned int size)
{
	return tm_orec_read(self, address, size, true);
}

const struct tm_backend tm_tinystm_backend = {
	.speculates = true,
	.answers = true,
	.begin = tinystm_begin,
	.read = tinystm_read,
	.claim = tm_orec_lock,
	.commit = tm_orec_commit,
	.roll_back = tm_orec_roll_back,
};
