// SPDX-License-Identifier: MIT
/* A sorted list: long read sets, and every update conflicts with the searches that passed it. */
#include "tools/workloads/tm/chain.h"
#include "tools/workloads/tm/set.h"

uint64_t set_keys = 512;

static struct link **head;

void set_create(void)
{
	head = allocate(1, sizeof(struct link *));
}

bool set_contains(uint64_t key)
{
	struct link **first = head;
	bool found;

	__transaction_atomic
	{
		found = chain_contains(*first, key);
	}
	return found;
}

bool set_toggle(uint64_t key)
{
	struct link **first = head;
	bool added;

	__transaction_atomic
	{
		added = chain_toggle(first, key);
	}
	return added;
}

void set_inspect(void (*visit)(uint64_t key))
{
	chain_inspect(*head, visit);
}
