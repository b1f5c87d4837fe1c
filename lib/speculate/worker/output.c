// SPDX-License-Identifier: MIT
/*
 * Writes each call's result to the job's slot as the call returns. It is the kernel that holds the
 * position, so nothing that a later call does to the worker's memory can move it back.
 */
#include <sys/uio.h>
#include <unistd.h>

#include "lib/speculate/worker/internal.h"

static size_t offset_of(const void *place)
{
	return (const char *)place - (const char *)worker;
}

static size_t output_start(void)
{
	return offset_of(worker->mailbox.slots[worker->state.slot].output);
}

bool output_write(const void *place, const void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		long written = SYSCALL(pwrite64, worker_origin.mailbox_file, (char *)data + done,
				       size - done, offset_of(place) + done);

		if (written <= 0)
			return false;
		done += written;
	}
	return true;
}

bool output_prepare(void)
{
	fill_bytes(worker->scratch.has_latest, 0, sizeof(worker->scratch.has_latest));
	return SYSCALL(lseek, worker_origin.mailbox_file, output_start(), SEEK_SET) >= 0;
}

size_t output_length(void)
{
	return SYSCALL(lseek, worker_origin.mailbox_file, 0, SEEK_CUR) - output_start();
}

/* Adds how a page differs from what the call found there. The job found it as @first. */
void output_changes(struct change_log *log, uint32_t page, uintptr_t address,
		    const struct page *contents, const struct page *first)
{
	struct call_scratch *scratch = &worker->scratch;
	size_t used = log->used;

	if (!changes_add_page(log, address, contents,
			      scratch->has_latest[page] ? &scratch->latest[page] : first))
		worker_end_call(CORELEND_FAILURE_TOO_LARGE);
	if (log->used != used && scratch->call + 1 < worker->state.job->count) {
		copy_bytes(&scratch->latest[page], contents, PAGE_BYTES);
		scratch->has_latest[page] = true;
	}
}

static void describe_memory(struct result *result)
{
	struct change_log log = { worker->changes, sizeof(worker->changes), 0 };
	struct heap *heap = &worker->scratch.heap;

	if (heap->private.live)
		worker_end_call(CORELEND_FAILURE_KEPT_ALLOCATION);
	byte_track_output(&log);
	pages_output(&log);
	result->page_change_bytes = log.used;
	result->heap_reserve = worker->state.job->heap_reserve;
	if (!heap_describe(heap, &result->heap_reserve, &log) || !changes_add(&log, 0, 0, false))
		worker_end_call(CORELEND_FAILURE_TOO_LARGE);
	result->change_bytes = log.used;
	result->free_bytes = smaller(heap->free_count, MOST_FREES) * sizeof(*heap->frees);
}

static void append(struct result *result)
{
	const struct iovec parts[] = {
		{ result, sizeof(*result) },
		{ worker->changes, result->change_bytes },
		{ worker->scratch.frees, result->free_bytes },
		{ worker->scratch.actions, result->action_bytes },
	};

	if (result_bytes(result) > OUTPUT_BYTES - output_length() ||
	    SYSCALL(writev, worker_origin.mailbox_file, parts, ARRAY_SIZE(parts)) !=
		    (long)result_bytes(result))
		worker_end_call(CORELEND_FAILURE_TOO_LARGE);
}

/* Completes @result, for a call that has returned, and writes it. */
void output_result(struct result *result)
{
	describe_memory(result);
	result->action_bytes = smaller(worker->scratch.action_bytes, OUTPUT_BYTES);
	append(result);
}
