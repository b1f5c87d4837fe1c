// SPDX-License-Identifier: MIT
#include "lib/tm/vector.h"

#include <stdlib.h>

/* Entries in a new log: enough for most transactions, and little for an idle thread to hold. */
#define FIRST_ROOM 32

void tm_log_grow(struct tm_log *log, size_t entry_size)
{
	size_t used = tm_log_size(log);
	size_t room = used ? 2 * used : FIRST_ROOM * entry_size;

	log->start = tm_reallocate(log->start, room);
	log->next = log->start + used;
	log->end = log->start + room;
}

void tm_log_free(struct tm_log *log)
{
	free(log->start);
	*log = (struct tm_log){ 0 };
}
