// SPDX-License-Identifier: MIT
/*
 * A call often starts from what the last one wrote: the end of a row of results in the same page,
 * or a buffer that both fill. A rehearsal runs the calls just before a job, only so that the job can
 * fetch the pages that they changed from here, in place of the program's older ones.
 *
 * That is one more guess at the program's memory, and the commit checks it like any other.
 */
#include "lib/speculate/worker.h"

/* For each page that a rehearsal has changed, the latest opened first. */
void rehearsal_keep(uintptr_t address)
{
	struct rehearsed *rehearsed = &worker->rehearsed;

	if (rehearsed->job != worker->state.jobs + 1) {
		rehearsed->job = worker->state.jobs + 1;
		rehearsed->count = 0;
	}
	if (rehearsed->count >= REHEARSED_PAGES)
		return;
	rehearsed->addresses[rehearsed->count] = address;
	copy_bytes(&rehearsed->pages[rehearsed->count++], (const void *)address, PAGE_BYTES);
}

/* For @size bytes that were fetched from @from. */
void rehearsal_overlay(void *fetched, uintptr_t from, size_t size)
{
	const struct rehearsed *rehearsed = &worker->rehearsed;

	if (!rehearsed->count || rehearsed->job != worker->state.jobs)
		return;
	for (size_t index = 0; index < smaller(rehearsed->count, REHEARSED_PAGES); index++) {
		uintptr_t offset = page_of(rehearsed->addresses[index]) - from;

		if (offset >= page_of(size))
			continue;
		copy_bytes((char *)fetched + offset, &rehearsed->pages[index], PAGE_BYTES);
		worker->state.report->rehearsed = true;
	}
}
