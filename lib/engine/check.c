// SPDX-License-Identifier: MIT
#include "lib/engine/check.h"

#define VECTOR_BYTES 16

typedef char __attribute__((vector_size(VECTOR_BYTES), may_alias)) byte_vector;
typedef uint16_t __attribute__((may_alias, aligned(1))) vector_mask;

/* Has a bit for each byte. */
static unsigned int differing(byte_vector one, byte_vector other)
{
	return __builtin_ia32_pmovmskb128(one != other);
}

/* Returns the offset of the first input that differs, from @start on; or PAGE_BYTES. */
static size_t find_stale(const struct touched_page *page, size_t start)
{
	const byte_vector *actual = (const void *)page->actual, *found = (const void *)page->found;
	size_t word = next_difference(page->actual, page->found, start / sizeof(memory_word));

	start = larger(start, word * sizeof(memory_word));
	for (size_t index = start / VECTOR_BYTES; index < PAGE_BYTES / VECTOR_BYTES; index++) {
		unsigned int stale = differing(actual[index], found[index]);

		if (page->inputs)
			stale &= ((const vector_mask *)page->inputs)[index];
		if (index == start / VECTOR_BYTES)
			stale &= ~0U << start % VECTOR_BYTES;
		if (stale)
			return index * VECTOR_BYTES + __builtin_ctz(stale);
	}
	return PAGE_BYTES;
}

/* Returns the end of the dead part that holds @address, or 0. */
static uintptr_t end_of_dead(const struct dead_stack *dead, uintptr_t address)
{
	for (size_t index = 0; index < ARRAY_SIZE(dead->parts); index++)
		if (address >= dead->parts[index].start && address < dead->parts[index].end)
			return dead->parts[index].end;
	return 0;
}

uintptr_t check_page(const struct touched_page *page, const struct dead_stack *dead)
{
	for (size_t offset = find_stale(page, 0); offset < PAGE_BYTES;) {
		uintptr_t end = end_of_dead(dead, page->address + offset);

		if (!end)
			return page->address + offset;
		offset = find_stale(page, smaller(end - page->address, PAGE_BYTES));
	}
	return 0;
}

void byte_mask_from_map(struct byte_mask *mask, const uint8_t map[PAGE_BYTES])
{
	for (size_t index = 0; index < PAGE_BYTES / VECTOR_BYTES; index++)
		((vector_mask *)mask)[index] = differing(((const byte_vector *)map)[index],
							 (byte_vector){ 0 });
}
