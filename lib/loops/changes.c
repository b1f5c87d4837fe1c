// SPDX-License-Identifier: MIT
#include "lib/loops/worker.h"

/* The size of a sig_atomic_t, which a handler in another thread may set during a commit. */
typedef uint32_t __attribute__((may_alias)) half_word;

#define PAGE_HALVES (PAGE_BYTES / sizeof(half_word))

/* The runner adds a few changes of its own. */
#define SPARE_BYTES 1024

static bool add_change(uintptr_t address, size_t bytes)
{
	struct corelend_loop_worker *shared = &worker->shared;
	struct corelend_loop_change *change = (void *)&shared->changes[shared->answer.change_bytes];

	shared->answer.change_bytes += sizeof(*change) + round_up(bytes, sizeof(uint64_t));
	if (shared->answer.change_bytes > sizeof(shared->changes) - SPARE_BYTES)
		return false;
	*change = (struct corelend_loop_change){ address, bytes };
	copy_bytes(change + 1, (void *)address, bytes);
	return true;
}

/* Where the stack was not in use, the program's may hold anything. */
static bool differs(const half_word *now, const half_word *before, size_t index, bool has_dead)
{
	return now[index] != before[index] || (has_dead && is_dead((uintptr_t)&now[index]));
}

static bool add_changed_words(uintptr_t address, const struct page *before)
{
	const half_word *now = (void *)address, *old = (const void *)before;
	bool has_dead = has_dead_part(address);

	for (size_t start = 0, end; start < PAGE_HALVES; start = end + 1) {
		for (end = start; end < PAGE_HALVES && differs(now, old, end, has_dead);)
			end++;
		if (end > start &&
		    !add_change((uintptr_t)&now[start], (end - start) * sizeof(*now)))
			return false;
	}
	return true;
}

/* The kernel keeps the number of the thread's CPU in an area near the thread pointer. */
static bool has_other_writers(uintptr_t page)
{
	return worker->shared.job.has_threads ||
	       page - page_of(worker->shared.job.fs_base) + PAGE_BYTES <= 2 * PAGE_BYTES;
}

static bool add_page(uintptr_t address, const struct page *before, unsigned int flags)
{
	/* The store alone makes a file's page the program's own. */
	if (!has_dead_part(address) && pages_equal((void *)address, before))
		return !(flags & PAGE_OF_FILE) || add_change(address, 1);
	return has_other_writers(address) ? add_changed_words(address, before) :
					    add_change(address, PAGE_BYTES);
}

/* False if they do not fit. */
bool changes_describe(void)
{
	worker->shared.answer.change_bytes = 0;
	for_each_block(block)
		for (size_t index = 0; index < BLOCK_PAGES; index++)
			if (block->flags[index] & PAGE_WRITABLE &&
			    !add_page(block_address(block, index),
				      &worker->before[block->before[index]], block->flags[index]))
				return false;
	return true;
}
