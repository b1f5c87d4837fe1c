// SPDX-License-Identifier: MIT
/* The calls of the ABI that only ask or tell. */
#include <stdio.h>

#include "lib/tm/transaction.h"

enum itm_execution _ITM_inTransaction(void)
{
	if (!tm_self || !tm_self->depth)
		return ITM_OUTSIDE;
	return tm_revocable(tm_self) ? ITM_RETRYABLE : ITM_IRREVOCABLE;
}

/* Few programs ask, so a transaction gets its number only then. Nested ones share it. */
uint64_t _ITM_getTransactionId(void)
{
	static uint64_t last_id = ITM_NO_TRANSACTION_ID;
	struct tm_thread *self = tm_self;

	if (!self || !self->depth)
		return ITM_NO_TRANSACTION_ID;
	if (!self->id) {
		self->id = __atomic_add_fetch(&last_id, 1, __ATOMIC_RELAXED);
		self->bare = false;
	}
	return self->id;
}

int _ITM_versionCompatible(int version)
{
	return version == ITM_VERSION;
}

const char *_ITM_libraryVersion(void)
{
	return "corelend, libitm ABI 0.90";
}

void _ITM_error(const void *location, int code)
{
	char message[64];

	snprintf(message, sizeof(message), "the program reported transaction error %d", code);
	tm_fatal(message);
}

/* The caller is about to use the range outside the runtime, so no log may refer to it. */
void _ITM_dropReferences(void *start, size_t size)
{
	if (tm_self && tm_self->depth)
		tm_become_irrevocable(tm_self);
}
