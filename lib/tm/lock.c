// SPDX-License-Identifier: MIT
/*
 * One lock around every transaction, which then needs no barriers. Unlike a turn at the gate it
 * is released after each transaction, which suits threads that wait for each other.
 */
#include "lib/tm/backend.h"

struct tm_mutex tm_global_lock;

static enum tm_access lock_begin(struct tm_thread *self)
{
	tm_mutex_lock(&tm_global_lock);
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
