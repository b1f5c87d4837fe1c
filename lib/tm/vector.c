// SPDX-License-Identifier: MIT
#include "lib/tm/vector.h"

#include <stdlib.h>

/* Entries in a new vector: enough for most transactions, and little for an idle thread to hold. */
#define FIRST_ROOM 32

void tm_vector_grow(struct tm_vector *vector, size_t entry_size)
{
	size_t used = tm_vector_size(vector);
	size_t room = used ? 2 * used : FIRST_ROOM * entry_size;

	vector->start = tm_reallocate(vector->start, room);
	vector->next = vector->start + used;
	vector->end = vector->start + room;
}

void tm_vector_free(struct tm_vector *vector)
{
	free(vector->start);
	*vector = (struct tm_vector){ 0 };
}
