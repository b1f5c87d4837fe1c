// SPDX-License-Identifier: MIT
/* The program's half of changes.h, which the loader hook has too. */
#include "lib/engine/changes.h"

static bool has_zero_byte(uint64_t word)
{
	return (word - 0x0101010101010101) & ~word & 0x8080808080808080;
}

/*
 * A byte that keeps its value may be another writer's, so its word is changed atomically. That takes
 * several times as long. The first word is always written to, so that the page is.
 */
static void flip(const struct corelend_change *change)
{
	const memory_word *flips = (const memory_word *)(change + 1);
	memory_word *words = (memory_word *)change->address;

	for (size_t index = 0, count = change->bytes / sizeof(*words); index < count; index++) {
		if (!has_zero_byte(flips[index]))
			words[index] ^= flips[index];
		else if (flips[index] || !index)
			__atomic_fetch_xor(&words[index], flips[index], __ATOMIC_RELAXED);
	}
}

void changes_apply(const struct corelend_change *change)
{
	for (; change->bytes; change = corelend_change_next(change)) {
		if (change->flips)
			flip(change);
		else
			copy_bytes((void *)change->address, change + 1, change->bytes);
	}
}
