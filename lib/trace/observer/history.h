/* SPDX-License-Identifier: MIT */
/* When each byte of the program's memory last changed, and whether a call or a gap changed it. */
#ifndef CORELEND_TRACE_OBSERVER_HISTORY_H
#define CORELEND_TRACE_OBSERVER_HISTORY_H

#include "lib/trace/observer/observer.h"

#pragma GCC visibility push(hidden)

struct byte_set {
	uint64_t bits[PAGE_BYTES / 64];
};

static inline bool byte_set_has(const struct byte_set *set, size_t byte)
{
	return set->bits[byte / 64] >> byte % 64 & 1;
}

/* Adds the bytes from @start up to @end, or to the page's end. */
static inline void byte_set_add(struct byte_set *set, size_t start, size_t end)
{
	for (; start < smaller(end, PAGE_BYTES); start++)
		set->bits[start / 64] |= 1ULL << start % 64;
}

struct page_history;

void history_begin_call(void);

/* Notes what a page of @mapping holds as the present call starts. NULL if there is no room. */
struct page_history *history_open(uintptr_t address, const struct mapping *mapping,
				  const struct page *contents);

/* Whether it has changed lately, so that it matters which of its bytes the call reads. */
bool history_changes_often(const struct page_history *page);

/* Adds the page to @footprint, with the conflicts of reading its @inputs. */
void history_read(struct page_history *page, const struct byte_set *inputs,
		  struct footprint *footprint);

/* Notes that the present call has changed the page. */
void history_write(struct page_history *page, const struct page *before, const struct page *after);

void history_end_call(void);

#pragma GCC visibility pop

#endif
