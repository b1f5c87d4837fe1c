// SPDX-License-Identifier: MIT
/*
 * A page's change is the bits that the job has flipped. So a commit undoes nothing that a device,
 * the kernel or another process writes beside them meanwhile.
 */
#include "lib/loops/worker.h"

/* The runner adds a few changes of its own. */
#define SPARE_BYTES 1024

/* So many unchanged words in a row end a change. */
#define LONGEST_GAP 8

memory_word *changes_add(uintptr_t address, size_t bytes, bool flips)
{
	struct corelend_loop_worker *shared = &worker->shared;
	struct corelend_loop_change *change = (void *)&shared->changes[shared->answer.change_bytes];

	shared->answer.change_bytes += sizeof(*change) + round_up(bytes, sizeof(memory_word));
	if (shared->answer.change_bytes > sizeof(shared->changes) - SPARE_BYTES)
		return NULL;
	*change = (struct corelend_loop_change){ address, bytes, flips };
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
		words = changes_add(start, end - start, false);
		if (!words)
			return false;
		copy_bytes(words, (void *)start, end - start);
	}
	return true;
}

static bool add_page(uintptr_t address, const struct page *now, const struct page *before,
		     bool is_of_file)
{
	size_t first = next_difference(now, before, 0), end;
	memory_word *words;

	/* The store alone makes a file's page the program's own. */
	if (first == PAGE_WORDS && is_of_file)
		first = 0;
	for (; first < PAGE_WORDS; first = next_difference(now, before, end)) {
		end = first + 1;
		for (size_t word = end; word < PAGE_WORDS && word < end + LONGEST_GAP; word++)
			if (now->words[word] != before->words[word])
				end = word + 1;
		words = changes_add(address + first * sizeof(*words),
				    (end - first) * sizeof(*words), true);
		if (!words)
			return false;
		for (size_t word = first; word < end; word++)
			*words++ = now->words[word] ^ before->words[word];
	}
	return add_dead_words(address);
}

static bool add_block(const struct block *block)
{
	for (size_t index = 0; index < BLOCK_PAGES; index++) {
		uintptr_t address = block_address(block, index);
		unsigned int flags = block->flags[index];

		if (flags & PAGE_MOVED && !bytes_describe(block, index))
			return false;
		if (flags & PAGE_WRITABLE &&
		    !add_page(address, (void *)address, &worker->before[block->before[index]],
			      flags & PAGE_OF_FILE))
			return false;
	}
	return true;
}

/* False if they do not fit. */
bool changes_describe(void)
{
	worker->shared.answer.change_bytes = 0;
	for_each_block(block)
		if (!add_block(block))
			return false;
	return heap_describe();
}
