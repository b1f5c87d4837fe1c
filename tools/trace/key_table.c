// SPDX-License-Identifier: MIT
/* Linear probing, in a table that is at most half full. */
#include "tools/trace/key_table.h"

#include <stdlib.h>

#define FIRST_SIZE 64

static struct key_slot *slot_of(const struct key_table *table, uint64_t key)
{
	size_t at = key * table->multiplier >> (64 - __builtin_ctzl(table->size));

	while (table->slots[at].taken && table->slots[at].key != key)
		at = (at + 1) & (table->size - 1);
	return &table->slots[at];
}

bool key_table_find(const struct key_table *table, uint64_t key, uint32_t *number)
{
	const struct key_slot *slot = table->size ? slot_of(table, key) : NULL;

	if (!slot || !slot->taken)
		return false;
	*number = slot->number;
	return true;
}

static bool grow(struct key_table *table)
{
	struct key_table grown = { .size = 2 * table->size ?: FIRST_SIZE, .count = table->count };

	grown.slots = calloc(grown.size, sizeof(*grown.slots));
	if (!grown.slots)
		return false;
	arc4random_buf(&grown.multiplier, sizeof(grown.multiplier));
	grown.multiplier |= 1;
	for (size_t at = 0; at < table->size; at++)
		if (table->slots[at].taken)
			*slot_of(&grown, table->slots[at].key) = table->slots[at];
	free(table->slots);
	*table = grown;
	return true;
}

bool key_table_set(struct key_table *table, uint64_t key, uint32_t number)
{
	struct key_slot *slot;

	if (2 * table->count >= table->size && !grow(table))
		return false;
	slot = slot_of(table, key);
	table->count += !slot->taken;
	*slot = (struct key_slot){ key, number, true };
	return true;
}

void key_table_release(struct key_table *table)
{
	free(table->slots);
	*table = (struct key_table){ 0 };
}
