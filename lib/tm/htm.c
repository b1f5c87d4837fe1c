// SPDX-License-Identifier: MIT
/*
 * Hardware transactions that elide the global lock, and take it when their budget of attempts is
 * spent. An attempt that outgrew the cache may well do so again, so the capacity policy says how
 * much of the budget it costs. Any other abort that the hardware does not expect to pass ends it.
 * A cancel is undone in software, and the hardware then commits.
 *
 * Invariant: a hardware transaction has read the lock as free, so taking the lock aborts it.
 *
 * Rajwar and Goodman, "Speculative lock elision", MICRO 2001. The budget and the policies are
 * those of Didona et al., "ProteusTM: abstraction meets performance in transactional memory",
 * ASPLOS 2016.
 */
#include "lib/tm/htm.h"

#include "lib/client/client.h"
#include "lib/tm/backend.h"
#include "lib/tm/rtm.h"

static uint32_t budget_after(uint32_t budget, uint32_t status)
{
	/* The explicit abort is ours, on finding the lock held, and never has the retry bit. */
	if (!(status & TM_RTM_CAPACITY))
		return status & (TM_RTM_RETRY | TM_RTM_EXPLICIT) ? budget - 1 : 0;
	switch (tm_configuration.capacity) {
	case CORELEND_CAPACITY_DECREASE:
		return budget - 1;
	case CORELEND_CAPACITY_HALVE:
		return budget / 2;
	default:
		return 0;
	}
}

/* Attempts made while the lock is held all fail, and would send every thread after the lock. */
static void await_free_lock(void)
{
	for (int spin = 0; spin < TM_SPINS && load_relaxed(&tm_global_lock.held); spin++)
		tm_pause();
}

uint32_t tm_htm_attempt(struct tm_thread *self)
{
	uint32_t budget = tm_configuration.budget, status;

	do {
		await_free_lock();
		status = tm_rtm_begin(&tm_global_lock.held);
		if (status == TM_RTM_STARTED)
			break;
		corelend_count(&self->sampler.counts->aborts, 1);
		corelend_count(&self->sampler.counts->hardware_aborts, 1);
		budget = budget_after(budget, status);
	} while (budget);
	return status;
}

static enum tm_access htm_begin(struct tm_thread *self)
{
	self->in_hardware = tm_htm_attempt(self) == TM_RTM_STARTED;
	if (!self->in_hardware)
		tm_take_global_lock(self);
	return TM_DIRECT;
}

static bool htm_commit(struct tm_thread *self)
{
	if (self->in_hardware)
		tm_rtm_commit();
	else
		tm_mutex_unlock(&tm_global_lock);
	return false;
}

const struct tm_backend tm_htm_backend = {
	.begin = htm_begin,
	.commit = htm_commit,
};
