// SPDX-License-Identifier: MIT
#include "lib/engine/changes.h"

/* So many unchanged words in a row end a change. */
#define LONGEST_GAP 8

memory_word *changes_add(struct change_log *log, uintptr_t address, size_t bytes, bool flips)
{
	struct corelend_change *change = (void *)(log->start + log->used);
	size_t size = sizeof(*change) + round_up(bytes, sizeof(memory_word));

	if (size > log->size - log->used)
		return NULL;
	log->used += size;
	*change = (struct corelend_change){ address, bytes, flips };
	return (memory_word *)(change + 1);
}

bool changes_add_bytes(struct change_log *log, uintptr_t address, const void *data, size_t size)
{
	memory_word *words = changes_add(log, address, size, false);

	if (words)
		copy_bytes(words, data, size);
	return words;
}

bool changes_add_page(struct change_log *log, uintptr_t address, const struct page *now,
		      const struct page *before)
{
	for (size_t first = next_difference(now, before, 0), end; first < PAGE_WORDS;
	     first = next_difference(now, before, end)) {
		memory_word *words;

		end = first + 1;
		for (size_t word = end; word < PAGE_WORDS && word < end + LONGEST_GAP; word++)
			if (now->words[word] != before->words[word])
				end = word + 1;
		words = changes_add(log, address + first * sizeof(*words),
				    (end - first) * sizeof(*words), true);
		if (!words)
			return false;
		for (size_t word = first; word < end; word++)
			*words++ = now->words[word] ^ before->words[word];
	}
	return true;
}

bool changes_add_store(struct change_log *log, uintptr_t page)
{
	memory_word *words = changes_add(log, page, sizeof(*words), true);

	if (words)
		*words = 0;
	return words;
}
