// SPDX-License-Identifier: MIT
/*
 * Hands out the mailbox's snapshots. The program reads one as it commits any job that names it, so
 * it is used again only when the program has said that all of those are settled.
 */
#include <sys/mman.h>

#include "lib/speculate/worker.h"

static uint32_t allocate(bool in_run)
{
	struct worker_state *state = &worker->state;
	struct snapshot_pool *pool = &state->snapshots;
	struct snapshot_queue *queue = &pool->queues[in_run];
	uint32_t oldest = queue->first;

	if (oldest && state->jobs - pool->entries[oldest].job > state->job->unsettled) {
		queue->first = pool->entries[oldest].next;
		return oldest;
	}
	if (++pool->used == MOST_SNAPSHOTS)
		worker_end();
	pool->entries[pool->used].in_run = in_run;
	return pool->used;
}

/* Returns how many of @count snapshots follow the first in the mailbox. */
static size_t run_length(const uint32_t *snapshots, size_t count)
{
	size_t length = 1;

	while (length < count && snapshots[length] == snapshots[0] + length)
		length++;
	return length;
}

void snapshots_take(uint32_t *snapshots, const struct page *contents, size_t count)
{
	for (size_t index = 0; index < count; index++)
		snapshots[index] = allocate(count > 1);
	for (size_t at = 0, length; at < count; at += length) {
		length = run_length(snapshots + at, count - at);
		if (!output_write(&worker->mailbox.snapshots[snapshots[at]], &contents[at],
				  length * PAGE_BYTES))
			worker_end();
	}
}

/* Maps them read-only from @start on, where nothing is yet. Returns how many it could. */
size_t snapshots_map(const uint32_t *snapshots, uintptr_t start, size_t count)
{
	for (size_t at = 0, length; at < count; at += length) {
		length = run_length(snapshots + at, count - at);
		if (SYSCALL(mmap, start + at * PAGE_BYTES, length * PAGE_BYTES, PROT_READ,
			    MAP_PRIVATE | MAP_FIXED_NOREPLACE | MAP_POPULATE,
			    worker_origin.mailbox_file,
			    offsetof(struct mailbox, snapshots) + snapshots[at] * PAGE_BYTES) < 0)
			return at;
	}
	return count;
}

void snapshots_retire(uint32_t snapshot)
{
	struct snapshot_pool *pool = &worker->state.snapshots;
	struct snapshot_queue *queue = &pool->queues[pool->entries[snapshot].in_run];

	pool->entries[snapshot].next = 0;
	pool->entries[snapshot].job = worker->state.jobs;
	*(queue->first ? &pool->entries[queue->last].next : &queue->first) = snapshot;
	queue->last = snapshot;
}
