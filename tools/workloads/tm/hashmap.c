// SPDX-License-Identifier: MIT
/* A chained hash table: very short transactions that seldom conflict. */
#include "tools/workloads/tm/chain.h"
#include "tools/workloads/tm/set.h"

uint64_t set_keys = 16384;

static struct link **buckets;
static uint64_t bucket_count;

void set_create(void)
{
	bucket_count = set_keys / 2;
	buckets = allocate(bucket_count, sizeof(struct link *));
}

static struct link **bucket_of(uint64_t key)
{
	return &buckets[(scramble(key) >> 32) * bucket_count >> 32];
}

bool set_contains(uint64_t key)
{
	struct link **bucket = bucket_of(key);
	bool found;

	__transaction_atomic
	{
		found = chain_contains(*bucket, key);
	}
	return found;
}

bool set_toggle(uint64_t key)
{
	struct link **bucket = bucket_of(key);
	bool added;

	__transaction_atomic
	{
		added = chain_toggle(bucket, key);
	}
	return added;
}

void set_inspect(void (*visit)(uint64_t key))
{
	for (uint64_t bucket = 0; bucket < bucket_count; bucket++)
		chain_inspect(buckets[bucket], visit);
}
