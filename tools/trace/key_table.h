/* SPDX-License-Identifier: MIT */
/* A map from 64-bit keys to numbers. All zeroes is an empty one. */
#ifndef CORELEND_TOOLS_TRACE_KEY_TABLE_H
#define CORELEND_TOOLS_TRACE_KEY_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct key_slot {
	uint64_t key;
	uint32_t number;
	bool taken;
};

/* @multiplier is random, so that no file's keys can be made to collide. */
struct key_table {
	struct key_slot *slots;
	uint64_t multiplier;
	size_t size;
	size_t count;
};

bool key_table_find(const struct key_table *table, uint64_t key, uint32_t *number);

/* Returns false if memory is short. */
bool key_table_set(struct key_table *table, uint64_t key, uint32_t number);

void key_table_release(struct key_table *table);

#endif
