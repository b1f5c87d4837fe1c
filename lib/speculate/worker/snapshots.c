// SPDX-License-Identifier: MIT
/*
 * Hands out the mailbox's snapshots, in runs whose length is a power of two. The program reads one
 * as it commits any job that names it, so a run is used again only when all of its pages have
 * closed and the program has said that it is done with those jobs.
 */
#include <sys/mman.h>

#include "lib/speculate/worker/internal.h"

static uint32_t allocate(uint8_t order)
{
	struct worker_state *state = &worker->state;
	struct snapshot_pool *pool = &state->snapshots;
	uint32_t first = pool->oldest[order];

	if (first && state->jobs - pool->entries[first].job > state->job->jobs_in_use) {
		pool->oldest[order] = pool->entries[first].next;
		return first;
	}
	first = pool->used + 1;
	pool->used += 1U << order;
	if (pool->used >= MOST_SNAPSHOTS)
		worker_end();
	for (uint32_t offset = 0; offset < 1U << order; offset++)
		pool->entries[first + offset] = (struct snapshot){ .order = order,
								   .offset = offset };
	return first;
}

/* Returns the first of @count in a row, which is from 1 to FETCH_PAGES. */
uint32_t snapshots_take(const struct page *contents, size_t count)
{
	uint32_t first = allocate(count > 1 ? 64 - __builtin_clzl(count - 1) : 0);

	worker->state.snapshots.entries[first].open = count;
	if (!output_write(&worker->mailbox.snapshots[first], contents, count * PAGE_BYTES))
		worker_end();
	return first;
}

/* Maps them read-only from @start on. Returns false if anything is there. */
bool snapshots_map(uint32_t first, size_t count, uintptr_t start)
{
	return SYSCALL(mmap, start, count * PAGE_BYTES, PROT_READ,
		       MAP_PRIVATE | MAP_FIXED_NOREPLACE | MAP_POPULATE, worker_origin.mailbox_file,
		       offsetof(struct mailbox, snapshots) + first * PAGE_BYTES) >= 0;
}

void snapshots_retire(uint32_t snapshot)
{
	struct snapshot_pool *pool = &worker->state.snapshots;
	uint32_t first = snapshot - pool->entries[snapshot].offset;
	struct snapshot *run = &pool->entries[first];

	if (--run->open)
		return;
	run->next = 0;
	run->job = worker->state.jobs;
	if (pool->oldest[run->order])
		pool->entries[pool->newest[run->order]].next = first;
	else
		pool->oldest[run->order] = first;
	pool->newest[run->order] = first;
}
