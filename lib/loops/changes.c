// SPDX-License-Identifier: MIT
/* Gathers what the job has written, from its pages and its heap. */
#include "lib/loops/worker.h"

/* The runner adds a few changes of its own. */
#define SPARE_BYTES 1024

/* Where the stack was not in use, the program's may hold anything, and is overwritten. */
static bool add_dead_bytes(struct change_log *log, uintptr_t page)
{
	for (size_t index = 0; index < ARRAY_SIZE(worker->dead.parts); index++) {
		uintptr_t start = larger(worker->dead.parts[index].start, page);
		uintptr_t end = smaller(worker->dead.parts[index].end, page + PAGE_BYTES);

		if (start < end && !changes_add_bytes(log, start, (void *)start, end - start))
			return false;
	}
	return true;
}

static bool add_page(struct change_log *log, const struct block *block, size_t index)
{
	uintptr_t address = block_address(block, index);

	if (block->flags[index] & PAGE_OF_FILE && !changes_add_store(log, address))
		return false;
	if (block->flags[index] & PAGE_MOVED)
		return bytes_describe(block, index, log);
	return changes_add_page(log, address, (void *)address,
				&worker->before[block->before[index]]) &&
	       add_dead_bytes(log, address);
}

bool changes_describe(void)
{
	struct corelend_loop_worker *shared = &worker->shared;
	struct change_log log = { (char *)shared->changes, sizeof(shared->changes) - SPARE_BYTES,
				  0 };

	for_each_block(block)
		for (size_t index = 0; index < BLOCK_PAGES; index++)
			if (block->flags[index] & (PAGE_MOVED | PAGE_WRITABLE) &&
			    !add_page(&log, block, index))
				return false;
	shared->answer.reserve = shared->job.reserve;
	if (!heap_describe(&worker->heap, &shared->answer.reserve, &log))
		return false;
	shared->answer.change_bytes = log.used;
	shared->commit.free_count = worker->heap.free_count;
	return true;
}
