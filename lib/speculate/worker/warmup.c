// SPDX-License-Identifier: MIT
/*
 * A call often starts from what the last one wrote: the end of a row of results in the same page,
 * or a buffer that both fill. A warm-up runs the calls just before a job, only so that the job can
 * fetch the pages that they changed from here, in place of the program's older ones.
 *
 * That is one more guess at the program's memory, and the commit checks it like any other.
 */
#include "lib/speculate/worker/internal.h"

/* For each page that a warm-up has changed, the latest opened first. */
void warmup_keep(uintptr_t address)
{
	struct warmup_pages *warmup_pages = &worker->warmup_pages;

	if (warmup_pages->job != worker->state.jobs + 1) {
		warmup_pages->job = worker->state.jobs + 1;
		warmup_pages->count = 0;
	}
	if (warmup_pages->count >= WARMUP_PAGES)
		return;
	warmup_pages->addresses[warmup_pages->count] = address;
	copy_bytes(&warmup_pages->pages[warmup_pages->count++], (const void *)address, PAGE_BYTES);
}

/* For @size bytes that were fetched from @from. */
void warmup_overlay(void *fetched, uintptr_t from, size_t size)
{
	const struct warmup_pages *warmup_pages = &worker->warmup_pages;

	if (!warmup_pages->count || warmup_pages->job != worker->state.jobs)
		return;
	for (size_t index = 0; index < smaller(warmup_pages->count, WARMUP_PAGES); index++) {
		uintptr_t offset = page_of(warmup_pages->addresses[index]) - from;

		if (offset >= page_of(size))
			continue;
		copy_bytes((char *)fetched + offset, &warmup_pages->pages[index], PAGE_BYTES);
		worker->state.report->used_warmup = true;
	}
}
