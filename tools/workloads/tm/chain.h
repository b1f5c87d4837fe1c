/* SPDX-License-Identifier: MIT */
/* A sorted linked list of keys, for use inside transactions. */
#ifndef CORELEND_WORKLOADS_TM_CHAIN_H
#define CORELEND_WORKLOADS_TM_CHAIN_H

#include <stdlib.h>

#include "tools/workloads/tm/harness.h"

struct link {
	uint64_t key;
	struct link *next;
};

static inline bool chain_contains(const struct link *link, uint64_t key)
{
	while (link && link->key < key)
		link = link->next;
	return link && link->key == key;
}

static inline bool chain_toggle(struct link **place, uint64_t key)
{
	struct link *link = *place, *added;

	for (; link && link->key < key; link = *place)
		place = &link->next;
	if (link && link->key == key) {
		*place = link->next;
		free(link);
		return false;
	}
	added = malloc(sizeof(*added));
	if (!added) {
		require(false, "out of memory");
		return false;
	}
	added->key = key;
	added->next = link;
	*place = added;
	return true;
}

static inline void chain_inspect(const struct link *link, void (*visit)(uint64_t key))
{
	for (; link; link = link->next) {
		require(!link->next || link->key < link->next->key, "a list is out of order");
		visit(link->key);
	}
}

#endif
