// SPDX-License-Identifier: MIT
/*
 * One lock around every transaction, which then needs no barriers. Unlike an admission slot it
 * is released after each transaction, which suits threads that wait for each other.
 */
#include "lib/tm/backend.h"
#include "lib/tm/sampling.h"

struct tm_mutex tm_global_lock;

void tm_take_global_lock(struct tm_thread *self)
{
	/* Where transactions are slow, the next sample is too far off to notice an expiry. */
	if (unlikely(!tm_mutex_try(&tm_global_lock)) && tm_mutex_wait(&tm_global_lock))
		tm_sampler_invalidate(&self->sampler);
}

static enum tm_access lock_begin(struct tm_thread *self)
{
	tm_take_global_lock(self);
	return TM_DIRECT;
}

static bool lock_commit(struct tm_thread *self)
{
	tm_mutex_unlock(&tm_global_lock);
	return false;
}

const struct tm_backend tm_lock_backend = {
	.begin = lock_begin,
	.commit = lock_commit,
};
