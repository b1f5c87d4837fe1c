/* SPDX-License-Identifier: MIT */
/* The writes that a transaction holds back until it commits, by word. */
#ifndef CORELEND_TM_WRITE_SET_H
#define CORELEND_TM_WRITE_SET_H

#include "lib/tm/vector.h"

/* @mask has all ones in each byte that was written, and @value is zero in the others. */
struct tm_write {
	char *word;
	uint64_t value;
	uint64_t mask;
};

/**
 * struct tm_write_set - all zeroes is empty
 * @log: a struct tm_write for each word
 * @filter: a bit for each word's hash, which answers most failing searches
 * @index: open-addressed positions in @log, counted from 1
 * @index_size: slots of @index in use, a power of two; 0 while a scan of @log is quicker
 */
struct tm_write_set {
	struct tm_vector log;
	uint64_t filter;
	uint32_t *index;
	size_t index_size;
};

struct tm_write *tm_write_set_find(const struct tm_write_set *set, const void *address);
void tm_write_set_add(struct tm_write_set *set, void *address, uint64_t value, unsigned int size);

/*
 * Returns @value, which was read from a subword, with the bytes that the set has for that subword.
 */
uint64_t tm_write_set_overlay(const struct tm_write_set *set, const void *address, uint64_t value,
			      unsigned int size);
void tm_write_set_apply(const struct tm_write_set *set);
void tm_write_set_free(struct tm_write_set *set);

static inline void tm_write_set_clear(struct tm_write_set *set)
{
	tm_vector_clear(&set->log);
	set->filter = 0;
	set->index_size = 0;
}

#endif
