// SPDX-License-Identifier: MIT
/*
 * Hybrid NOrec: uninstrumented hardware transactions beside software ones that run NOrec, which
 * are the fallback. A software writer holds the global lock, which keeps hardware transactions
 * from seeing half of its writes. A hardware commit advances NOrec's sequence, which makes the
 * software ones validate; it skips that when there are none.
 *
 * Invariant: NOrec's sequence is odd only while the global lock is held.
 *
 * Dalessandro et al., "Hybrid NOrec: a case study in the effectiveness of best effort hardware
 * transactional memory", ASPLOS 2011.
 */
#include <sys/param.h>

#include "lib/tm/admission.h"
#include "lib/tm/backend.h"
#include "lib/tm/htm.h"
#include "lib/tm/norec.h"
#include "lib/tm/rtm.h"

/* Of a thread's aborts that give no cause, at least one in this many makes it run alone. */
#define FAULTS_PER_SERIAL_RUN 256

static struct {
	uint32_t count;
} cache_aligned in_software;

/*
 * A fault aborts with no cause given, as does the loader when it binds a function lazily, and the
 * abort undoes the binding. Software runs other code, so the next attempt would meet the same
 * again. Hence the uninstrumented code must now and then run outside hardware, which it can only do
 * alone.
 */
static bool should_run_alone(struct tm_thread *self, uint32_t status)
{
	if (status & (TM_RTM_EXPLICIT | TM_RTM_RETRY | TM_RTM_CONFLICT | TM_RTM_CAPACITY))
		return false;
	self->hardware_faults++;
	return powerof2(self->hardware_faults) || !(self->hardware_faults % FAULTS_PER_SERIAL_RUN);
}

static enum tm_access run_alone(struct tm_thread *self)
{
	tm_epoch_close(&self->presence);
	tm_admission_enter_serial(self);
	self->serial = true;
	self->backend = NULL;
	return TM_DIRECT;
}

static enum tm_access hybrid_begin(struct tm_thread *self)
{
	if (!self->restarts) {
		uint32_t status = tm_htm_attempt(self);

		if (status == TM_RTM_STARTED)
			return TM_DIRECT;
		if (should_run_alone(self, status))
			return run_alone(self);
	}
	/* The count before any read; it aborts a hardware commit that has just found it 0. */
	__atomic_fetch_add(&in_software.count, 1, __ATOMIC_SEQ_CST);
	return tm_norec_backend.begin(self);
}

static uint64_t hybrid_read(struct tm_thread *self, const void *address, unsigned int size)
{
	return tm_norec_backend.read(self, address, size);
}

static void hybrid_claim(struct tm_thread *self, const void *address)
{
	if (!self->excludes_hardware) {
		tm_mutex_lock(&tm_global_lock);
		self->excludes_hardware = true;
	}
	tm_norec_backend.claim(self, address);
}

static void leave_software(struct tm_thread *self)
{
	if (self->excludes_hardware) {
		self->excludes_hardware = false;
		tm_mutex_unlock(&tm_global_lock);
	}
	/* The reads before the count; pairs with commit_hardware(). */
	__atomic_fetch_sub(&in_software.count, 1, __ATOMIC_RELEASE);
}

static bool commit_hardware(struct tm_thread *self)
{
	bool observed = load_acquire(&in_software.count);

	if (observed) {
		tm_set_snapshot(self, load_relaxed(&tm_norec_lock.sequence) + 2);
		store_relaxed(&tm_norec_lock.sequence, self->presence.snapshot);
	}
	tm_rtm_commit();
	return observed;
}

static bool hybrid_commit(struct tm_thread *self)
{
	bool quiesce;

	if (self->access == TM_DIRECT)
		return commit_hardware(self);
	if (self->access == TM_BUFFERED)
		hybrid_claim(self, NULL);
	quiesce = tm_norec_backend.commit(self);
	leave_software(self);
	return quiesce;
}

static void hybrid_roll_back(struct tm_thread *self)
{
	tm_norec_backend.roll_back(self);
	leave_software(self);
}

const struct tm_backend tm_hybrid_backend = {
	.speculates = true,
	.buffers = true,
	.begin = hybrid_begin,
	.read = hybrid_read,
	.claim = hybrid_claim,
	.commit = hybrid_commit,
	.roll_back = hybrid_roll_back,
};
