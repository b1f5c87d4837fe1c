/* SPDX-License-Identifier: MIT */
/* How many pages a worker fetches at a fault, which costs as much as ten of them. Pure. */
#ifndef CORELEND_SPECULATE_WORKER_READ_AHEAD_H
#define CORELEND_SPECULATE_WORKER_READ_AHEAD_H

#include "lib/base/arch_x86_64.h"

/* The most that are fetched at once. */
#define FETCH_PAGES 64

/**
 * struct read_ahead - all zeroes at first
 * @pages: how many the last fault fetched
 * @end: and where they ended
 * @stream: where a stream of reads was last seen, or 0
 * @window: how many pages of it a job needs
 * @fits: for how many jobs in a row that was enough
 * @jumped: the last fault fetched such a window
 */
struct read_ahead {
	uint32_t pages;
	uintptr_t end;
	uintptr_t stream;
	uint32_t window;
	uint32_t fits;
	bool jumped;
};

/* For a fault at @page, in a mapping from @base on. Only @novel reads can be part of a stream. */
size_t read_ahead_wanted(struct read_ahead *ahead, uintptr_t page, uintptr_t base, bool novel);

void read_ahead_note(struct read_ahead *ahead, uintptr_t page, size_t fetched, bool novel);

#endif
