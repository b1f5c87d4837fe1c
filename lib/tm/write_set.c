// SPDX-License-Identifier: MIT
#include "lib/tm/write_set.h"

#include <stdlib.h>
#include <string.h>

#include "lib/tm/subword.h"

/* Up to this many entries, a scan costs less than keeping an index. */
#define LONGEST_SCAN 16

static uint64_t hash_of(const void *address)
{
	return (uintptr_t)address / TM_WORD * 0x9e3779b97f4a7c15;
}

static uint64_t filter_bit(const void *address)
{
	return 1ULL << (hash_of(address) >> 58);
}

static unsigned int shift_of(const void *address)
{
	return 8 * ((uintptr_t)address % TM_WORD);
}

static uint64_t mask_of(unsigned int size)
{
	return UINT64_MAX >> 8 * (TM_WORD - size);
}

static struct tm_write *entries_of(const struct tm_write_set *set)
{
	return (struct tm_write *)set->log.start;
}

/* Returns the slot that names @word, or the empty one that would. */
static uint32_t *slot_of(const struct tm_write_set *set, const char *word)
{
	for (size_t probe = hash_of(word) >> 32;; probe++) {
		uint32_t *slot = &set->index[probe & (set->index_size - 1)];

		if (!*slot || entries_of(set)[*slot - 1].word == word)
			return slot;
	}
}

struct tm_write *tm_write_set_find(const struct tm_write_set *set, const void *address)
{
	const char *word = (const char *)address - (uintptr_t)address % TM_WORD;
	struct tm_write *write;

	if (!(set->filter & filter_bit(word)))
		return NULL;
	if (set->index_size) {
		uint32_t position = *slot_of(set, word);

		return position ? &entries_of(set)[position - 1] : NULL;
	}
	tm_vector_for_each(write, &set->log) {
		if (write->word == word)
			return write;
	}
	return NULL;
}

static void index_newest(struct tm_write_set *set, size_t count)
{
	size_t first = count - 1;

	if (2 * count > set->index_size) {
		if (count > UINT32_MAX / 2)
			tm_fatal("a transaction has written more than 16 GiB");
		set->index_size = set->index_size ? 4 * set->index_size : 8 * LONGEST_SCAN;
		set->index = tm_reallocate(set->index, set->index_size * sizeof(*set->index));
		memset(set->index, 0, set->index_size * sizeof(*set->index));
		first = 0;
	}
	for (size_t position = first; position < count; position++)
		*slot_of(set, entries_of(set)[position].word) = position + 1;
}

void tm_write_set_add(struct tm_write_set *set, void *address, uint64_t value, unsigned int size)
{
	struct tm_write *write = tm_write_set_find(set, address);
	uint64_t mask = mask_of(size) << shift_of(address);

	if (!write) {
		write = tm_vector_push(&set->log, sizeof(*write));
		*write = (struct tm_write){ (char *)address - (uintptr_t)address % TM_WORD, 0, 0 };
		set->filter |= filter_bit(address);
		if (tm_vector_size(&set->log) > LONGEST_SCAN * sizeof(*write))
			index_newest(set, tm_vector_size(&set->log) / sizeof(*write));
	}
	write->value = (write->value & ~mask) | (value << shift_of(address) & mask);
	write->mask |= mask;
}

uint64_t tm_write_set_overlay(const struct tm_write_set *set, const void *address, uint64_t value,
			      unsigned int size)
{
	const struct tm_write *write = tm_write_set_find(set, address);
	unsigned int shift = shift_of(address);

	if (!write)
		return value;
	return ((value & ~(write->mask >> shift)) | write->value >> shift) & mask_of(size);
}

static void apply_bytes(const struct tm_write *write)
{
	for (unsigned int offset = 0, size; offset < TM_WORD; offset += size) {
		uint64_t mask = write->mask >> 8 * offset;

		size = (uint32_t)mask == UINT32_MAX ? 4 : 1;
		if (mask & 1)
			tm_subword_store(write->word + offset, write->value >> 8 * offset, size);
	}
}

void tm_write_set_apply(const struct tm_write_set *set)
{
	const struct tm_write *write;

	tm_vector_for_each(write, &set->log) {
		if (write->mask == UINT64_MAX)
			tm_subword_store(write->word, write->value, TM_WORD);
		else
			apply_bytes(write);
	}
}

void tm_write_set_free(struct tm_write_set *set)
{
	tm_vector_free(&set->log);
	free(set->index);
	*set = (struct tm_write_set){ 0 };
}
