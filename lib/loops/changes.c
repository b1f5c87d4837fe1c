// SPDX-License-Identifier: MIT
/*
 * A page's change is the bits that the job has flipped. So a commit undoes nothing that a device,
 * the kernel or another process writes beside them meanwhile.
 */
#include "lib/loops/worker.h"

/* The runner adds a few changes of its own. */
#define SPARE_BYTES 1024

/* Returns where its words go, or NULL. */
static memory_word *add_change(uintptr_t address, size_t bytes, bool flips)
{
	struct corelend_loop_worker *shared = &worker->shared;
	struct corelend_loop_change *change = (void *)&shared->changes[shared->answer.change_bytes];

	shared->answer.change_bytes += sizeof(*change) + bytes;
	if (shared->answer.change_bytes > sizeof(shared->changes) - SPARE_BYTES)
		return NULL;
	*change = (struct corelend_loop_change){ address, bytes / sizeof(memory_word), flips };
	return (memory_word *)(change + 1);
}

/* Where the stack was not in use, the program's may hold anything, and is overwritten. */
static bool add_dead_words(uintptr_t page)
{
	for (size_t index = 0; index < ARRAY_SIZE(worker->dead); index++) {
		uintptr_t start = larger(worker->dead[index].start, page);
		uintptr_t end = smaller(worker->dead[index].end, page + PAGE_BYTES);
		memory_word *words;

		if (start >= end)
			continue;
		words = add_change(start, end - start, false);
		if (!words)
			return false;
		copy_bytes(words, (void *)start, end - start);
	}
	return true;
}

static bool add_page(uintptr_t address, const struct page *before, unsigned int flags)
{
	const struct page *now = (void *)address;
	size_t first = next_difference(now, before, 0);
	memory_word *words;

	if (first < PAGE_WORDS) {
		words = add_change((uintptr_t)&now->words[first],
				   (PAGE_WORDS - first) * sizeof(*words), true);
		if (!words)
			return false;
		for (size_t word = first; word < PAGE_WORDS; word++)
			*words++ = now->words[word] ^ before->words[word];
	} else if (flags & PAGE_OF_FILE) {
		/* The store alone makes a file's page the program's own. */
		words = add_change(address, sizeof(*words), true);
		if (!words)
			return false;
		*words = 0;
	}
	return add_dead_words(address);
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
