/* SPDX-License-Identifier: MIT */
/* A growing array of entries of one type, which every log of a transaction is. */
#ifndef CORELEND_TM_VECTOR_H
#define CORELEND_TM_VECTOR_H

#include "lib/tm/system.h"

/* All zeroes is empty. The room is always a whole number of entries. */
struct tm_log {
	char *next;
	char *end;
	char *start;
};

void tm_log_grow(struct tm_log *log, size_t entry_size);
void tm_log_free(struct tm_log *log);

static inline bool tm_log_full(const struct tm_log *log)
{
	return log->next == log->end;
}

static inline bool tm_log_empty(const struct tm_log *log)
{
	return log->next == log->start;
}

/* In bytes. It serves as a mark to go back to, since it stays right when the log moves. */
static inline size_t tm_log_size(const struct tm_log *log)
{
	return log->next - log->start;
}

static inline void tm_log_clear(struct tm_log *log)
{
	log->next = log->start;
}

/* Returns room for a new entry. Pointers to the older ones become stale. */
static inline void *tm_log_push(struct tm_log *log, size_t entry_size)
{
	if (unlikely(tm_log_full(log)))
		tm_log_grow(log, entry_size);
	log->next += entry_size;
	return log->next - entry_size;
}

/* Returns the newest entry, which stays readable until the next push. */
static inline void *tm_log_pop(struct tm_log *log, size_t entry_size)
{
	log->next -= entry_size;
	return log->next;
}

#define tm_log_for_each(entry, log) \
	for ((entry) = (void *)(log)->start; (char *)(entry) != (log)->next; (entry)++)

#endif
