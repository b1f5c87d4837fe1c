/* SPDX-License-Identifier: MIT */
/* A growing array of entries of one type, which every log of a transaction is. */
#ifndef CORELEND_TM_VECTOR_H
#define CORELEND_TM_VECTOR_H

#include "lib/tm/system.h"

/* All zeroes is empty. The room is always a whole number of entries. */
struct tm_vector {
	char *next;
	char *end;
	char *start;
};

void tm_vector_grow(struct tm_vector *vector, size_t entry_size);
void tm_vector_free(struct tm_vector *vector);

static inline bool tm_vector_full(const struct tm_vector *vector)
{
	return vector->next == vector->end;
}

static inline bool tm_vector_empty(const struct tm_vector *vector)
{
	return vector->next == vector->start;
}

/* In bytes. It serves as a mark to go back to, since it stays right when the array moves. */
static inline size_t tm_vector_size(const struct tm_vector *vector)
{
	return vector->next - vector->start;
}

static inline void tm_vector_clear(struct tm_vector *vector)
{
	vector->next = vector->start;
}

/* Returns room for a new entry. Pointers to the older ones become stale. */
static inline void *tm_vector_push(struct tm_vector *vector, size_t entry_size)
{
	if (unlikely(tm_vector_full(vector)))
		tm_vector_grow(vector, entry_size);
	vector->next += entry_size;
	return vector->next - entry_size;
}

/* Returns the newest entry, which stays readable until the next push. */
static inline void *tm_vector_pop(struct tm_vector *vector, size_t entry_size)
{
	vector->next -= entry_size;
	return vector->next;
}

#define tm_vector_for_each(entry, vector) \
	for ((entry) = (void *)(vector)->start; (char *)(entry) != (vector)->next; (entry)++)

#endif
