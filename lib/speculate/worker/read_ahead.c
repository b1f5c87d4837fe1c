// SPDX-License-Identifier: MIT
/*
 * Faults that follow each other in memory fetch ever more. Once that has shown a stream of reads, a
 * fault near by is taken for the next job's part of it, and fetches a window. How far a job reads
 * cannot be seen, so the window grows when it is overrun, and now and then tries being smaller.
 */
#include "lib/speculate/worker/read_ahead.h"

/* So many pages at one fault show a stream. The doubling stops at twice as many. */
#define STREAM_PAGES 8

/* How much of it the calls in between may have read. */
#define STREAM_GAP_BYTES (4 * MIB)

#define FITS_BEFORE_SHRINKING 16

/* A step is this part of the window, and a page. */
#define STEP_PART 8

static uint32_t step_of(uint32_t window)
{
	return window / STEP_PART + 1;
}

size_t read_ahead_wanted(struct read_ahead *ahead, uintptr_t page, uintptr_t base, bool novel)
{
	bool overrun = ahead->jumped && page == ahead->end;

	ahead->jumped = false;
	if (overrun) {
		ahead->fits = 0;
		ahead->window = smaller(ahead->window + step_of(ahead->window), FETCH_PAGES);
		return 2UL * step_of(ahead->window);
	}
	if (page == ahead->end)
		return smaller(2UL * ahead->pages, 2UL * STREAM_PAGES);
	if (!novel || ahead->stream < base ||
	    page - ahead->stream + STREAM_GAP_BYTES >= 2 * STREAM_GAP_BYTES)
		return 1;
	if (++ahead->fits % FITS_BEFORE_SHRINKING == 0)
		ahead->window = larger(ahead->window - step_of(ahead->window), 1);
	ahead->jumped = true;
	return ahead->window;
}

void read_ahead_note(struct read_ahead *ahead, uintptr_t page, size_t fetched, bool novel)
{
	ahead->pages = fetched;
	ahead->end = fetched ? page + fetched * PAGE_BYTES : 0;
	if (!novel || !(ahead->jumped || fetched >= STREAM_PAGES))
		return;
	ahead->stream = page;
	ahead->window = ahead->window ?: 2 * STREAM_PAGES;
}
