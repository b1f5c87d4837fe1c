// SPDX-License-Identifier: MIT
/*
 * A call often starts from what the last one wrote: the end of a row of results in the same page,
 * or a buffer that both fill. A warm-up runs the calls just before a job, only so that the job can
 * fetch the pages that they changed from here, in place of the program's older ones.
 *
 * That is one more guess at the program's memory, and the commit checks it like any other.
 */
#include "lib/speculate/worker/worker.h"

/* For each page that a warm-up has changed, the latest opened first. */
void warmup_keep(uintptr_t address)
{
	struct warmup_calls *warmup_calls = &worker->warmup_calls;

	if (warmup_calls->job != worker->state.jobs + 1) {
		warmup_calls->job = worker->state.jobs + 1;
		warmup_calls->count = 0;
	}
	if (warmup_calls->count >= WARMUP_CALLS_PAGES)
		return;
	warmup_calls->addresses[warmup_calls->count] = address;
	copy_bytes(&warmup_calls->pages[warmup_calls->count++], (const void *)address, PAGE_BYTES);
}

/* For @size bytes that were fetched from @from. */
void warmup_overlay(void *fetched, uintptr_t from, size_t size)
{
	const struct warmup_calls *warmup_calls = &worker->warmup_calls;

	if (!warmup_calls->count || warmup_calls->job != worker->state.jobs)
		return;
	for (size_t index = 0; index < smaller(warmup_calls->count, WARMUP_CALLS_PAGES); index++) {
		uintptr_t offset = page_of(warmup_calls->addresses[index]) - from;

		if (offset >= page_of(size))
			continue;
		copy_bytes((char *)fetched + offset, &warmup_calls->pages[index], PAGE_BYTES);
		worker->state.report->warmup_calls = true;
	}
}
